"""The theorems of Precup, Sutton and Dasgupta, by listing every episode of a small problem."""

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from isac_dist.core.spaces import Space
from isac_dist.offpolicy.counting import Chain
from isac_dist.offpolicy.estimators import td, td_batch
from isac_dist.offpolicy.lstd import Transitions, least_norm
from isac_dist.offpolicy.window import Window
from isac_dist.policies.catalogue import make_policy
from tests.small_mdps import SmallMdp

PAIRS = list(np.ndindex(2, 2))
seeds, fractions = st.integers(0, 10**6), st.floats(0, 1)
WEIGHTS = np.array([0.3, -1.0, 0.5])


def arrays(mdp, path):
    where = tuple(np.transpose(path))
    return mdp.features[where], mdp.rewards[where], mdp.target[where] / mdp.behaviour[where]


def chance(policy, path):
    """Of the actions after the first, which is given."""
    return np.prod([policy[pair] for pair in path[1:]])


def prepared(features, rewards, ratios, restarts=None, **ends):
    offsets = np.array([0, len(rewards)])
    restarts = np.eye(len(rewards))[0] if restarts is None else restarts
    steps = Transitions(sparse.csr_array(features), rewards, offsets)
    return steps, td.corrections(ratios, restarts, offsets, **ends)


def increment(steps, corrected, gamma, lambda_):
    return td.sweep(WEIGHTS, steps, corrected, gamma, lambda_, np.ones(1), np.zeros(1, int)) - WEIGHTS


def forward_view(features, rewards, ratios, gamma, lambda_, restarts=None):
    """Eq. 3, term by term."""
    length, total = len(rewards), 0
    restarts = np.eye(length)[0] if restarts is None else restarts
    values, ratios = np.append(features @ WEIGHTS, 0), np.append(ratios, 1)
    for t in range(length):
        target = 0
        for n in range(1, length - t + 1):
            n_step = sum(gamma**k * rewards[t + k] * ratios[t + 1 : t + k + 1].prod() for k in range(n))
            n_step += gamma**n * ratios[t + 1 : t + n + 1].prod() * values[t + n]
            target += lambda_ ** (n - 1) * (1 - lambda_ if t + n < length else 1) * n_step
        emphasis = sum(restarts[k] * ratios[k + 1 : t + 1].prod() for k in range(t + 1))
        total += (target - values[t]) * features[t] * emphasis
    return total


def figure_1(features, rewards, ratios, gamma, lambda_, restarts):
    features, ratios, restarts = (
        np.vstack([features, 0 * WEIGHTS]),
        np.append(ratios, 1),
        np.append(restarts, 0),
    )
    c, total = restarts[0], 0
    trace = c * features[0]
    for t, reward in enumerate(rewards):
        total += (reward + gamma * ratios[t + 1] * WEIGHTS @ features[t + 1] - WEIGHTS @ features[t]) * trace
        c = ratios[t + 1] * c + restarts[t + 1]
        trace = gamma * lambda_ * ratios[t + 1] * trace + c * features[t + 1]
    return total


def on_policy(mdp, start, gamma, lambda_, steps=None):
    """The expected increment of conventional TD(λ) under the target."""
    return sum(
        p
        * chance(mdp.target, path)
        * forward_view(*arrays(mdp, path)[:2], np.ones(len(path)), gamma, lambda_)
        for path, p in mdp.paths(start, steps)
    )


def under_behaviour(mdp, start, function):
    return sum(p * chance(mdp.behaviour, path) * function(path) for path, p in mdp.paths(start))


