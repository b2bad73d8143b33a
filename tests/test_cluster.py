"""A real cluster of several nodes, with PostgreSQL."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

import isac_dist as isac
from tests.cluster import Cluster
from tests.postgres import PASSWORD, free_port
from tests.rig import Rig
from tests.support import COMMAND, contents, iterations_done, wait_until

pytestmark = [pytest.mark.ray, pytest.mark.posix]


@pytest.fixture(scope="module")
def cluster():
    started = Cluster(dashboard=True)
    try:
        compose = yaml.safe_load(Path(__file__).parents[1].joinpath("deploy/compose.yaml").read_text())
        started.start_head(compose["services"]["head"]["command"].split())
        started.add_node()
        yield started
    finally:
        started.close()


def command(cluster, *words, status=0, **settings):
    settings = {"XDG_DATA_HOME": os.environ["XDG_DATA_HOME"]} | settings
    done = subprocess.run(
        [*COMMAND, *words], env=cluster.environment | settings, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    assert PASSWORD not in done.stdout + done.stderr
    return done


MODEL = """
from pathlib import Path
from gymnasium.spaces import Discrete
from isac_dist import Simulator
from parts.prices import PRICE

observation_space, action_space = Discrete(3), Discrete(2)
DEMAND = float((Path(__file__).parent / "data" / "demand.txt").read_text())
SPREAD = float(next(Path(__file__).parent.glob("*.num")).read_text())

def reset(rng):
    return 0

def step(state, action, rng):
    from noise import draw
    return state + 1, action * (DEMAND - PRICE) + draw(rng, SPREAD), state == 1

def shop(dsn):
    assert len(dsn) == 41
    return Simulator(reset, step, observation_space, action_space)
"""
ARG_PASSWORD = "the-simulators-own"
DSN = f"postgresql://me:{ARG_PASSWORD}@erp/db"
FILES = {
    "shop.py": MODEL,
    "parts/prices.py": "PRICE = 2.0",
    "noise.py": "def draw(rng, spread): return rng.normal(0, spread)",
    "critic.py": "def features(state): return [1.0, state]",
    "data/demand.txt": "3",
    "spread.num": "0.5",
}


def test_a_job_outlives_its_submitter_and_its_files(cluster, postgres, tmp_path):
    for name, text in FILES.items():
        Path("laptop", name).parent.mkdir(parents=True, exist_ok=True)
        Path("laptop", name).write_text(text)
    store, problem, features = postgres.new_database(), "laptop/shop.py:shop", "laptop/critic.py:features"
    options = {"algorithm": "isac", "batch": 4, "window": 16, "features": features, "fresh": 0}
    isac.optimize(problem, name="calm", iterations=12, workers=0, arg={"dsn": DSN}, **options)
    cpus = len(cluster.nodes)  # Another test may have added one.
    job = f"--address={cluster.jobs_address}", "--submit", f"--store={store}", "--json"
    job += (f"--workers={cpus + 1}",)
    flags = [f"--{key}={value}" for key, value in (options | {"name": "-a b", "iterations": 9}).items()]
    submitted = command(
        cluster, "run", problem, *flags, *job, "--include=laptop/spread.num", f"--arg=dsn={DSN}"
    )
    shutil.rmtree("laptop")
    assert json.loads(submitted.stdout)["status"] == "running"
    run = isac.open_run("-a b", store=store)
    wait_until(lambda: f"has {cpus} CPUs, and the run asks for {cpus + 1}" in str(run.summary()["message"]))
    wait_until(lambda: run.status != "running")
    assert (run.status, iterations_done("-a b", store)) == ("done", 9), run.summary()["message"]
    again = "--iterations=12", "--workers=0", f"--store={store}", "--", "-a b"
    assert "--trust" in command(cluster, "resume", *again, status=2, XDG_DATA_HOME=str(tmp_path)).stderr
    command(cluster, "resume", "--iterations=10", *job, "--", "-a b", ISAC_ARG_DSN=DSN)
    wait_until(lambda: run.status != "running")
    assert (run.status, iterations_done("-a b", store)) == ("done", 10), run.summary()["message"]
    command(cluster, "resume", f"--arg=dsn={DSN}", *again)
    assert contents("-a b", store) == contents("calm")
    assert "isac job" in cluster.logs() and PASSWORD not in cluster.logs()
    assert ARG_PASSWORD not in cluster.logs() + str(run.record())


def test_a_model_with_a_rule_and_a_constraint_runs_as_a_job(cluster, postgres):
    shutil.copy(Path(__file__).parents[1] / "tests/models.py", "mine.py")
    store = postgres.new_database()
    options = {"policy": "mine.py:above", "vary": "least=0.0..1.0", "maximize": "earned", "episodes": 10}
    calm = isac.optimize("mine.py:offers", name="calm", constraints="taken <= 3", workers=0, **options)
    flags = [f"--{key}={value}" for key, value in options.items()]
    job = f"--address={cluster.jobs_address}", "--submit", f"--store={store}", "--workers=1", "--name=job"
    command(cluster, "run", "mine.py:offers", "--constraint=taken <= 3", *flags, *job)
    run = isac.open_run("job", store=store)
    wait_until(lambda: run.status != "running")
    assert contents("job", store) == contents("calm") and run.summary()["gain"] == calm.summary()["gain"]


def test_what_cannot_work_is_refused_before_anything_is_stored(cluster):
    run = "run", "queue", f"--address={cluster.address}"
    assert "nodes. Use PostgreSQL" in command(cluster, *run, status=2).stderr
    assert "RAY_AUTH_TOKEN" in command(cluster, *run, status=2, RAY_AUTH_TOKEN="wrong").stderr
    assert not Path("isac.db").exists()


def test_a_run_survives_faults_and_uses_the_nodes_that_join(cluster, postgres, tmp_path):
    rig = Rig(cluster, postgres, postgres.new_database(), tmp_path)
    try:
        rig.start("--connections=1")
        assert rig.goes_on(), rig.log()
        cluster.add_node()
        wait_until(lambda: len(cluster.actors(cluster.nodes)) == 2)
        for fault in (rig.restart_postgres, rig.kill_learner, rig.cut_commit, rig.kill_node, rig.kill_driver):
            fault()
            assert rig.goes_on(), rig.log()
        outcome = rig.outcome()
    finally:
        rig.close()
    assert outcome.pop("episodes") > 50 and not any(outcome.values()), outcome
    assert "lost with its node" in rig.log()
    assert not re.search(r"episode \d+ failed|\d failed,", rig.log())
    assert PASSWORD not in cluster.logs() + rig.log()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"address": "127.0.0.1:{port}"}, "no Ray cluster answers"),
        ({"address": "http://127.0.0.1:{port}", "submit": True}, "a job runs on another machine. Use Postg"),
        ({"address": "auto", "workers": 0}, "cannot go with --address"),
        ({"store": "ray/runtime_resources/working_dir_files/a/isac.db"}, "temporary folder"),
        ({"include": "absent.csv"}, "there is no file .*absent.csv"),
    ],
)
def test_bad_placements(options, cause):
    options = {key: v.format(port=free_port()) if isinstance(v, str) else v for key, v in options.items()}
    with pytest.raises(isac.InputError, match=cause):
        isac.optimize("queue", **options)
