"""`--algorithm auto` as users run it: it finds known optima untuned, in any units, and says why it stops."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import isac_dist as isac
from isac_dist.learners.auto.state import VERSION, AutoState
from tests.support import cli_json, contents

HERE = {"workers": 0, "fresh": 0}


def test_it_is_the_default_stops_by_itself_and_checks_the_result_afresh():
    printed = cli_json("run", "queue", "--initial", 80, "--workers", 0)
    assert 27.3 < printed["parameters"][0] < 45.7 and printed["finished"].startswith("converged")
    run, last = isac.open_run(printed["name"]), printed["history"][-1]
    episodes = run.episodes().to_pydict()
    fresh = episodes["iteration"].count(None)
    assert run.options["algorithm"] == "auto" and len(episodes["episode"]) == last["episodes"] + fresh
    assert printed["fresh"]["episodes"] + printed["gain"]["episodes"] == fresh
    assert printed["value"]["reliable"] and printed["gain"]["reliable"]
    assert isac.resume(run.name, workers=0).history() == printed["history"]
    assert (
        len(isac.resume(run.name, iterations=last["iteration"] + 1, workers=0).history()) > last["iteration"]
    )


@pytest.mark.parametrize("problem", ["queue", "lqr", "CartPole-v1", "FrozenLake-v1"])
def test_resuming_changes_nothing(problem):
    options = {"window": 7, **HERE}
    isac.optimize(problem, name="whole", iterations=5, **options)
    isac.optimize(problem, name="parts", episodes=5, **options)
    for iterations in (4, 5):
        isac.resume("parts", iterations=iterations, workers=0)
    assert contents("parts") == contents("whole")


def test_without_a_lag_batches_begin_at_half_the_width_and_then_keep_it_busy():
    run = isac.optimize("queue", width=7, lag=0, iterations=14, **HERE)
    counts = [row["episodes"] for row in run.history()]
    sizes = np.diff(counts, prepend=0)
    assert sizes[0] == 3 and (sizes[sizes > 3] % 7 == 0).all() and sizes[-1] > 7


@pytest.mark.parametrize(
    ("problem", "options", "within"),
    [
        ("inventory", {"max_steps": 1500}, 0.01),
        ("inventory", {"max_steps": 2000, "batch": 1}, 0.01),
        ("inventory", {"max_steps": 3000, "lag": 2}, 0.01),
        ("lqr", {"max_steps": 1000, "policy": "gaussian"}, 0.02),
        ("gridworld", {"max_steps": 3000}, 0.02),
    ],
)
def test_it_nears_exact_optima(problem, options, within):
    summary = isac.optimize(problem, **options, **HERE).summary()
    assert summary["exact"] == pytest.approx(summary["optimum"]["value"], rel=within)


def ring(unit):
    """Action 1 pays where |x| < 1, which no linear softmax can follow."""

    def step(x, action, rng):
        return x, unit * action * (1 - x * x), True

    seen = Box(-np.inf, np.inf, dtype=float)
    return isac.Simulator(
        lambda rng: rng.uniform(-2, 2), step, seen, Discrete(2), 1, lambda x: unit * (x + 5)
    )


@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_the_default_policy_holds_a_bent_optimum_sharply_in_any_units(unit):
    policy = isac.optimize(ring(unit), episodes=60, **HERE).policy
    chances = policy.probabilities(unit * (5 + np.array([[-1.6], [-0.6], [0], [0.6], [1.6]])))[:, 1]
    np.testing.assert_allclose(chances, [0, 1, 1, 1, 0], atol=0.01)


def test_initial_parameters_are_of_the_default_family_that_has_as_many():
    flexible = isac.optimize(ring(1), iterations=1, **HERE)
    again = isac.optimize(ring(1), initial=flexible.parameters, iterations=1, **HERE)
    linear = isac.optimize(ring(1), initial=[0, 0, 1, 0], iterations=1, **HERE)
    assert (again.options["policy"], linear.options["policy"]) == ("flexible", "softmax")


def test_bounded_actions_are_handed_over_without_their_noise():
    def step(x, action, rng):
        return rng.uniform(-1, 1), -((action[0] - 0.6 * x) ** 2), False

    line = Box(-1, 1, dtype=float)
    follow = isac.Simulator(lambda rng: rng.uniform(-1, 1), step, line, line, 10)
    policy = isac.optimize(follow, episodes=8, **HERE).policy
    played = [policy.act([x])[0] for x in (-0.9, 0, 0.5)]
    np.testing.assert_allclose(played, [-0.54, 0, 0.3], atol=0.04)


def test_actions_too_many_to_list_are_searched():
    def step(state, action, rng):
        return 0, -float((action[0] - 31) ** 2 + (action[1] - 7) ** 2), True

    dials = isac.Simulator(lambda rng: 0, step, Discrete(1), MultiDiscrete([50, 50]))
    assert isac.optimize(dials, episodes=60, **HERE).policy.act(0).tolist() == [31, 7]


def test_one_step_episodes_and_many_parameters():
    def step(context, arm, rng):
        return context, (arm == context % 10) + 0.1 * rng.standard_normal(), True

    bandit = isac.Simulator(lambda rng: int(45 * rng.random()), step, Discrete(45), Discrete(10))
    run = isac.optimize(bandit, max_steps=3000, **HERE)
    assert run.policy.probabilities(np.arange(45))[np.arange(45), np.arange(45) % 10].mean() > 0.9


def test_equal_rewards_move_nothing_and_are_not_called_convergence():
    flat = isac.Simulator(
        lambda rng: 0, lambda state, action, rng: (0, 0.0, False), Discrete(1), Discrete(2), 3
    )
    summary = isac.optimize(flat, **HERE).summary()
    assert summary["parameters"] == [0, 0] and summary["finished"].startswith("stuck")


def test_an_action_past_the_limit_is_refused():
    wide = isac.Simulator(
        lambda rng: 0, lambda state, action, rng: (0, 0.0, True), Discrete(1), Box(0, 1, (257,))
    )
    with pytest.raises(isac.InputError, match="257 numbers"):
        isac.optimize(wide, iterations=1, **HERE)


def test_a_state_of_the_first_release_keeps_its_result_and_a_later_one_is_refused():
    old = {
        "parameters": np.array([41.0]),
        "playing": np.array([44.0]),
        "episodes": np.array(12),
        "updates": np.array(3),
    }
    state = AutoState.of(old)
    assert (state.parameters.tolist(), state.greedy.tolist(), state.episodes) == ([41], [41], 12)
    with pytest.raises(isac.IsacError, match="later release"):
        AutoState.of({**state.stored(), "version": np.array(VERSION + 1)})
