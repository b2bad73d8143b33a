"""`--algorithm td` and `collect`, as whole runs."""

import dataclasses

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import isac_dist as isac
from isac_dist.learners.catalogue import make_learner
from isac_dist.offpolicy.window import Window
from isac_dist.problems import gridworld
from tests import small_mdps
from tests.support import cli_json, contents, setting

TD = {"algorithm": "td", "workers": 0}
UNIFORM, DOWNWARD = np.zeros(484), np.tile(np.log([0.2, 0.3, 0.2, 0.3]), 121)


def error(run, lambda_=0.9):
    return gridworld.td_error(run.parameters, gridworld.td_limit(lambda_))


def test_the_gridworlds_known_answers():
    experiment, player = setting("gridworld", algorithm="td")
    model, target = experiment.problem.exact, np.tile(gridworld.TARGET, (121, 1))
    assert model.action_values(target)[60, 2] == pytest.approx(-0.170102, abs=1e-6)
    assert gridworld.td_limit(0.9)[[13, 25]] == pytest.approx([-0.317514, 0.317514], abs=1e-6)
    assert gridworld.td_limit(0.0)[[13, 25]] == pytest.approx([-0.343608, 0.343608], abs=1e-6)
    episodes = player.play(DOWNWARD, range(20_000))
    assert set(episodes.actions[episodes.offsets[:-1], 0]) == {2, 3}
    assert (episodes.log_probs[episodes.offsets[:-1]] == np.log(0.5)).all()
    assert episodes.returns().mean() == pytest.approx(model.value(experiment.task.policy, DOWNWARD), abs=0.03)
    lengths = player.play(np.array(experiment.task.options.behaviour[0]), range(40_000)).lengths
    assert lengths.mean() == pytest.approx(57.373, abs=1)


def test_the_default_run_is_figure_1_on_the_stored_episodes():
    printed = cli_json(
        "run", "gridworld", "--algorithm", "td", "--step-size", 0.001, "--episodes", 60, "--workers", 0
    )
    steps, weights = isac.sql("from steps order by episode, t").to_pylist(), np.zeros(52)
    for episode in range(60):
        rows = [row for row in steps if row["episode"] == episode]
        features = [np.kron(np.eye(4)[row["action"]], gridworld.stripes(row["observation"])) for row in rows]
        ratios = [gridworld.TARGET[row["action"]] / np.exp(row["log_prob"]) for row in rows] + [0]
        features.append(np.zeros(52))
        c, trace, total = 1, features[0], 0
        for t, row in enumerate(rows):
            total += (
                row["reward"] + ratios[t + 1] * weights @ features[t + 1] - weights @ features[t]
            ) * trace
            c *= ratios[t + 1]
            trace = 0.9 * ratios[t + 1] * trace + c * features[t + 1]
        weights += 0.001 * total
    assert np.abs(weights).max() > 0
    np.testing.assert_allclose(printed["parameters"], weights, atol=1e-9 * np.abs(weights).max())


@pytest.mark.parametrize(
    "options",
    [
        {
            "behaviour": [UNIFORM, DOWNWARD],
            "rotate": 2,
            "window": 60,
            "ratios": "mixture",
            "restart": "every",
        },
        {"method": "distribution"},
        {"method": "least-squares", "end_correction": 50},
        {"method": "weighted", "end_after": 100},
    ],
)
def test_resuming_changes_nothing(options):
    isac.optimize("gridworld", name="whole", batch=20, iterations=7, **TD, **options)
    isac.optimize("gridworld", name="parts", batch=20, episodes=70, **TD, **options)
    isac.resume("parts", iterations=7, workers=0)
    assert contents("parts") == contents("whole")


def test_a_stored_run_gives_what_a_live_one_does(store):
    options = {"batch": 50, "window": 100, "ratios": "mixture", "store": store, **TD}
    live = isac.optimize("gridworld", name="live", behaviour=[UNIFORM, DOWNWARD], episodes=230, **options)
    stored = isac.optimize("gridworld", source="live", **options)
    assert stored.history() == live.history() and len(stored.episodes()) == 0
    with pytest.raises(isac.InputError, match="another observation space"):
        isac.optimize("queue", source="live", target=30, **options)


