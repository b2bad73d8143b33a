"""The queue's exact solver against published values, and its simulator against the solver."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from isac_dist.features import Context, make_features
from isac_dist.offpolicy.estimators.isac import isac, window_starts, window_systems
from isac_dist.offpolicy.lstd import Lstd
from tests.support import filled_window, finite_differences, setting

# θ, cost, its derivative, and the limit of ISAC's estimate with s, s², s³ and λ = 1.
KNOWN = [
    (10, 3805.3394, -12.98728, 3804.2086),
    (30, 3579.0547, -5.57274, 3569.2243),
    (50, 3634.5718, 9.94079, 3618.0681),
    (70, 3904.8899, 15.43296, 3894.6223),
    (90, 4202.1203, 13.35828, 4219.0438),
]


@pytest.fixture(scope="module")
def queue():
    return setting("queue")


def isac_limit(model, theta, powers):
    """The cost at the start, after projecting the true values on the basis under the expected visits."""
    lengths = np.arange(101.0)
    fast = 1 / (1 + np.exp(-0.1 * (lengths - theta)))
    probabilities = np.column_stack([1 - fast, fast])
    moves = np.einsum("sa,sat->st", probabilities, model.transitions)
    root = np.sqrt(np.linalg.solve(np.eye(101) - moves.T, model.starts).clip(0))
    basis = (lengths[:, None] / 100) ** np.array(powers)
    solution = np.linalg.lstsq(root[:, None] * basis, root * model.state_values(probabilities))[0]
    return -model.starts @ basis @ solution


@pytest.mark.parametrize(("theta", "cost", "slope", "limit"), KNOWN)
def test_exact_solver(queue, theta, cost, slope, limit):
    experiment, point = queue[0], np.array([float(theta)])
    assert -experiment.exact_value(point) == pytest.approx(cost, abs=1e-4)
    assert -finite_differences(experiment.exact_value, point, 1e-3)[0] == pytest.approx(slope, abs=1e-5)
    assert isac_limit(experiment.problem.exact, theta, [1, 2, 3]) == pytest.approx(limit, abs=1e-4)


def test_optima(queue):
    model = queue[0].problem.exact
    best = model.best(queue[0].task.policy)
    assert (-best.value, *best.parameters) == pytest.approx((3561.36508, 36.33478), abs=1e-4)
    assert -model.best_of_all() == pytest.approx(3384.0996, abs=1e-4)


@pytest.mark.parametrize(
    ("powers", "theta"), [([1], 42.03), ([2], 28.03), ([1, 2], 34.62), ([1, 2, 3], 36.74)]
)
def test_minimisers_of_the_limit(queue, powers, theta):
    found = minimize_scalar(lambda x: isac_limit(queue[0].problem.exact, x, powers), bounds=(10, 70))
    assert found.x == pytest.approx(theta, abs=0.01)


def test_simulator_agrees_with_the_solver(queue):
    episodes = queue[1].play(np.array([36.33478]), range(40_000))
    for sample, truth in ((episodes.returns(), -3561.365), (episodes.lengths, 114.5)):
        assert abs(sample.mean() - truth) < 4 * sample.std() / np.sqrt(len(sample))
    fast = 1 / (1 + np.exp(-0.1 * (episodes.observations[:, 0] - 36.33478)))
    np.testing.assert_allclose(np.exp(episodes.log_probs), np.where(episodes.actions[:, 0], fast, 1 - fast))


@pytest.mark.parametrize(("spec", "powers"), [("powers:3", [1, 2, 3]), ("powers:1", [1])])
def test_isac_approaches_its_limit_from_other_policies(queue, spec, powers):
    experiment, player = queue
    policy = experiment.task.policy
    window = filled_window(player, policy, np.linspace(2, 98, 33)[:, None], 1500)
    features = make_features(spec, Context(policy.observation_space, None, np.zeros(1), np.ones(1)))
    systems = window_systems(window, Lstd(features, 1.0, 1.0))
    starts = window_starts(window, features, experiment.task.stated_starts)
    for theta in (10, 30, 50, 70, 90):
        estimate = isac(window.weigh(np.array([float(theta)])).log_weights, systems, starts)
        assert estimate.stderr < 40
        assert (
            abs(-estimate.value - isac_limit(experiment.problem.exact, theta, powers)) < 4 * estimate.stderr
        )
