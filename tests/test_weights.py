"""Mixture weights, and the window that keeps them up to date."""

import itertools

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from isac_dist.core.arrays import Sliding
from isac_dist.core.spaces import Space
from isac_dist.offpolicy.estimators import importance
from isac_dist.offpolicy.weights import effective_sample_size, log_mixture
from isac_dist.offpolicy.window import Window, likelihood, mixture
from isac_dist.policies.catalogue import make_policy
from tests.small_mdps import SmallMdp
from tests.support import assert_same_episodes, filled_window, setting

SETTINGS = [
    ("queue", "threshold"),
    ("FrozenLake-v1", "tabular"),
    ("Taxi-v4", "tabular"),
    ("CartPole-v1", "softmax:2"),
]


@given(st.integers(0, 2**32), st.integers(1, 6), st.sampled_from([1, 100, 1e5]))
def test_mixture_agrees_with_scipy(seed, policies, scale):
    rng = np.random.default_rng(seed)
    log_probs, counts = -scale * rng.exponential(size=(policies, 9)), rng.integers(1, 50, policies)
    expected = logsumexp(log_probs, axis=0, b=counts[:, None] / counts.sum())
    np.testing.assert_allclose(
        log_mixture(list(log_probs), counts.tolist()), expected, rtol=1e-12, atol=1e-14
    )


def test_mixture_estimate_is_unbiased_by_enumeration():
    sequences = np.array(list(itertools.product([0, 1], repeat=4)))
    returns = sequences @ np.array([1.0, -2, 3, 5]) + sequences.prod(axis=1)
    target, *behaviours = (np.log(np.where(sequences, p, 1 - p)).sum(axis=1) for p in (0.7, 0.2, 0.5))
    terms = np.exp(target - log_mixture(behaviours, [1, 3])) * returns
    expectation = 0.25 * np.exp(behaviours[0]) @ terms + 0.75 * np.exp(behaviours[1]) @ terms
    assert expectation == pytest.approx(0.7 * 7 + 0.7**4)


@pytest.mark.parametrize("estimator", [importance.ordinary, importance.weighted])
@pytest.mark.parametrize("log_weights", [[-2 + 800, 0, 0.1], [-np.inf, -np.inf, 0.0], [-np.inf] * 3])
def test_extreme_weights_give_no_nan_and_a_low_sample_size(estimator, log_weights):
    estimate = estimator(np.array(log_weights), np.array([1.0, 2.0, 3.0]))
    assert np.isfinite([estimate.value, estimate.stderr, *estimate.sensitivity]).all()
    assert estimate.ess <= 1


def test_effective_sample_size():
    assert effective_sample_size(np.array([1e-200, 1e-200, 2e-200])) == pytest.approx(16 / 6)


@pytest.mark.parametrize(("problem", "policy"), SETTINGS)
def test_every_weight_is_one_when_the_target_is_the_behaviour(problem, policy):
    experiment, player = setting(problem, policy=policy)
    parameters = np.random.default_rng(0).normal(size=experiment.task.policy.size)
    window = filled_window(player, experiment.task.policy, [parameters] * 3, 7)
    assert (window.weigh(parameters).log_weights == 0).all()
    recomputed = experiment.task.policy.log_probs(parameters, window.episodes.decisions)
    np.testing.assert_array_equal(recomputed, window.episodes.log_probs)


@pytest.mark.parametrize(("problem", "policy"), SETTINGS)
def test_sliding_weights_equal_rebuilt_ones_and_a_plain_recomputation(problem, policy):
    experiment, player = setting(problem, policy=policy)
    family, rng = experiment.task.policy, np.random.default_rng(1)
    sliding, behaviours, stop = Window(family, 25), {}, 0
    for number, size in enumerate([4, 11, 1, 9, 30, 2, 7, 13]):
        behaviours[number] = target = rng.normal(size=family.size) * 0.3
        sliding.extend(player.play(target, range(stop, stop := stop + size), number), {number: target})
        if number == 3:
            continue  # A cache that was not asked for a while must catch up.
        rebuilt = Window(family, 25)
        rebuilt.extend(sliding.episodes, behaviours)
        episodes = sliding.episodes
        assert episodes.numbers.tolist() == list(range(max(stop - 25, 0), stop))
        assert_same_episodes(episodes, rebuilt.episodes)
        log_weights = sliding.weigh(target).log_weights
        np.testing.assert_array_equal(log_weights, rebuilt.weigh(target).log_weights)

        def log_p(parameters, episodes=episodes):
            steps = family.log_probs(parameters, episodes.decisions)
            return np.array([part.sum() for part in np.split(steps, episodes.offsets[1:-1])])

        mixture = logsumexp([log_p(behaviours[j]) for j in episodes.policies], axis=0) - np.log(len(episodes))
        np.testing.assert_allclose(log_weights, log_p(target) - mixture, atol=1e-9)


