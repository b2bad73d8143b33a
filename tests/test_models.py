"""Models: `decide` and `record` as ordinary calls, from any style of simulation."""

import random
from pathlib import Path

import numpy as np
import pytest
import simpy
from gymnasium.spaces import Box, Discrete

import isac_dist as isac
from isac_dist.experiment import Experiment
from tests import models
from tests.support import cli, cli_json

HERE = {"workers": 0}


def steps(run, columns):
    return isac.sql(f"select {columns} from steps where run = '{run.name}' order by episode, t").to_pydict()


def test_the_command_line_from_check_to_evaluate():
    Path("shop.py").write_text(Path(models.__file__).read_text())
    problem = ["shop.py:shop", "--policy", "shop.py:reorder", "--minimize", models.SHOP["minimize"]]
    problem += ["--vary", "s=0..150", "--vary", "S=0..300", "--vary", "shelves=1..3"]
    assert "ranges" in cli("check", *problem).stdout
    done = cli("run", *problem, "--initial", "s=25,S=90", "--name", "shop", "--episodes", 8, "--workers", 0)
    assert "shelves=" in done.stdout and "shelves=" in done.stderr
    run = isac.open_run("shop")
    assert run.options["initial"] == [25, 90, 2] and cli_json("show", "shop")["best"] == run.best
    (answer,) = cli_json("evaluate", "shop", "--at", "s=20, S=80")
    assert answer["settings"] == run.best | {"s": 20, "S": 80} and answer["value"] < 0


def test_a_cost_counts_in_the_step_during_which_it_is_recorded():
    def model(decide, record):
        record(cost=1)
        decide(0)
        record(cost=2, late=False)
        decide(1)
        decide(2)
        record(cost=4, late=True)
        return {"bonus": 8, "label": "not a number"}

    run = isac.collect(model, policy=lambda seen: 0, minimize="cost - bonus + 100", episodes=1, **HERE)
    found = steps(run, "reward, metrics.cost, metrics.late, metrics.bonus")
    assert found == {"reward": [-103, 0, 4], "cost": [3, 0, 4], "late": [0, 0, 1], "bonus": [0, 0, 8]}
    assert run.episodes()["metrics"].to_pylist() == [{"bonus": 8, "cost": 7, "late": 1}]


def test_a_rule_and_its_model_exchange_their_own_objects():
    seen = []

    def model(decide, record):
        observation = {"queues": [1, 2], "hour": 0.5}
        seen.append((observation, decide(observation)))
        record(cost=0)

    run = isac.collect(model, policy=lambda seen: (seen["queues"][1], True), episodes=1, **HERE)
    assert {repr(action) for _, action in seen} == {"(2, True)"}
    assert steps(run, "observation, action, log_prob") == {
        "observation": [[1, 2, 0.5]],
        "action": [[2, 1]],
        "log_prob": [0],
    }


def simpy_desk(seed, decide, record):
    luck = random.Random(seed)
    env = simpy.Environment()

    def clerk():
        while True:
            yield env.timeout(luck.expovariate(1))
            size = luck.uniform(-1, 1)
            record(reward=size * decide(size, actions=2))

    env.process(clerk())
    env.run(15)


def salabim_desk(seed, decide, record):
    import salabim

    class Clerk(salabim.Component):
        def process(self):
            while True:
                self.hold(salabim.Exponential(1).sample())
                size = salabim.Uniform(-1, 1).sample()
                record(reward=size * decide(size, actions=2))

    env = salabim.Environment(random_seed=seed)
    Clerk()
    env.run(15)


def ciw_desk(seed, decide, record):
    import ciw

    def baulks(present, **_):
        size = random.uniform(-1, 1)
        record(reward=size * decide(size, actions=2))
        return 0.0

    ciw.seed(seed)
    times = [ciw.dists.Exponential(1)]
    network = ciw.create_network(
        times, number_of_servers=[2], service_distributions=times, baulking_functions=[baulks]
    )
    ciw.Simulation(network).simulate_until_max_time(15)


@pytest.mark.parametrize("desk", [simpy_desk, salabim_desk, ciw_desk])
def test_a_policy_is_learned_inside_a_simulation_library(desk):
    run = isac.optimize(desk, episodes=10, fresh=0, **HERE)
    assert [run.policy.act(size, greedy=True) for size in (-0.5, 0.5)] == [0, 1]
    assert run.summary()["repeatable"] and len(set(run.episodes()["length"].to_pylist())) > 1


