"""LSTD against its definition, and gradients against finite differences of the estimates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from isac_dist.core.arrays import typical
from isac_dist.features import Context, Features, make_features
from isac_dist.offpolicy.estimators import importance
from isac_dist.offpolicy.estimators import isac as isac_module
from isac_dist.offpolicy.estimators.isac import isac, window_starts, window_systems
from isac_dist.offpolicy.lstd import Lstd
from tests.support import filled_window, finite_differences, setting

CASES = {
    "queue": ("threshold", "powers:3", 10),
    "CartPole-v1": ("softmax", "polynomial:2+time", 0.5),
    "CliffWalking-v1": ("softmax:2", "one-hot", 0.1),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    policy, spec, spread = CASES[request.param]
    arguments = {"max_episode_steps": 30} if request.param == "CliffWalking-v1" else {}
    experiment, player = setting(request.param, policy=policy, arg=arguments)
    task = experiment.task
    *behaviours, target = np.random.default_rng(0).normal(size=(5, task.policy.size)) * spread
    window = filled_window(player, task.policy, behaviours, 30)
    context = Context(task.policy.observation_space, task.time_limit, *typical(window.episodes.observations))
    return window, make_features(spec, context), (target + behaviours[0]) / 2


def estimate(window, features, target, lambda_=1.0, gamma=1.0):
    systems = window_systems(window, Lstd(features, gamma, lambda_))
    return isac(window.weigh(target).log_weights, systems, window_starts(window, features))


@given(lambda_=st.floats(0, 1), gamma=st.floats(0, 1))
def test_systems_are_those_of_equation_3(case, lambda_, gamma):
    window, features, _ = case
    episodes = window.episodes.part(0, 3)
    for i, system in enumerate(Lstd(features, gamma, lambda_).each(episodes)):
        one = episodes.part(i, i + 1)
        phi = sparse.csr_array(features.function(one.observations, one.times)).toarray()
        phi = np.vstack([phi, np.zeros(features.size)])
        expected, eligibility = 0, 0
        for m, reward in enumerate(one.rewards):
            eligibility = gamma * lambda_ * eligibility + phi[m]
            expected += np.outer(eligibility, np.append(gamma * phi[m + 1] - phi[m], reward))
        np.testing.assert_allclose(system, expected, atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("estimator", [importance.ordinary, importance.weighted])
def test_importance_sampling_gradients(case, estimator):
    window, _, target = case
    returns, weighted = window.episodes.returns(), window.weigh(target)
    gradient = weighted.scores.pull(estimator(weighted.log_weights, returns).sensitivity)
    expected = finite_differences(lambda p: estimator(window.weigh(p).log_weights, returns).value, target)
    np.testing.assert_allclose(gradient, expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize(("lambda_", "gamma"), [(0, 1), (0.6, 0.95), (1, 1)])
def test_isac_gradient(case, lambda_, gamma):
    window, features, target = case
    gradient = window.weigh(target).scores.pull(
        estimate(window, features, target, lambda_, gamma).sensitivity
    )
    expected = finite_differences(lambda p: estimate(window, features, p, lambda_, gamma).value, target, 1e-4)
    np.testing.assert_allclose(gradient, expected, atol=1e-4 * np.abs(expected).max())


def test_scores_push_as_they_pull(case):
    window, _, target = case
    scores, rng = window.weigh(target).scores, np.random.default_rng(2)
    weights, direction = rng.normal(size=len(window)), rng.normal(size=len(target))
    assert scores.pull(weights) @ direction == pytest.approx(weights @ scores.push(direction))


def test_repeated_unused_and_badly_scaled_features_change_nothing(case):
    window, features, target = case
    scales = np.logspace(-9, 9, features.size)

    def spoiled(observations, times):
        matrix = sparse.csr_array(features.function(observations, times)).toarray()
        return np.hstack([matrix * scales, 3 * matrix[:, :1], 0 * matrix[:, :1]])

    plain = estimate(window, features, target, 0.8)
    other = estimate(window, Features(features.size + 2, spoiled), target, 0.8)
    assert other.value == pytest.approx(plain.value, rel=1e-6)
    np.testing.assert_allclose(
        other.sensitivity, plain.sensitivity, atol=1e-6 * np.abs(plain.sensitivity).max()
    )


def test_a_large_critic_streams_to_the_same_answer(case, monkeypatch):
    window, features, target = case
    cached = estimate(window, features, target, 0.5)
    monkeypatch.setattr(isac_module, "_CACHED_NUMBERS", 0)
    streamed = estimate(window, features, target, 0.5)
    assert streamed.value == pytest.approx(cached.value, rel=1e-7)
    np.testing.assert_allclose(
        streamed.sensitivity, cached.sensitivity, atol=1e-6 * np.abs(cached.sensitivity).max()
    )
