"""`--algorithm auto` finds known optima untuned, in any units, and a poor critic does not mislead it."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

import isac_dist as isac
from isac_dist.learners.auto import evidence, setbacks
from tests.support import cli_json, contents

HERE = {"workers": 0, "fresh": 0}


def test_it_is_the_default_stops_by_itself_and_checks_the_result_afresh():
    printed = cli_json("run", "queue", "--initial", 80, "--workers", 0)
    assert 27.3 < printed["parameters"][0] < 45.7 and "would not pay" in printed["finished"]
    run, last = isac.open_run(printed["name"]), printed["history"][-1]
    episodes = run.episodes().to_pydict()
    fresh = [
        reward for reward, k in zip(episodes["total_reward"], episodes["iteration"], strict=True) if k is None
    ]
    assert run.options["algorithm"] == "auto" and len(episodes["episode"]) == last["episodes"] + len(fresh)
    assert printed["fresh"]["episodes"] == len(fresh) and printed["value"]["reliable"]
    assert isac.resume(run.name, workers=0).history() == printed["history"]
    assert (
        len(isac.resume(run.name, iterations=last["iteration"] + 1, workers=0).history()) > last["iteration"]
    )


@pytest.mark.parametrize(
    ("problem", "policy"),
    [("queue", None), ("lqr", None), ("CartPole-v1", "network:4"), ("FrozenLake-v1", None)],
)
def test_resuming_changes_nothing(store, problem, policy):
    options = {"policy": policy, "window": 20, **HERE}
    isac.optimize(problem, name="whole", iterations=8, **options)
    isac.optimize(problem, name="parts", store=store, episodes=10, **options)
    for iterations in (5, 8):
        isac.resume("parts", store=store, iterations=iterations, workers=0)
    assert contents("parts", store) == contents("whole")


def test_batches_keep_the_width_busy():
    counts = [row["episodes"] for row in isac.optimize("queue", width=7, iterations=25, **HERE).history()]
    sizes = np.diff(counts, prepend=0)
    assert (sizes % 7 == 0).all() and sizes[-1] > sizes[0]


@pytest.mark.parametrize(
    ("problem", "steps", "within"),
    [("inventory", 4000, 0.01), ("lqr", 8000, 0.05), ("gridworld", 20_000, 0.05)],
)
def test_it_nears_exact_optima(problem, steps, within):
    summary = isac.optimize(problem, max_steps=steps, **HERE).summary()
    assert summary["exact"] == pytest.approx(summary["optimum"]["value"], rel=within)


def test_longer_traces_settle_at_the_same_optimum():
    """Old policies and the explorer share the window, so wrong ratios in the traces shift it to 31."""
    options = {"lambda_": 0.9, "initial": 95, "max_steps": 150_000, **HERE}
    found = [isac.optimize("queue", seed=seed, **options).parameters[0] for seed in range(4)]
    assert np.mean(found) == pytest.approx(36.25, abs=2.5)


def steering(reward_unit, observation_unit):
    def step(x, action, rng):
        return 0.9 * x + action - 0.5 + 0.3 * rng.standard_normal(), -reward_unit * x * x, False

    space = Box(-np.inf, np.inf, dtype=float)
    return isac.Simulator(
        lambda rng: rng.standard_normal(), step, space, Discrete(2), 20, lambda x: observation_unit * x
    )


def test_units_do_not_matter():
    plain, scaled = (
        isac.optimize(steering(unit, unit), iterations=6, **HERE).parameters for unit in (1.0, 1000.0)
    )
    assert plain[0] > 1
    np.testing.assert_allclose(scaled * [1000, 1, 1000, 1], plain, rtol=1e-3, atol=1e-3)


def test_the_best_policy_may_be_stochastic():
    """Sutton and Barto's short corridor: its cells look alike, and the second one reverses the moves."""

    def step(cell, right, rng):
        cell = max(cell + (1 if right != (cell == 1) else -1), 0)
        return cell, -1.0, cell == 3

    corridor = isac.Simulator(lambda rng: 0, step, Discrete(1), Discrete(2), 1000, lambda cell: 0)
    run = isac.optimize(corridor, initial=[0, 2], max_steps=60_000, **HERE)
    assert run.policy.probabilities([0])[0, 1] == pytest.approx(2 - np.sqrt(2), abs=0.07)


