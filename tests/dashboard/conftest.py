import pytest

from platevision.edge.dashboard.logins import Logins
from tests.dashboard.visits import PASSWORD, client_of
from tests.service import plant
from tests.service.conftest import bundle, desk, simulated_bundle, unready_bundle  # noqa: F401


@pytest.fixture(scope="module")
def mill(tmp_path_factory, bundle):  # noqa: F811
    """The real service in advisory mode, with an operator's and a viewer's login."""
    folder = tmp_path_factory.mktemp("mill")
    logins = Logins(folder / "data")
    logins.set("pulpit", PASSWORD)
    logins.set("wall", PASSWORD, may_change=False)
    with plant.ServiceProcess(plant.write_config(folder, mode="advisory", model=str(bundle))) as service:
        service.folder = folder
        yield service


@pytest.fixture
def client(mill):
    with client_of(mill) as client:
        yield client