@pytest.mark.parametrize(
    ("options", "bound"),
    [
        ({"method": "on-policy", "step_size": 0.002, "halving": 50_000}, 0.05),
        ({"method": "least-squares", "behaviour": [np.tile(np.log([0.11, 0.39, 0.25, 0.25]), 121)]}, 0.03),
        ({"method": "distribution", "behaviour": [UNIFORM]}, 1e-3),
    ],
)
def test_methods_reach_the_limit(options, bound):
    assert error(isac.optimize("gridworld", episodes=20_000, **TD, **options)) < bound  # Zeros score 0.205.


@pytest.mark.parametrize("method", ["weighted", "least-squares", "distribution"])
def test_sums_take_each_episode_once_whatever_the_window(method):
    options = {"method": method, "behaviour": [DOWNWARD], "episodes": 150, "batch": 50, **TD}
    narrow, wide = (isac.optimize("gridworld", window=window, **options) for window in (50, 120))
    assert narrow.parameters.any() and (narrow.parameters == wide.parameters).all()


@pytest.mark.parametrize("restart", ["start", "every"])
@pytest.mark.parametrize("ending", [{"max_steps": 5}, {"max_steps": 9, "end_after": 5}])
def test_the_distribution_method_keeps_the_time_limit(ending, restart):
    """One state and a reward of 1 a step. At λ = 1 the weight is the mean return of the steps that count."""
    always = isac.Simulator(
        lambda rng: 0,
        lambda state, action, rng: (0, 1.0, False),
        Discrete(1),
        Discrete(1),
        ending["max_steps"],
    )
    options = {"gamma": 0.9, "lambda_": 1, "restart": restart, "end_after": ending.get("end_after")}
    run = isac.optimize(always, method="distribution", target=0, episodes=20, **options, **TD)
    returns = (1 - 0.9 ** np.arange(5, 0, -1)) / 0.1
    expected = np.average(returns, weights=np.arange(1, 6) if restart == "every" else None)
    assert run.parameters == pytest.approx([expected], rel=1e-6)
    assert run.history()[-1]["stderr"] == pytest.approx(returns[0] - expected, rel=1e-3)


def test_the_distribution_methods_error_is_about_its_spread():
    options = {"algorithm": "td", "method": "distribution", "arg": {"capacity": 4, "omega": 1.0}}
    (experiment, player), estimates = setting("queue", target=-5, **options), []
    task, learner = experiment.task, make_learner(experiment.task)
    for first in range(0, 30_000, 300):
        window = Window(task.policy, 300)
        window.extend(player.play(np.array([5.0]), range(first, first + 300)), {})
        estimates.append(learner.step(learner.init(), window)[1].estimate)
    values, stderrs = np.array([estimate[:2] for estimate in estimates]).T
    assert values.mean() == pytest.approx(
        experiment.problem.exact.value(task.policy, np.array([-5.0])), rel=0.02
    )
    assert stderrs.mean() == pytest.approx(values.std(), rel=0.21)  # Three errors of a deviation from 100.


def test_only_the_distribution_method_does_without_probabilities():
    def learn(method):
        experiment, player = setting("gridworld", algorithm="td", method=method)
        episodes, learner = player.play(UNIFORM, range(20)), make_learner(experiment.task)
        window = Window(experiment.task.policy, 20)
        window.extend(dataclasses.replace(episodes, log_probs=np.full(episodes.steps, np.nan)), {})
        return learner.step(learner.init(), window)[1]

    assert "never tried" in learn("distribution").doubt
    with pytest.raises(isac.InputError, match="lack their actions' probabilities"):
        learn("paper")


@pytest.mark.parametrize("method", ["ordinary", "weighted"])
def test_tabular_methods_find_action_values(method):
    arguments = {"arg": {"capacity": 3, "price": 1.0}, "target": 1, "behaviour": 2, "policy": "threshold:0.3"}
    run = isac.optimize("queue", method=method, episodes=10_000, batch=5000, **arguments, **TD)
    experiment = setting("queue", algorithm="td", **arguments)[0]
    truth = experiment.problem.exact.action_values(experiment.task.policy.table(np.array([1.0])))
    np.testing.assert_allclose(run.parameters, truth.T.ravel(), rtol=0.08)
    last = run.history()[-1]
    assert (
        last["interval"][0]
        < experiment.problem.exact.value(experiment.task.policy, np.array([1.0]))
        < last["interval"][1]
    )


@pytest.mark.parametrize("options", [{"step_size": 0.02, "halving": 3000}, {"method": "least-squares"}])
def test_boyans_chain(options):
    chain, features = small_mdps.boyan_chain(), small_mdps.boyan_features
    run = isac.optimize(
        chain, features=features, target=np.zeros(13), episodes=5000, batch=1000, **TD, **options
    )
    np.testing.assert_allclose(run.parameters, [-24, -16, -8, 0], atol=0.3)


