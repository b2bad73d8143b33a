"""What placing work on other machines rests on, without a cluster."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import gymnasium
import psutil
import pytest

import isac_dist as isac
from benchmarks import ceilings
from isac_dist.actors.loop.backlog import Backlog
from isac_dist.actors.placement.in_process import InProcessPool
from isac_dist.actors.placement.scaling import Scaling
from isac_dist.actors.shipping.bundle import Bundle, under
from isac_dist.actors.shipping.gathering import gather
from isac_dist.actors.shipping.kept_code import require_no_password
from isac_dist.actors.workers.messages import (
    Access,
    Learn,
    Probe,
    Reply,
    Simulate,
    Simulated,
    StoreUnseen,
    WorkerLost,
)
from isac_dist.actors.workers.store_client import open_store
from isac_dist.core.batches import Batch
from isac_dist.core.errors import OwnershipError
from isac_dist.experiment import Experiment
from isac_dist.options.settings import Options
from isac_dist.problems.queue import queue
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.ownership import take_over
from tests.cable import Cable
from tests.support import contents, iterations_done, launch, wait_until

QUEUE = {"problem": "queue", "algorithm": "isac", "batch": 10, "window": 40, "workers": 0}

PLANT = """
import gymnasium
from pathlib import Path
from . import rates