def test_masks_and_smaller_counts_are_obeyed():
    def model(rng, decide, record):
        for stock in rng.integers(1, 5, 20).tolist():
            assert decide(stock, actions=stock + 1, mask=[False] + [True] * stock) in range(1, stock + 1)
        record(cost=1)

    run = isac.collect(model, episodes=5, **HERE)
    found = steps(run, "observation[1] as stock, exp(log_prob) as chance")
    np.testing.assert_allclose(found["chance"], 1 / np.array(found["stock"]))
    with pytest.raises(isac.IsacError, match="the mask forbids"):
        isac.collect(lambda decide, record: record(cost=decide(0, 2, [1, 0])), policy=lambda seen: 1, **HERE)


def test_a_gymnasium_space_of_actions():
    def model(decide, record):
        (amount,) = decide(0, actions=Box(2, 3, (1,)))
        record(cost=amount)

    assert 2 <= min(steps(isac.collect(model, episodes=30, **HERE), "metrics.cost")["cost"]) < 2.5


def test_a_replication_without_a_decision_keeps_its_metrics():
    def model(rng, decide, record):
        record(cost=5)
        if rng.random() < 0.5:
            record(cost=decide(1))

    run = isac.collect(model, policy=lambda seen: 1, episodes=20, **HERE)
    assert set(run.episodes()["total_reward"].to_pylist()) == {-5, -6}


def test_a_model_that_is_cut_off_is_unwound():
    log = []

    def endless(decide, record):
        log.append("began")
        try:
            while True:
                record(cost=decide(0))
        finally:
            log.append("ended")

    run = isac.collect(endless, policy=lambda seen: 1, arg={"max_episode_steps": 3}, episodes=2, **HERE)
    assert run.episodes()["total_reward"].to_pylist() == [-3, -3]
    assert log == ["began", "ended"] * (len(log) // 2)


def test_a_maker_may_have_a_seed_and_a_switch_called_record():
    def make(seed=7, record=False):
        assert record is False
        return isac.Simulator(
            lambda rng: 0, lambda state, action, rng: (0, seed, True), Discrete(1), Discrete(2)
        )

    assert isac.collect(make, episodes=2, **HERE).episodes()["total_reward"].to_pylist() == [7, 7]


def test_a_rare_metric_is_not_taken_for_a_misspelt_one():
    def model(rng, record):
        record(cost=1)
        if rng.random() < 1e-9:
            record(floods=1)

    assert all(finding.passed for finding in isac.check(model, minimize="cost + floods", algorithm="collect"))


def test_a_model_that_seeds_itself_is_named():
    def model(decide, record):
        own = np.random.default_rng(42)
        for _ in range(3):
            record(cost=own.random() * decide(0, actions=2))

    assert [finding.check for finding in isac.check(model) if not finding.passed] == ["seeding"]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda decide, record: decide(0), "needs a count of actions"),
        (lambda decide, record: decide("monday", 2), "an observation must be a number"),
        (lambda record: record(cost="3"), "cost must be one number"),
        (lambda record: record(cost=3) or {"cost": 3}, "count it twice"),
        (lambda record: record(cost=3) or [1, 2], "returns a mapping of metrics"),
        (lambda record: record(wait=1, lost=2), "which is meant.*lost, wait"),
        (lambda rng: None, "records no metric"),
        (lambda rng: 1 / 0, "the model failed: ZeroDivisionError"),
        (lambda rng: {"cost": 1}, "nothing to optimise"),
    ],
)
def test_a_faulty_model_is_named_before_the_run_is_created(model, cause):
    with pytest.raises(isac.InputError, match=cause):
        isac.optimize(model, **HERE)
    assert not isac.runs()


def test_a_metric_of_the_objective_that_is_no_number_is_named(caplog):
    def spoilt(rng, x=0.5):
        return {"spent": 1.0, "waited": np.nan if x > 0.5 else x}

    with pytest.raises(isac.IsacError, match=r"episode \d failed at x=.*the metric waited is nan"):
        isac.optimize(spoilt, vary={"x": (0.0, 1.0)}, minimize="spent + waited", episodes=8, workers=0)
    assert "Trying again" not in caplog.text


@pytest.mark.parametrize(("steps", "windows"), [(10, (10_000, 10_000)), (8000, (250, 300))])
def test_a_long_model_has_a_window_of_fewer_episodes(steps, windows):
    def long(decide, record, size=1):
        for _ in range(steps):
            record(cost=size * decide(0.0, actions=2))

    plain, varied = (Experiment.new({"problem": long, **more}) for more in ({}, {"vary": {"size": (1, 3)}}))
    assert (plain.task.options.window, varied.task.options.window) == windows
