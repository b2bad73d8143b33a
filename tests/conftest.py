import pytest
from hypothesis import settings

from isac_dist.actors.local_ray import local_ray
from tests.postgres import Postgres, find_binaries
from tests.tools import require

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_data_folder(tmp_path_factory):
    """Where the runs of the tests are signed, in place of the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ISAC_STORE", raising=False)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres(require(find_binaries(), "PostgreSQL's server"))
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="module")
def shared_ray():
    """One quiet Ray instance for a module's tests, which would otherwise each start their own."""
    with local_ray(16):
        yield