class Plant(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.found = [(Path(__file__).parent / name).exists() for name in ("table.csv", ".env")]

    def load(self):
        return rates.RATE, Path(__file__).with_name("table.csv").read_text()
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_an_objects_package_travels_with_the_files_that_it_names_and_no_others(monkeypatch):
    needed = {"__init__.py": "", "model.py": PLANT, "rates.py": "RATE = 7", "table.csv": "a,b"}
    write({f"home/works/{name}": text for name, text in (needed | {".env": "", "notes.py": ""}).items()})
    monkeypatch.syspath_prepend("home")
    from works.model import Plant

    bundle = gather(Experiment.new({"problem": Plant(), "algorithm": "is"}), [], None)
    assert {Path(path).name for path in bundle.files} == needed.keys()
    shutil.rmtree("home")
    prefix = Bundle.from_arrays(bundle.to_arrays()).place(copy=True)
    path = os.pathsep.join(under(prefix, root) for root in bundle.roots)
    use = [sys.executable, "-c", "from works.model import Plant; print(Plant().load())"]
    assert subprocess.check_output(use, env=os.environ | {"PYTHONPATH": path}, text=True) == "(7, 'a,b')\n"


def test_files_that_are_too_large_or_hold_the_password_are_refused():
    experiment = Experiment.new({"problem": "queue"})
    write({"large.bin": "", "settings.py": "STORE = 'postgresql://me:secret@db/isac'"})
    os.truncate("large.bin", 2**25 + 1)
    with pytest.raises(isac.InputError, match=r"exceed 32 MiB; the largest is .*large\.bin"):
        gather(experiment, ["."], None)
    with pytest.raises(isac.InputError, match=r"settings\.py holds the store's password"):
        require_no_password(
            gather(experiment, ["settings.py"], None), Location.of("postgresql://me:secret@db/isac")
        )
    Experiment.new({"problem": lambda password: queue(), "arg": {"password": "open sesame"}})
    write({"run.toml": '[arg]\npassword = "open sesame"'})
    with pytest.raises(isac.InputError, match=r"run\.toml holds the password of an argument"):
        require_no_password(gather(experiment, ["run.toml"], None), Location.of("isac.db"))


def test_the_drivers_simulator_is_closed_however_a_run_ends():
    closed = []

    class Closing(gymnasium.Wrapper):
        def __init__(self):
            super().__init__(gymnasium.make("CartPole-v1"))

        def close(self):
            closed.append(self)
            raise OSError("it has gone already")

    options = {"name": "a", "algorithm": "is", "batch": 2, "iterations": 1, "workers": 0}
    isac.optimize(Closing, **options)
    isac.resume("a", problem=Closing, iterations=2, workers=0)
    with pytest.raises(isac.InputError, match="already a run"):
        isac.optimize(Closing, **options)
    assert len(closed) == len(set(closed)) == 3


def test_a_worker_accepts_only_the_store_of_its_lease(store):
    for place in (store, "other.db"):
        isac.optimize(name="a", iterations=1, store=place, **QUEUE)
    with Database(Location.of(store)) as database:
        access = Access(database.location, take_over(database, "a", {}), 1.0)
        open_store(access).close()
        for place, cause in (("other.db", "is another database"), ("absent.db", "there is no store")):
            with pytest.raises(StoreUnseen, match=cause):
                open_store(access._replace(location=Location.of(place)))
        take_over(database, "a", {}, offered=access.lease.token)
        with pytest.raises(OwnershipError, match="taken over"):
            open_store(access)
        with pytest.raises(OwnershipError, match="before its job began"):
            take_over(database, "a", {}, offered=access.lease.token)


def test_spare_connections_heed_the_databases_own_limit(postgres):
    with Database(Location.of(postgres.new_database("CONNECTION LIMIT 12")), create=True) as database:
        assert database.spare_connections() == 11


@pytest.mark.parametrize(("most", "connections"), [(1000, 32), (33, 32), (32, 32), (5, 1)])
def test_simulators_never_take_more_than_their_connections(most, connections):
    scaling = Scaling("", most, False, connections, print)
    relays = [scaling.relay_of(worker, 8) for worker in range(most)]
    assert relays.count(None) + len(set(relays) - {None}) <= connections


def test_slow_episodes_go_singly_to_every_idle_simulator():
    backlog, batch = Backlog(), Batch(1, 0, 17, 0, 4)
    backlog.add(Simulate(batch, batch.numbers))
    backlog.settle(backlog.take(16), Simulated(1, 0.1))
    assert [len(backlog.take(16).numbers) for _ in range(16)] == [1] * 16


def test_a_thousand_actors_get_pieces_long_enough_for_the_driver_to_keep_up():
    assert ceilings.handed_out(calls=500, actors=1000, episode_seconds=0.1) > 5 * 500


@pytest.mark.parametrize("with_node", [True, False])
def test_a_lost_node_is_never_held_against_an_episode_or_the_learner(monkeypatch, with_node):
    isac.optimize(name="calm", iterations=2, **QUEUE)
    losses = dict.fromkeys([Simulate, Probe, Learn], 5)
    wait = InProcessPool.wait

    def lossy(pool, seconds):
        worker, request = pool._calls[0]
        if not losses[type(request)]:
            return wait(pool, seconds)
        losses[type(request)] -= 1
        pool._calls.popleft()
        return [(worker, Reply(error=WorkerLost("gone", with_node)))]

    monkeypatch.setattr(InProcessPool, "wait", lossy)
    if with_node:
        isac.optimize(name="a", iterations=2, **QUEUE)
        assert contents("a") == contents("calm") and not any(losses.values())
    else:
        with pytest.raises(isac.IsacError, match="episode 0 failed: its process died"):
            isac.optimize(iterations=2, **QUEUE)


def test_connections_that_drop_in_every_kind_of_commit(postgres):
    store, options = postgres.new_database(), QUEUE | {"name": "a", "iterations": 5, "lag": 1, "fresh": 3}
    Database(Location.of(store), create=True).close()
    with closing(Cable(postgres.port)) as cable:
        cable.cuts += [None, "after", None, "before", None, "after", None, None] * 100
        isac.optimize(store=cable.through(store), **options)
    assert isac.open_run("a", store=store).status == "done"
    isac.optimize(**options)
    assert len(cable.cuts) < 785 and contents("a", store) == contents("a")


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process")
def test_a_run_waits_out_a_full_disk():
    import resource

    flags = [f"--{key}={value}" for key, value in QUEUE.items() if key != "problem"]
    process = launch("run", "queue", "--name=a", "--iterations=1000000", "--step-timeout=2", *flags)
    try:
        wait_until(lambda: iterations_done("a") > 2)
        limit = psutil.Process(process.pid).rlimit
        limit(resource.RLIMIT_FSIZE, (1024, resource.RLIM_INFINITY))
        assert any("Trying again for up to 60 s" in line for line in process.stderr)
        stuck = iterations_done("a")
        limit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        wait_until(lambda: iterations_done("a") > stuck + 2)
        process.terminate()
        assert "failed" not in process.communicate(timeout=60)[1] and process.returncode == 130
    finally:
        process.kill()
    total = iterations_done("a") + 1
    isac.resume("a", iterations=total, workers=0)
    isac.optimize(name="calm", iterations=total, **QUEUE)
    assert contents("a") == contents("calm")


def test_submit_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    with pytest.raises(isac.InputError, match=r"pip install '\.\[cluster\]'"):
        isac.optimize("queue", submit=True, store="postgresql://127.0.0.1:1/unused")


def test_files_from_windows_find_their_place_in_a_copy():
    model, folder = r"C:\work\shop.py", r"C:\work"
    bundle = Bundle(
        {model: b"size = 3", r"\\server\share\..\..\demand.csv": b"7"},
        [],
        folder,
        {"problem": f"{model}:Shop"},
    )
    prefix = bundle.place(copy=True)
    assert Path(prefix, "C/work/shop.py").read_bytes() == b"size = 3"
    assert [file.read_bytes() for file in Path(prefix).rglob("demand.csv")] == [b"7"]
    assert bundle.options(Options("shop"), prefix).problem == f"{Path(prefix, 'C/work/shop.py')}:Shop"
