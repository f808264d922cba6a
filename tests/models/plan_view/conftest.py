from functools import cache

import numpy as np
import pytest

from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.training.train import train
from platevision.simulator.rolling import ENDS_ONLY_LIMITS, RollingMill
from tests.models.plan_view.shifts import MILL, Shift


def train_quickly(pieces, folder, **options):
    return train(pieces, ENDS_ONLY_LIMITS, folder, report=False, quick=True, **options)


@pytest.fixture(scope="session")
def learn(tmp_path_factory):
    """Train quickly, and return the model and the summary."""

    def run(pieces, **options):
        folder = tmp_path_factory.mktemp("model")
        summary = train_quickly(pieces, folder, **options)
        return PlanViewModel.load(folder), summary

    return run


@pytest.fixture(scope="session")
def history(made_once):
    return made_once("history", lambda _: RollingMill().history(800, np.random.default_rng(0)))


@pytest.fixture(scope="session")
def trained(made_once, history):
    folder, summary = made_once("trained", lambda folder: (folder, train_quickly(history, folder)))
    return PlanViewModel.load(folder), summary


@pytest.fixture(scope="session")
def model(trained):
    return trained[0]


@pytest.fixture(scope="session")
def first_shift():
    """A Controller's first 80 slabs. Finished ends come late, and each camera misses some pieces. Use a copy."""
    shift = Shift()
    shift.roll(80, late=4, missing=0.15)
    return shift


@pytest.fixture(scope="session")
def new_pieces():
    """Rolled on the mill's own table, and never learned from."""
    return RollingMill().history(100, np.random.default_rng(1), varied=False, prefix="N")


@pytest.fixture(scope="session")
def crop_ratios():
    """Each slab's true expected crop under the advice, over that under the mill's own settings."""
    area = cache(RollingMill.expected_area_mm2)

    def ratios(pieces, advice, mill=MILL):
        pairs = zip(pieces, advice, strict=True)
        return np.array([area(mill, p, a.settings) / area(mill, p, p.broadsiding) for p, a in pairs])

    return ratios
