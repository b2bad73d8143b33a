"""Ray only places the work."""

import contextlib
from pathlib import Path

import pytest
from gymnasium.spaces import Discrete

import isac_dist as isac
from isac_dist.core.streams import Streams
from tests.models import SHOP
from tests.support import contents

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("shared_ray")]


@pytest.mark.parametrize(
    ("store", "problem", "workers"),
    [("sqlite", "queue", 3), ("postgresql", "CartPole-v1", 2)],
    indirect=["store"],
)
def test_actors_give_the_same_run_as_one_process(store, problem, workers):
    options = {"iterations": 5, "batch": 12, "window": 40, "seed": 5}
    isac.optimize(problem, name="alone", workers=0, **options)
    isac.optimize(problem, name="spread", workers=workers, store=store, **options)
    assert contents("spread", store) == contents("alone")


def test_a_rule_is_tuned_on_actors_as_in_one_process(postgres):
    store = postgres.new_database()
    source = isac.optimize(**SHOP, episodes=4, workers=0)
    options = {"source": source, "constraints": "sold / demand >= 0.95", "episodes": 8, "fresh": 3}
    isac.optimize(name="alone", workers=0, **options)
    isac.optimize(name="spread", workers=2, store=store, **options)
    assert contents("spread", store) == contents("alone")


def test_td_on_actors():
    for name, workers in (("alone", 0), ("spread", 2)):
        isac.optimize("gridworld", name=name, algorithm="td", batch=50, iterations=3, workers=workers)
    assert contents("spread") == contents("alone")


DYING = """
import os, pathlib, gymnasium
from neighbour import FATAL_SEED

class Dying(gymnasium.Wrapper):
    def __init__(self, deaths=0):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.deaths, self.record = deaths, pathlib.Path(__file__).with_name("deaths")

    def reset(self, *, seed=None, options=None):
        if seed == FATAL_SEED and len(self.record.read_text()) < self.deaths:
            self.record.write_text(self.record.read_text() + "x")
            os._exit(1)
        return self.env.reset(seed=seed)
"""


def test_a_simulator_that_kills_its_process():
    Path("model").mkdir()
    Path("model/dying.py").write_text(DYING)
    Path("model/neighbour.py").write_text(f"FATAL_SEED = {Streams(0).reset_seed(13)}")
    Path("model/deaths").touch()
    options = {"problem": "model/dying.py:Dying", "algorithm": "is", "batch": 10, "iterations": 3}
    isac.optimize(name="calm", workers=0, **options)
    isac.optimize(name="once", workers=2, arg={"deaths": 1}, **options)
    assert Path("model/deaths").read_text() == "x" and contents("once") == contents("calm")
    with pytest.raises(isac.IsacError, match=r"episode 13 failed: its process died.*isac resume always"):
        isac.optimize(name="always", workers=2, arg={"deaths": 99}, **options)
    assert len(Path("model/deaths").read_text()) <= 5


def test_objects_reach_the_actors():
    def step(state, action, rng):
        return state, action * rng.normal(1.0), True

    one_step = isac.Simulator(lambda rng: 0, step, Discrete(1), Discrete(2))
    for name, workers in (("alone", 0), ("spread", 2)):
        options = {"algorithm": "isac", "features": lambda state: [1.0], "iterations": 3}
        isac.optimize(one_step, name=name, workers=workers, **options)
    assert contents("spread") == contents("alone")


def test_a_lag_and_a_relay_change_nothing(postgres):
    store, connections = postgres.new_database(), []
    options = {"name": "a", "algorithm": "isac", "iterations": 40, "batch": 12, "window": 60, "lag": 2}
    count = f"SELECT count(*) FROM pg_stat_activity WHERE datname = '{store.rpartition('/')[2]}'"

    def note(progress):
        if progress.episodes > 440:
            connections.append(postgres.execute(count)[0][0])

    isac.optimize("queue", workers=0, **options)
    isac.optimize("queue", workers=3, connections=1, store=store, progress=note, **options)
    assert contents("a", store) == contents("a")
    assert min(connections) == 3  # The driver, the learner and the relay.


FLAKY = {"problem": "tests.flaky:Flaky", "algorithm": "is", "batch": 10}


@pytest.mark.parametrize(("how", "rule"), [("raise", "skip"), ("raise", -5), ("sleep", -5)])
def test_failures_on_actors_give_the_same_run_as_in_one_process(how, rule):
    options = FLAKY | {
        "arg": {"share": 0.1, "how": how},
        "episodes": 30,
        "on_failure": rule,
        "step_timeout": 1,
    }
    isac.optimize(name="alone", workers=0, **options)
    isac.optimize(name="spread", workers=2, **options)
    alone, spread = (
        isac.sql(f"select * exclude run from failures where run = '{name}'") for name in ("alone", "spread")
    )
    assert len(alone) and alone == spread and contents("spread") == contents("alone")


def test_an_episode_that_kills_its_process_is_skipped_under_any_rule():
    options = FLAKY | {"episodes": 10, "fresh": 0}
    isac.optimize(name="raises", arg={"share": 0.08}, on_failure="skip", workers=0, **options)
    isac.optimize(name="dies", arg={"share": 0.08, "how": "exit"}, on_failure=-5, workers=2, **options)
    rows = isac.sql("select distinct handling, cause from failures where run = 'dies'").to_pylist()
    assert rows == [{"handling": "skipped", "cause": "its process died"}]
    assert contents("dies") == contents("raises")


@pytest.mark.parametrize("how", [None, "raise", "sleep"])
def test_actors_close_their_simulators_and_show_a_long_step(tmp_path, how):
    def interrupt_a_long_step(progress):
        if "a step of episode" in (progress.doing or ""):
            raise KeyboardInterrupt

    log = tmp_path / "log"
    arguments = {"log": str(log), "share": bool(how), "how": how}
    ending = {None: contextlib.nullcontext(), "raise": pytest.raises(isac.IsacError)}
    with ending.get(how, pytest.raises(KeyboardInterrupt)):
        isac.optimize(arg=arguments, episodes=10, workers=1, progress=interrupt_a_long_step, **FLAKY)
    assert log.read_text().count("c") == 2  # The driver's and the actor's.
