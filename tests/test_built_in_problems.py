"""The exact solvers against published values, and the simulators against the solvers."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.linalg import solve_discrete_are

import isac_dist as isac
from isac_dist.problems import exact, inventory, lqr, queue
from isac_dist.problems.loading import BUILT_IN
from tests.support import setting


def reorder_probabilities(point, level):
    """The sharp (s,S) policy as a table [stocks, actions]: order up to `level` at or below `point`."""
    stocks = np.arange(inventory.LOWEST, inventory.HIGHEST + 1)
    return np.eye(inventory.HIGHEST + 1)[np.where(stocks <= point, level, 0)]


def long_run_cost(model, probabilities):
    count = len(model.starts)
    balance = np.vstack([model.moves(probabilities).T - np.eye(count), np.ones(count)])
    stationary = np.linalg.lstsq(balance, np.eye(count + 1)[-1])[0]
    return -stationary @ (probabilities * model.rewards).sum(axis=1)


@pytest.mark.parametrize(("demand", "best", "cost"), [(10, (6, 40), 35.0216), (21, (15, 65), 50.4060)])
def test_published_long_run_costs_of_the_inventory(demand, best, cost):
    model = inventory.inventory(demand).exact
    around = {
        (best[0] + i, best[1] + j): long_run_cost(model, reorder_probabilities(best[0] + i, best[1] + j))
        for i in (-1, 0, 1)
        for j in (-1, 0, 1)
    }
    assert min(around, key=around.get) == best and around[best] == pytest.approx(cost, abs=1e-4)


@pytest.mark.parametrize(("steps", "tolerance"), [(300, 0.03), (1_000_000, 1e-3)])
def test_the_best_linear_policy_nears_riccatis(steps, tolerance):
    experiment = setting("lqr", arg={"steps": steps, "noise": 1.0})[0]
    cost = solve_discrete_are(lqr.DYNAMICS, lqr.CONTROL, np.eye(4), 0.1 * np.eye(2))
    gains = -np.linalg.solve(
        0.1 * np.eye(2) + lqr.CONTROL.T @ cost @ lqr.CONTROL, lqr.CONTROL.T @ cost @ lqr.DYNAMICS
    )
    best = experiment.problem.exact.best(experiment.task.policy).parameters
    np.testing.assert_allclose(best[:10].reshape(2, 5), np.column_stack([gains, [0, 0]]), atol=tolerance)


def test_the_best_of_a_million_periods_is_the_published_long_run_cost():
    model = inventory.inventory(periods=10**6).exact
    assert -model.best_of_all() / 10**6 == pytest.approx(35.0216, abs=1e-4)
    values = model.state_values(reorder_probabilities(6, 40), steps=10**6)
    assert -model.starts @ values / 10**6 == pytest.approx(35.0216, abs=1e-4)


def test_a_long_queue_is_solved_and_a_hard_problem_goes_without_an_optimum(monkeypatch):
    # One slow job takes 1 / 0.2 steps, and each of them costs the length.
    values = queue.queue(capacity=2000).exact.state_values(np.tile([1.0, 0.0], (2001, 1)))
    np.testing.assert_allclose(values, -5 * np.arange(2001).cumsum())
    monkeypatch.setattr(exact, "_MOST_PRODUCTS", 10**7)
    assert setting("inventory", policy="tabular")[0].description()["optimum"] is None


@pytest.mark.parametrize("gamma", [1, 0.9])
@pytest.mark.parametrize(
    ("problem", "arguments"), [("inventory", {}), ("lqr", {}), ("gridworld", {"slip": 0.3})]
)
def test_simulators_agree_with_their_solvers(problem, arguments, gamma):
    experiment, player = setting(problem, arg=arguments, gamma=gamma)
    policy = experiment.task.policy
    parameters = policy.initial(0) + np.random.default_rng(3).normal(size=policy.size) * 0.15
    returns = player.play(parameters, range(6000)).returns(gamma)
    assert abs(returns.mean() - experiment.exact_value(parameters)) < 4 * returns.std() / np.sqrt(6000)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("problem", BUILT_IN)
def test_each_passes_our_check_and_gymnasiums(problem):
    assert [finding for finding in isac.check(problem) if not finding.passed] == []
    check_env(setting(problem)[0].problem.functions.env())