@pytest.mark.parametrize("by_counts", [True, False])
@given(st.integers(0, 2**32), st.sampled_from([0.3, 5, 400]), st.sampled_from([20, 2**20]))
def test_any_history_of_a_window_gives_the_same_weights(by_counts, seed, scale, room):
    """Policies come, go and return, and at the larger scales they could hardly have played their episodes."""
    rng, space = np.random.default_rng(seed), Space.of(Discrete(2)).description
    family = make_policy("tabular", {"observation_space": space, "action_space": space})
    if not by_counts:
        family.pairs = None
    behaviours, target = dict(enumerate(rng.normal(size=(20, 4)) * scale)), rng.normal(size=4)
    sliding = Window(family, 16)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(likelihood, "_CACHED_NUMBERS", 3 * room)
        patch.setattr(mixture, "_NUMBERS_AT_ONCE", room)
        patch.setattr(mixture, "_FEWEST_VERSIONS", 9)
        for size in rng.choice([1, 1, 2, 5, 20], 8):
            paths = [rng.integers(0, 2, (length, 2)) for length in rng.integers(1, 12, size)]
            sliding.extend(SmallMdp(0).episodes(paths, rng.integers(0, 20, size)), behaviours)
            sliding.weigh(behaviours[max(sliding.counts)])
        log_weights = sliding.weigh(target).log_weights
    episodes, rebuilt = sliding.episodes, Window(family, 16)
    rebuilt.extend(episodes, behaviours)
    np.testing.assert_array_equal(log_weights, rebuilt.weigh(target).log_weights)
    own, *others = (
        np.add.reduceat(family.log_probs(parameters, episodes.decisions), episodes.offsets[:-1])
        for parameters in (target, *map(behaviours.get, episodes.policies))
    )
    expected = own - logsumexp(others, axis=0) + np.log(len(episodes))
    np.testing.assert_allclose(log_weights, expected, rtol=1e-13, atol=1e-12)


@pytest.mark.parametrize(
    ("problem", "policy"),
    [("queue", "threshold"), ("CartPole-v1", "softmax:2"), ("Pendulum-v1", "gaussian")],
)
def test_an_update_calls_only_the_policies_that_came_and_went(problem, policy, monkeypatch):
    experiment, player = setting(problem, policy=policy)
    family, calls = experiment.task.policy, []
    behaviours = family.initial(0) + np.random.default_rng(0).normal(size=(31, family.size)) * 0.05
    window = filled_window(player, family, behaviours[:30], 1)
    window.weigh(behaviours[0])
    window.extend(player.play(behaviours[30], range(30, 31), 30), {30: behaviours[30]})
    log_probs = family.log_probs
    monkeypatch.setattr(family, "log_probs", lambda *given: calls.append(given) or log_probs(*given))
    log_weights = window.weigh(behaviours[0]).log_weights
    assert len(calls) <= 2
    monkeypatch.setattr(likelihood, "_WIDE", 100)
    rebuilt = Window(family, 30)
    rebuilt.extend(window.episodes, window.parameters)
    np.testing.assert_array_equal(log_weights, rebuilt.weigh(behaviours[0]).log_weights)


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20))))
def test_sliding_rows_behave_as_a_list(moves):
    rows, expected, counter = Sliding(np.zeros(0, int)), [], itertools.count()
    for added, dropped in moves:
        new = list(itertools.islice(counter, added))
        rows.append(np.array(new, int))
        rows.drop(dropped)
        expected = (expected + new)[dropped:]
        assert rows.rows.tolist() == expected
