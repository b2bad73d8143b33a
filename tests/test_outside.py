"""Ray, PostgreSQL and the temporary folder, when they are not as usual."""

import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import psycopg
import pytest
import ray
from ray._private import ray_constants, services, utils

import isac_dist as isac
from isac_dist.actors.placement.local_ray import local_ray
from isac_dist.core.scratch import session_folder
from tests.postgres import find_pgbouncer
from tests.support import contents
from tests.tools import require

RUN = {"name": "größe-水", "algorithm": "is", "batch": 4, "workers": 0, "fresh": 0, "steps_table": True}


def assert_works(store):
    isac.optimize("queue", iterations=12, **RUN)
    isac.optimize("queue", iterations=10, store=store, **RUN)
    run = isac.resume(RUN["name"], iterations=12, workers=0, store=store)
    assert contents(RUN["name"], store) == contents(RUN["name"]) and len(run.episodes()) == 48


def test_a_pooler_in_transaction_mode(postgres):
    with postgres.pooled(require(find_pgbouncer(), "PgBouncer"), postgres.new_database()) as store:
        with psycopg.connect(store) as first, psycopg.connect(store) as second:  # The pool gets two sessions.
            first.execute("SELECT 1")
            second.execute("SELECT 1")
        assert_works(store)
        with psycopg.connect(store) as other:
            assert other.execute("SHOW idle_in_transaction_session_timeout").fetchone() == ("0",)


def test_a_database_with_no_encoding(postgres):
    assert_works(postgres.new_database("ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0"))


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (ray_constants, "ENABLE_RAY_CLUSTER"),
        (ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV"),
        (utils, "get_entrypoint_name"),
    ],
)
@pytest.mark.ray
def test_ray_does_not_start_without_a_name_that_protects_it(monkeypatch, module, name):
    monkeypatch.delattr(module, name)
    monkeypatch.setattr(ray, "init", lambda **_: pytest.fail("Ray was started"))
    with pytest.raises(isac.IsacError, match=f"cannot be kept private.*{name}"), local_ray(1):
        pass


@pytest.mark.ray
def test_ray_starts_at_the_second_try_in_a_long_temporary_folder(monkeypatch):
    long = Path("x" * 69).absolute()
    long.mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setattr(tempfile, "tempdir", None)
    get_node, first_try = services.get_node, []

    def late_once(*details):
        if not first_try:
            first_try.extend(p for p in psutil.Process().children() if p.name() in ("gcs_server", "raylet"))
            raise TimeoutError
        return get_node(*details)

    monkeypatch.setattr(services, "get_node", late_once)
    with local_ray(1):
        assert ray.get(ray.remote(lambda: 7).remote()) == 7
        assert len(first_try) >= 2 and not psutil.wait_procs(first_try, 20)[1]


@pytest.mark.ray
def test_a_ray_that_never_starts_is_one_line(monkeypatch):
    def time_out(**_):
        raise Exception("The current node timed out during startup. This could happen\nbecause")

    monkeypatch.setattr(ray, "init", time_out)
    with (
        pytest.raises(isac.IsacError, match=r"^Ray did not start: .* startup\. .*--workers 0.*$"),
        local_ray(1),
    ):
        pass


@pytest.mark.ray
def test_only_the_folders_of_dead_owners_are_cleared():
    script = "from isac_dist.core.scratch import session_folder\nwith session_folder() as f: input(f'{f}\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as owner:
        theirs = Path(owner.stdout.readline().strip())
        with session_folder() as first, session_folder():
            assert theirs.exists() and first.exists()
        owner.kill()
    with tempfile.TemporaryDirectory(dir=theirs.parent) as unrelated, session_folder():
        assert not theirs.exists() and not first.exists() and Path(unrelated).exists()
