import numpy as np
import pytest

from platevision.models.plan_view.model import PlanViewModel
from platevision.models.plan_view.training.train import train
from platevision.simulator.rolling import EXAMPLE_LIMITS, RollingMill


@pytest.fixture(scope="session")
def learn(tmp_path_factory):
    """Train quickly, and return the model and the summary."""

    def run(pieces, **options):
        folder = tmp_path_factory.mktemp("model")
        summary = train(pieces, EXAMPLE_LIMITS, folder, report=False, quick=True, **options)
        return PlanViewModel.load(folder), summary

    return run


@pytest.fixture(scope="session")
def history():
    return RollingMill().history(800, np.random.default_rng(0))


@pytest.fixture(scope="session")
def model(learn, history):
    return learn(history)[0]


@pytest.fixture(scope="session")
def new_pieces():
    """Rolled on the mill's own table, and never learned from."""
    return RollingMill().history(100, np.random.default_rng(1), varied=False, prefix="N")


@pytest.fixture(scope="session")
def crop_ratios():
    """Each slab's true expected crop under the advice, over that under the mill's own settings."""

    def ratios(pieces, advice, mill=None):
        area = (mill or RollingMill()).expected_area_mm2
        return np.array([area(p, a.settings) / area(p, p.broadsiding) for p, a in zip(pieces, advice, strict=True)])

    return ratios