def test_bairds_counterexample_diverges_only_without_the_correction():
    options = {
        "features": small_mdps.baird_features,
        "target": np.tile([-40.0, 0], 7),
        "behaviour": np.tile(np.log([6 / 7, 1 / 7]), 7),
        "initial": [1, 1, 1, 1, 1, 1, 10, 1],
        "lambda_": 0,
        "step_size": 0.002,
        "episodes": 10_000,
        "batch": 500,
        **TD,
    }
    with pytest.raises(isac.IsacError, match="diverged"):
        isac.optimize(small_mdps.baird(), name="uncorrected", method="uncorrected", **options)
    failed = isac.open_run("uncorrected")
    assert failed.status == "failed" and np.isfinite(failed.parameters).all()
    run = isac.optimize(small_mdps.baird(), **options)
    values = [small_mdps.baird_features(state, 1) @ run.parameters for state in range(7)]
    assert np.abs(values).max() < 12  # Where the largest began; the truth is 0.


def test_a_restart_function_is_the_same_as_the_named_choice():
    options = {"episodes": 100, **TD}
    named = isac.optimize("gridworld", restart="every", **options).parameters
    assert (isac.optimize("gridworld", restart=lambda cell, t: 1, **options).parameters == named).all()
    assert (isac.optimize("gridworld", **options).parameters != named).any()


def test_the_default_step_size_suits_large_features():
    run = isac.optimize("CartPole-v1", target=np.zeros(10), episodes=1500, **TD)
    assert 0 < run.history()[0]["estimate"] < run.history()[-1]["estimate"] < 22.2


def test_the_estimate_draws_on_every_start_so_far():
    def step(state, action, rng):
        return state, float(state), True

    uneven = isac.Simulator(lambda rng: int(10 * rng.random()), step, Discrete(10), Discrete(1))
    options = {"target": np.zeros(10), "method": "weighted", "episodes": 400, "batch": 20, **TD}
    run = isac.optimize(uneven, **options)
    assert run.history()[-1]["estimate"] == pytest.approx(run.episodes()["total_reward"].to_numpy().mean())
    assert run.history()[-1]["stderr"] == pytest.approx(2.87 / 20, rel=0.3)
    stated = isac.optimize(dataclasses.replace(uneven, starts=np.full(10, 0.1)), **options).history()[-1]
    assert (stated["estimate"], stated["stderr"]) == pytest.approx((4.5, 0))


def test_td_runs_on_continuous_observations():
    run = isac.optimize("CartPole-v1", target=np.zeros(10), method="least-squares", episodes=400, **TD)
    assert run.history()[-1]["estimate"] == pytest.approx(22.2, abs=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"problem": "queue"}, "needs --target"),
        ({"problem": "lqr", "target": 0}, "discrete actions"),
        ({"target": [1, 2]}, "target has 2 numbers"),
        ({"algorithm": "isac", "target": UNIFORM}, "no use for the option target"),
        ({"method": "naive", "restart": "every"}, "no restart"),
        ({"restart": "always"}, "start, every or"),
        ({"method": "distribution", "end_correction": 5}, "no product of ratios"),
        ({"method": "distribution", "features": "one-hot+time"}, "features of the time"),
        ({"source": "nothing"}, "no store"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(isac.InputError, match=message):
        isac.optimize(**{"problem": "gridworld", **TD, **options})


def test_collect_shares_its_episodes_equally():
    printed = cli_json(
        "collect",
        "queue",
        "--parameters",
        20,
        "--parameters",
        50,
        "--parameters",
        80,
        "--episodes",
        2502,
        "--workers",
        0,
    )
    query = (
        "select parameters, count(*) n from episodes join policies using (run, policy) group by 1 order by 1"
    )
    assert isac.sql(query).to_pylist() == [{"parameters": [theta], "n": 834} for theta in (20, 50, 80)]
    returns = isac.open_run(printed["name"]).episodes()["total_reward"].to_numpy()
    last = printed["history"][-1]
    assert (last["estimate"], last["stderr"]) == pytest.approx(
        (returns.mean(), returns.std() / np.sqrt(2502))
    )
    isac.resume(printed["name"], episodes=3501, workers=0)
    assert isac.sql(query)["n"].to_pylist() == [1167] * 3
