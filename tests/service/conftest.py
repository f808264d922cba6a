from dataclasses import replace

import pytest

from tests.service import plant
from tests.service.desk import Desk


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return plant.train_bundle(tmp_path_factory.mktemp("model") / "bundle")


@pytest.fixture(scope="session")
def simulated_bundle(tmp_path_factory):
    return plant.train_bundle(tmp_path_factory.mktemp("model") / "bundle", seed=1, simulated=True, count=80)


@pytest.fixture(scope="session")
def unready_bundle(tmp_path_factory):
    reversed_mill = replace(plant.MILL, response_drift=-1.0)
    return plant.train_bundle(tmp_path_factory.mktemp("model") / "bundle", count=80, mill=reversed_mill)


@pytest.fixture
def desk(tmp_path, bundle):
    desk = Desk(tmp_path / "data", bundle)
    yield desk
    desk.history.close()


@pytest.fixture(scope="session")
def piece():
    return plant.rolled_pieces(1)[0]
