import os
from pathlib import Path

import pytest
from hypothesis import settings

from isac_dist.actors.placement.local_ray import local_ray
from tests.postgres import Postgres, find_binaries
from tests.support import set_data_folder
from tests.tools import require

LONG = tuple(Path(__file__).with_name("long.txt").read_text().splitlines()[1:])

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_itemcollected(item):
    if item.nodeid.removeprefix("tests/").startswith(LONG):
        item.add_marker("long")


@pytest.fixture(scope="session", autouse=True)
def away_from_home(tmp_path_factory, pytestconfig):
    """Signatures are new each time. Caches last, as the user's own would."""
    cache = pytestconfig.rootpath / ".pytest_cache" / "home"
    with pytest.MonkeyPatch.context() as patch:
        set_data_folder(patch, tmp_path_factory.mktemp("data"))
        patch.setenv("XDG_CACHE_HOME", str(cache))
        patch.setenv("MPLCONFIGDIR", str(cache / "matplotlib"))
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch, request):
    if request.node.get_closest_marker("posix") and os.name != "posix":
        pytest.skip("it needs signals, links or permissions that Windows lacks")
    if not request.node.get_closest_marker("ray"):
        monkeypatch.setenv("RAY_TMPDIR", os.path.join(__file__, "mark the test as needing Ray"))  # noqa: PTH118
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ISAC_STORE", raising=False)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres(require(os.name == "posix" and find_binaries(), "PostgreSQL's server"))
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