def tempting():
    """Action 1 pays 1 at once, and costs 2 at the end; the observation shows none of that."""

    def step(state, action, rng):
        t, debt = state[0] + 1, state[1] + 2 * action
        return (t, debt), action - debt * (t == 12) + 0.5 * rng.standard_normal(), t == 12

    return isac.Simulator(lambda rng: (0, 0), step, Discrete(1), Discrete(2), observe=lambda state: 0)


def test_a_misleading_critic_is_overruled():
    checked, trusting = (
        isac.optimize(tempting(), max_steps=10_000, lambda_=lambda_, **HERE) for lambda_ in (None, 0)
    )
    assert checked.policy.probabilities([0])[0, 1] < 0.05 < 0.9 < trusting.policy.probabilities([0])[0, 1]


def test_it_neither_stops_nor_stays_where_the_policy_is_saturated():
    """Beyond θ = 100 the queue's cost is flat, and with this seed the first updates lead there."""
    summary = isac.optimize("queue", initial=99, seed=4, **HERE).summary()
    assert summary["exact"] == pytest.approx(summary["optimum"]["value"], rel=0.01)


def test_one_step_episodes_and_many_parameters():
    def step(context, arm, rng):
        return context, (arm == context % 10) + 0.1 * rng.standard_normal(), True

    bandit = isac.Simulator(lambda rng: int(45 * rng.random()), step, Discrete(45), Discrete(10))
    run = isac.optimize(bandit, max_steps=8000, **HERE)
    assert run.policy.probabilities(np.arange(45))[np.arange(45), np.arange(45) % 10].mean() > 0.8


def test_a_table_keeps_trying_actions_whose_first_tries_were_unlucky():
    """Arm 1 pays 10 once in five pulls, and so at first often looks worse than arm 0's sure 1."""

    def step(state, arm, rng):
        return 0, 10.0 * (rng.random() < 0.2) if arm == 1 else 1.0 - arm / 10, True

    bandit = isac.Simulator(lambda rng: 0, step, Discrete(1), Discrete(4))
    runs = [isac.optimize(bandit, seed=seed, max_steps=2000, **HERE) for seed in range(5)]
    assert min(run.policy.probabilities([0])[0, 1] for run in runs) > 0.9


def test_scouts_find_a_reward_that_random_actions_never_would():
    """The goal is 40 cells away in 100 steps: four deviations of a random walk."""

    def step(cell, right, rng):
        return cell + 2.0 * right - 1, 1.0 * (cell >= 40), cell >= 40

    walk = isac.Simulator(lambda rng: 0.0, step, Box(-100, 100, dtype=float), Discrete(2), 100)
    assert isac.optimize(walk, max_steps=10_000, workers=0).summary()["fresh"]["estimate"] > 0.9


def test_only_a_clear_drop_is_a_setback_and_a_lucky_record_fades():
    good, bad = np.ones(1), np.zeros(1)
    state, _ = setbacks.review(setbacks.start(bad), good, np.array([99.0, 100, 101]))
    assert not setbacks.review(state, bad, np.array([80.0, 95, 110]))[1]
    verdicts = []
    for _ in range(10):
        changes, is_setback = setbacks.review(state, bad, np.array([89.0, 90, 91]))
        state |= changes
        verdicts.append((is_setback, state["accepted"][0]))
    assert verdicts[0] == (True, 1) and verdicts[-1] == (False, 0)


def test_equal_rewards_move_nothing():
    flat = isac.Simulator(
        lambda rng: 0, lambda state, action, rng: (0, 0.0, False), Discrete(1), Discrete(2), 10
    )
    assert isac.optimize(flat, iterations=5, **HERE).parameters.tolist() == [0, 0]


@given(st.integers(0, 2**32))
def test_evidence_tells_signal_from_noise(seed):
    noise = np.random.default_rng(seed).normal(size=(16, 30))
    assert evidence.agreement(noise) < 0.6 < 0.95 < evidence.agreement(noise + 3) <= 1
    assert evidence.contradicts(noise + 3, noise - 3) and not evidence.contradicts(noise + 6, noise[::-1] + 3)
