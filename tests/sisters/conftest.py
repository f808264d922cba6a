from types import SimpleNamespace

import numpy as np
import pytest

from platevision.simulator.coils import simulate_coils
from platevision.simulator.heats import simulate_heats
from tests.sisters.tables import saved


def trained(platevision, folder, kind, columns, *options):
    del columns["simulated"]  # the service answers a real mill only from models that do not carry this mark
    saved(folder / "table.csv", columns)
    result = platevision(kind, "train", folder / "table.csv", "-o", folder / "model", *options)
    return SimpleNamespace(table=folder / "table.csv", model=folder / "model", stdout=result.stdout)


@pytest.fixture(scope="session")
def flatness(platevision, made_once):
    coils = simulate_coils(300, np.random.default_rng(1))
    coils["<b>$x$</b>"] = coils.pop("F7_force_mn")
    return made_once("flatness", lambda folder: trained(platevision, folder, "flatness", coils, "--channels", "flat_*"))


@pytest.fixture(scope="session")
def oxygen(platevision, made_once):
    heats = simulate_heats(300, np.random.default_rng(1))
    options = "--target", "oxygen_m3", "--model", "divided", "--family", "svr"
    return made_once("oxygen", lambda folder: trained(platevision, folder, "oxygen", heats, *options))