@given(seeds, fractions, fractions, st.integers(1, 12))
def test_theorem_4_forward_view_equals_backward_view(seed, gamma, lambda_, length):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(length, 3)), rng.normal(size=length), rng.choice([0, 0.25, 1, 4], length)
    restarts = rng.choice([0, 0.5, 1], length)
    ours = increment(*prepared(*data, restarts), gamma, lambda_)
    np.testing.assert_allclose(ours, forward_view(*data, gamma, lambda_, restarts), rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(ours, figure_1(*data, gamma, lambda_, restarts), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(("gamma", "lambda_"), [(1, 0), (0.9, 0.6), (1, 1)])
@pytest.mark.parametrize("start", [(0, 1), (1, 0)])
def test_theorem_1_the_expected_update_is_the_on_policy_one(start, gamma, lambda_):
    mdp = SmallMdp(1)

    def expected(variant):
        def update(path):
            steps, corrected = prepared(*arrays(mdp, path))
            return increment(steps, variant(corrected, steps.offsets), gamma, lambda_)

        return under_behaviour(mdp, start, update)

    truth = on_policy(mdp, start, gamma, lambda_)
    np.testing.assert_allclose(expected(lambda corrected, _: corrected), truth)
    np.testing.assert_allclose(expected(td.Corrections.naive), truth)
    assert np.abs(expected(td.Corrections.uncorrected) - truth).max() > 0.01
    system = under_behaviour(
        mdp, start, lambda path: td_batch.weighted_system(*prepared(*arrays(mdp, path)), gamma, lambda_)
    )
    np.testing.assert_allclose(system @ np.append(WEIGHTS, 1), truth)


def test_theorem_3_restarts_are_another_start_distribution():
    mdp, start = SmallMdp(2), (0, 0)

    def restart(path):
        return np.array([0.5 + state + 0.1 * t for t, (state, _) in enumerate(path)])

    ours = under_behaviour(
        mdp, start, lambda path: increment(*prepared(*arrays(mdp, path), restart(path)), 0.9, 0.7)
    )
    starts = np.zeros((mdp.horizon, 2, 2))  # d_g. With a horizon, the time is part of the state.
    for path, p in mdp.paths(start):
        for t, (pair, g) in enumerate(zip(path, restart(path), strict=True)):
            starts[t][pair] += p * chance(mdp.behaviour, path) * g
    truth = sum(
        d * on_policy(mdp, (s, a), 0.9, 0.7, mdp.horizon - t) for (t, s, a), d in np.ndenumerate(starts)
    )
    np.testing.assert_allclose(ours, truth)


def test_an_artificial_end_by_length_is_a_shorter_problem():
    mdp = SmallMdp(3)
    ours = under_behaviour(
        mdp, (1, 1), lambda path: increment(*prepared(*arrays(mdp, path), longest=2), 1, 0.5)
    )
    np.testing.assert_allclose(ours, on_policy(mdp, (1, 1), 1, 0.5, steps=2))


def test_an_artificial_end_by_size_bounds_the_correction():
    corrected = prepared(np.ones((5, 3)), np.ones(5), np.array([9, 2, 2, 2, 0.1]), largest=4)[1]
    assert corrected.emphasis.tolist() == [1, 2, 4, 0, 0] and corrected.next_ratios.tolist() == [
        2,
        2,
        0,
        0,
        0,
    ]


def test_the_mixture_of_two_behaviours_is_unbiased_over_the_window():
    mdp, start = SmallMdp(4), (0, 1)
    spaces = dict.fromkeys(("observation_space", "action_space"), Space.of(Discrete(2)).description)
    paths, chances = zip(*mdp.paths(start), strict=True)
    shares = {0: (0.25, mdp.behaviour), 1: (0.75, mdp.other)}
    window = Window(make_policy("tabular", spaces), 10**4)
    listed = mdp.episodes(paths * 4, np.repeat([0, 1, 1, 1], len(paths)))
    window.extend(listed, {j: np.log(policy).ravel() for j, (_, policy) in shares.items()})
    mixtures = np.split(np.exp(window.mixture_log_probs()), listed.offsets[1:-1])
    ours = averaged = 0
    for path, p, mixture in zip(paths, chances, mixtures, strict=False):
        where = tuple(np.transpose(path))
        weight = p * sum(share * policy[where].prod() for share, policy in shares.values())
        weight /= sum(share * policy[start] for share, policy in shares.values())
        mean = sum(share * policy[where] for share, policy in shares.values())
        ours += weight * increment(*prepared(*arrays(mdp, path)[:2], mdp.target[where] / mixture), 1, 0.8)
        averaged += weight * increment(*prepared(*arrays(mdp, path)[:2], mdp.target[where] / mean), 1, 0.8)
    np.testing.assert_allclose(ours, on_policy(mdp, start, 1, 0.8))
    assert np.abs(averaged - ours).max() > 1e-3


@given(seeds, st.floats(0.1, 1), st.floats(0, 0.99))
def test_theorem_2_bounds_the_limits_error(seed, gamma, lambda_):
    mdp, identity = SmallMdp(seed), np.eye(4)
    moves = (mdp.moves[:, :, :2, None] * mdp.target).reshape(4, 4)
    features, rewards, starts = mdp.features.reshape(4, 3), mdp.rewards.ravel(), np.full(4, 0.25)
    chain = Chain(sparse.csr_array(moves), rewards, starts)
    limit = least_norm(td_batch.chain_system(chain, features, gamma, lambda_))
    root = np.sqrt(np.linalg.solve(identity - moves.T, starts))
    true = np.linalg.solve(identity - gamma * moves, rewards)
    best = np.linalg.lstsq(root[:, None] * features, root * true)[0]
    operator = (1 - lambda_) * gamma * moves @ np.linalg.inv(identity - gamma * lambda_ * moves)
    beta = np.linalg.norm(root[:, None] * operator / root, 2)
    error, least = (np.linalg.norm(root * (features @ weights - true)) for weights in (limit, best))
    assert beta < 1 and least - 1e-9 <= error <= least / (1 - beta) + 1e-9


def test_tabular_estimators_by_enumeration():
    mdp = SmallMdp(5, horizon=3)

    def sums(path):
        """One feature, for the first visit only."""
        steps, corrected = prepared(np.eye(len(path), 1), *arrays(mdp, path)[1:])
        return td_batch.tabular_sums(steps, corrected, 0.9)[:, 0]

    value = sum(
        p * chance(mdp.target, path) * arrays(mdp, path)[1] @ 0.9 ** np.arange(len(path))
        for path, p in mdp.paths((0, 0))
    )
    np.testing.assert_allclose(under_behaviour(mdp, (0, 0), sums), [value, 1, 1])


def test_the_halving_schedule():
    steps = np.array([0, 99, 100, 299, 300, 699, 700])
    assert td.halving_schedule(8, 100, steps).tolist() == [8, 8, 4, 4, 2, 2, 1]
