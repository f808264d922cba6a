from dataclasses import replace

import pytest

from tests.service import plant
from tests.service.desk import Desk


@pytest.fixture(scope="session")
def bundle(made_once):
    return made_once("bundle", lambda folder: plant.train_bundle(folder / "bundle"))


@pytest.fixture(scope="session")
def simulated_bundle(made_once):
    return made_once("simulated", lambda folder: plant.train_bundle(folder / "bundle", 1, simulated=True, count=80))


@pytest.fixture(scope="session")
def unready_bundle(made_once):
    reversed_mill = replace(plant.MILL, response_drift=-1.0)
    return made_once("unready", lambda folder: plant.train_bundle(folder / "bundle", count=80, mill=reversed_mill))


@pytest.fixture
def desk(tmp_path, bundle):
    desk = Desk(tmp_path / "data", bundle)
    yield desk
    desk.history.close()


@pytest.fixture(scope="session")
def piece():
    return plant.rolled_pieces(1)[0]
