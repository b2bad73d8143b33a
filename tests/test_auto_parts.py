"""The default learner's mechanisms: each gets a known answer, and misses it when it is switched off."""

import dataclasses
import itertools

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

import isac_dist as isac
from benchmarks.steps import product
from benchmarks.steps.mechanisms import WITHOUT
from benchmarks.suite import mazes
from benchmarks.suite.judging import HandedOver
from isac_dist.core.arrays import row_keys
from isac_dist.experiment import Experiment
from isac_dist.learners.auto.critics.base import Backup, Foresight
from isac_dist.learners.auto.critics.choice import choose_critic
from isac_dist.learners.auto.critics.endings import with_time_limits
from isac_dist.learners.auto.critics.kernels import Smoother, similarity
from isac_dist.learners.auto.critics.markov import hidden_share
from isac_dist.learners.auto.critics.polynomial import SparseQuadratic
from isac_dist.learners.auto.improver import Improver
from isac_dist.learners.auto.returns import RealReturns
from isac_dist.learners.auto.saturation import useful_bounds
from isac_dist.learners.auto.settings import DEFAULTS
from isac_dist.learners.auto.state import AutoState
from isac_dist.learners.auto.transitions import DistinctSteps
from isac_dist.offpolicy.window import Window
from isac_dist.rollout.player import Player

LINE = Box(-np.inf, np.inf, dtype=float)


def handed_over(problem, steps, settings, seed=0, **options):
    """The family, and its parameters after each update."""
    points = product.updates(problem, seed, settings, **options)
    found = [point.parameters for point in itertools.takewhile(lambda point: point.steps <= steps, points)]
    return Experiment.new({"problem": problem, **options}).task.policy, found


def first_chances(problem, steps, settings, **options):
    """Of action 1 in the first state, after each update."""
    policy, found = handed_over(problem, steps, settings, **options)
    return np.array([policy.table(parameters)[0, 1] for parameters in found])


def mean_return(problem, steps, settings, seed=0):
    policy, found = handed_over(problem, steps, settings, seed)
    player = Player(Experiment.new({"problem": problem}).problem, policy, 99)
    return player.play(found[-1], range(30)).returns().mean()


def random_episodes(problem, count, **options):
    experiment = Experiment.new({"problem": problem, **options})
    policy = experiment.task.policy
    return policy, Player(experiment.problem, policy, 0).play(policy.initial(0), range(count))


def critic_of(problem, episodes, settings, discount=1.0):
    policy, played = random_episodes(problem, episodes)
    spaces = policy.observation_space, policy.action_space
    rng = np.random.default_rng(0)
    steps = DistinctSteps.of(played)
    return choose_critic(steps, played.first_observations, *spaces, Foresight(discount, 500), settings, rng)


def random_policys_values(critic, actions=2):
    every = np.tile(np.arange(actions)[:, None], (len(critic.anchors.shares), 1, 1))
    outlook = critic.outlook(every)
    return outlook.values(np.full(outlook.rewards.shape, 1 / actions), outlook.rewards)


def never_hands_over_a_policy_that_hardly_arrives(settings):
    """Sutton and Barto's Example 13.1: its cells look alike, and the second one reverses the moves."""
    return (abs(first_chances(mazes.corridor(3).simulator(), 2000, settings) - 0.55) < 0.3).all()


def tempting():
    """Action 1 pays 1 at once, and costs 2 at the end; the observation shows none of that."""

    def step(state, action, rng):
        t, debt = state[0] + 1, state[1] + 2 * action
        return (t, debt), action - debt * (t == 12) + 0.5 * rng.standard_normal(), t == 12

    return isac.Simulator(lambda rng: (0, 0), step, Discrete(1), Discrete(2), observe=lambda state: 0)


def finds_a_best_policy_that_is_random(settings):
    """In a corridor of seven cells, neither an even choice nor a sure one is any good."""
    problem = mazes.corridor(7)
    policy, found = handed_over(problem.simulator(), 15_000, settings)
    return problem.regret(problem.value_of(policy.table(found[-1]).repeat(7, axis=0))) < 0.15


def test_it_keeps_trying_actions_whose_first_tries_were_unlucky():
    """Arm 1 pays 10 once in five pulls, and so at first often looks worse than arm 0's sure 1."""

    def step(state, arm, rng):
        return 0, 10.0 * (rng.random() < 0.2) if arm == 1 else 1.0 - arm / 10, True

    bandit = isac.Simulator(lambda rng: 0, step, Discrete(1), Discrete(4))
    assert all(first_chances(bandit, 1000, DEFAULTS, seed=seed)[-1] > 0.9 for seed in range(4))


def comes_back_from_where_the_policy_is_saturated(settings):
    """Beyond θ = 100 the queue's cost is flat."""
    return 25 < handed_over("queue", 40_000, settings, initial=400)[1][-1][0] < 50


def finds_a_reward_that_random_actions_never_would(settings):
    """The goal is 40 cells away in 60 steps: five deviations of a random walk."""

    def step(cell, right, rng):
        return max(cell + 2 * right - 1, 0), 1.0 * (cell >= 40), cell >= 40

    return (
        mean_return(isac.Simulator(lambda rng: 0, step, Discrete(42), Discrete(2), 60), 3000, settings) == 1
    )


def ignores_thirty_irrelevant_inputs(settings):
    def step(x, action, rng):
        return rng.uniform(-1, 1, 31), -((action[0] - 0.6 * x[0]) ** 2), False

    seen = Box(-1, 1, (31,), float)
    problem = isac.Simulator(lambda rng: rng.uniform(-1, 1, 31), step, seen, Box(-1, 1, dtype=float), 10)
    return mean_return(problem, 100, settings) > -0.1


def values_states_whose_numbers_mean_nothing(settings):
    following, rewards = (np.random.default_rng(seed).integers(300, size=(300, 2)) for seed in (0, 1))

    def step(state, action, rng):
        return following[state, action], 1.0 * rewards[state, action], False

    problem = isac.Simulator(lambda rng: rng.integers(300), step, Discrete(300), Discrete(2), 4)
    critic = critic_of(problem, 1400, settings, discount=0.5)
    exact = np.zeros((300, 2))
    for _ in range(60):
        exact = rewards + 0.5 * exact.mean(axis=1)[following]
    errors = random_policys_values(critic) - exact[critic.anchors.observations[:, 0]]
    return np.median(abs(errors)) < 1


def wandering(deviations):
    """x is halved, and shaken as much as the action says. It costs x², so V(x) = −8/7 x² + a constant."""

    def step(x, action, rng):
        return x / 2 + deviations[action] * rng.standard_normal(), -x * x, False

    return isac.Simulator(lambda rng: rng.standard_normal(), step, LINE, Discrete(2), 20)


def counts_the_cost_of_noise(settings):
    """Without the correction, which could make up for it."""
    critic = critic_of(wandering([1, 1]), 100, dataclasses.replace(settings, correcting=False), discount=0.5)
    x = critic.anchors.observations
    errors = random_policys_values(critic) + 8 / 7 * (x**2 + 1)
    return abs(critic.anchors.shares @ errors).max() < 0.2


def sees_what_the_models_mean_cannot(settings):
    critic = critic_of(wandering([0, 1]), 100, settings, discount=0.5)
    gap = critic.anchors.shares @ np.diff(random_policys_values(critic))[:, 0]
    return abs(gap + 0.5 * 8 / 7) < 0.15


def sees_that_most_of_a_range_makes_no_difference(settings):
    """A shelf holds 60, and orders may go up to 3,200."""

    def step(stock, order, rng):
        return max(min(stock + order[0], 60) - rng.uniform(0, 40), 0), -stock, False

    shop = isac.Simulator(lambda rng: 0.0, step, LINE, Box(0, 3200, dtype=float), 50)
    policy, played = random_episodes(shop, 10)
    return 60 <= useful_bounds(DistinctSteps.of(played), policy.action_space, settings)[0] <= 800


def compares_policies_net_of_their_starts(settings):
    """The start is worth thousands, and the better action 1."""

    def step(wealth, action, rng):
        return wealth, 1000 * wealth + action, True

    problem = isac.Simulator(lambda rng: rng.standard_normal(), step, LINE, Discrete(2))
    policy, played = random_episodes(problem, 200, policy="softmax")
    window = Window(policy, 200)
    window.extend(played, {0: np.zeros(4)})
    lead = RealReturns(window, np.zeros(4), 1.0, settings).lead(
        np.array([0, 0, 0, 50.0]), np.array([0, 50.0, 0, 0]), 0.0
    )
    return lead.amount == pytest.approx(1, abs=0.1)


def tames_an_unstable_system_though_some_trials_blow_up(settings):
    def step(x, push, rng):
        return 1.3 * x + push[0] + 0.1 * rng.standard_normal(), -x * x - push[0] ** 2, False

    def gain(seed):
        problem = isac.Simulator(lambda rng: rng.normal(), step, LINE, LINE, 40)
        policy, found = handed_over(problem, 600, settings, seed)
        left, right = policy.greedy(found[-1], np.array([[-0.5], [0.5]]), np.empty((2, 0), bool))[:, 0]
        return left - right

    return np.median([abs(gain(seed) - 0.88) for seed in range(3)]) < 0.1  # By Riccati's equation.


def finds_the_best_of_32_leaves_in_about_one_try_each(settings):
    def step(node, branch, rng):
        child = 2 * node + branch
        return child % 32, float(child * 13 % 32) * (child >= 32), child >= 32

    tree = isac.Simulator(lambda rng: 1, step, Discrete(32), Discrete(2))
    return all(mean_return(tree, 5 * 42, settings, seed) == 31 for seed in range(6))


def regret_from_all_ends(tastes, settings):
    """Of a network's first proposal, once random episodes have shown every dish."""
    problem = mazes.recipe(tastes)
    task = Experiment.new({"problem": problem.simulator()}).task
    policy, played = random_episodes(problem.simulator(), 600)
    start = AutoState.starting(policy.initial(0))
    _, found = Improver(task, settings)(
        start, played, played.rewards, np.full(600, 1 / 600), np.random.default_rng(0)
    )
    return problem.regret(
        problem.value(HandedOver(policy, policy.sharpened(found.greedy, settings.sharpness)))
    )


def steers_a_network_to_the_best_of_unrelated_ends(settings):
    return max(regret_from_all_ends(tastes, settings) for tastes in range(8)) < 0.05


def state_after(problem, updates, settings):
    experiment = Experiment.new({"problem": problem})
    policy = experiment.task.policy
    loop = product.TimedLoop(experiment.task, settings)
    list(itertools.islice(loop.run(Player(experiment.problem, policy, 0).play), updates))
    return policy, AutoState.of(loop.state)


def sees_that_a_model_without_noise_is_brittle(settings):
    return [critic_of(wandering(noise), 5, settings).is_brittle for noise in ([0, 0], [1, 1])] == [
        True,
        False,
    ]


def explores_every_action_however_sure_it_is(settings):
    bandit = isac.Simulator(
        lambda rng: 0, lambda state, arm, rng: (0, 1.0 * arm, True), Discrete(1), Discrete(2)
    )
    policy, state = state_after(bandit, 12, settings)
    return policy.table(state.explorer).min() > 0.05


def keeps_a_networks_weights_small_at_a_sharp_threshold(settings):
    sign = isac.Simulator(
        lambda rng: rng.normal(), lambda x, a, rng: (x, a * np.sign(x), True), LINE, Discrete(2)
    )
    policy, state = state_after(sign, 10, settings)
    return abs(state.greedy - policy.initial(0))[policy.fixed :].max() < 2


def leaves_no_noise_where_none_pays(settings):
    def step(state, arm, rng):
        return 0, 1.0 * arm, True

    bandit = isac.Simulator(lambda rng: 0, step, Discrete(1), Discrete(2))
    return first_chances(bandit, 30, settings)[-1] > 0.999


@pytest.mark.parametrize(
    ("mechanism", "succeeds"),
    [
        ("trials", never_hands_over_a_policy_that_hardly_arrives),
        ("climbing", finds_a_best_policy_that_is_random),
        ("barrier", comes_back_from_where_the_policy_is_saturated),
        ("curiosity", finds_a_reward_that_random_actions_never_would),
        ("certainty", finds_the_best_of_32_leaves_in_about_one_try_each),
        ("guidance", steers_a_network_to_the_best_of_unrelated_ends),
        ("trend", ignores_thirty_irrelevant_inputs),
        ("counting", values_states_whose_numbers_mean_nothing),
        ("shocks", counts_the_cost_of_noise),
        ("correction", sees_what_the_models_mean_cannot),
        ("saturation", sees_that_most_of_a_range_makes_no_difference),
        ("levelling", compares_policies_net_of_their_starts),
        ("runaway", tames_an_unstable_system_though_some_trials_blow_up),
        ("softening", sees_that_a_model_without_noise_is_brittle),
        ("straying", explores_every_action_however_sure_it_is),
        ("decay", keeps_a_networks_weights_small_at_a_sharp_threshold),
        ("sharpening", leaves_no_noise_where_none_pays),
    ],
)
def test_a_mechanism_is_needed(mechanism, succeeds):
    assert succeeds(DEFAULTS)
    assert not succeeds(WITHOUT[mechanism])


def test_a_run_ends_though_its_window_forgets_as_fast_as_it_learns():
    def step(context, arm, rng):
        return context, (arm == context % 4) + rng.standard_normal(), True

    bandit = isac.Simulator(lambda rng: int(50 * rng.random()), step, Discrete(50), Discrete(4))
    points = itertools.takewhile(
        lambda point: point.episodes < 15_000, product.updates(bandit, 0, window=400)
    )
    assert any((point.diagnostics.finished or "").startswith(("stuck", "cannot tell")) for point in points)


def test_a_models_ends_are_time_limits_unless_its_last_steps_stand_out():
    def blind(rng, decide, record):
        for _ in range(rng.integers(20, 40)):
            record(cost=decide(rng.random(), actions=2))

    def gambler(rng, decide, record):
        while abs(wealth := rng.normal()) < 2 or not decide(wealth, actions=2):
            record(cost=decide(wealth / 2, actions=2))

    for model, terminates in ((blind, False), (gambler, True)):
        played = random_episodes(model, 20)[1]
        assert (with_time_limits(played, DEFAULTS).terminated == terminates).all()


def test_a_misleading_critic_is_overruled_and_the_run_does_not_claim_to_have_converged():
    run = isac.optimize(tempting(), workers=0, fresh=0)
    assert run.policy.probabilities([0])[0, 1] < 0.05 and run.summary()["finished"].startswith("stuck")


@pytest.mark.parametrize("is_hidden", [False, True])
@pytest.mark.parametrize("read", [float, round])
def test_only_an_observation_that_hides_the_state_leaves_something_to_the_step_before(is_hidden, read):
    def weather(rng, decide, record):
        level = 0.0
        for _ in range(50):
            level = read(0.9 * level + rng.normal())
            seen = read(level + is_hidden * rng.normal(0, 2))
            record(cost=decide(float(seen), actions=2) * abs(level) + level)

    policy, played = random_episodes(weather, 100)
    spaces = policy.observation_space, policy.action_space
    share = hidden_share(played, *spaces, DEFAULTS, np.random.default_rng(0))
    assert share > 10 * DEFAULTS.hidden if is_hidden else share < DEFAULTS.hidden / 10


@pytest.mark.parametrize(("stickiness", "word"), [(0.0, "converged"), (0.9, "cannot tell")])
def test_a_run_with_hidden_state_does_not_claim_to_have_converged(stickiness, word):
    def step(mood, action, rng):
        return mood if rng.random() < stickiness else int(rng.integers(2)), 2.0 * action + mood, False

    blind = isac.Simulator(lambda rng: 0, step, Discrete(1), Discrete(2), observe=lambda _: 0, max_steps=20)
    verdicts = (point.diagnostics.finished for point in product.updates(blind, 0))
    assert next(filter(None, verdicts)).startswith(word)


def test_a_sum_of_steps_is_exact_and_ends_before_it_diverges():
    def total(rate):
        return Foresight(1.0, 1000).total(Backup(np.array([[rate]]), np.asarray, np.asarray), np.ones(1))[0]

    assert total(0.9) == pytest.approx(10, rel=1e-3) and 0 < total(1.01) < 50


@given(st.integers(0, 2**32))
def test_a_sparse_quadratic_is_recovered_from_fewer_rows_than_it_has_rivals(seed):
    rng = np.random.default_rng(seed)
    known, new = rng.normal(size=(2, 150, 20))

    def truth(x):
        return np.column_stack([3 + x[:, 0] * x[:, 7] - 2 * x[:, 4] ** 2, x[:, 9]])

    fitted = SparseQuadratic(known, truth(known), np.ones(150))
    np.testing.assert_allclose(fitted(new), truth(new), atol=1e-6)


def test_the_smoother_is_kernel_ridge_regression_with_the_best_left_out_error():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (30, 2))
    y = np.sin(x[:, 0]) + 0.2 * rng.normal(size=30)
    kernel = similarity(x, x)

    def left_out_error(ridge):
        inverse = np.linalg.inv(kernel + ridge * np.eye(30))
        return np.sum((inverse @ y / np.diag(inverse)) ** 2)

    ridge = min(np.geomspace(1e-4, 1e5, 19), key=left_out_error)
    fitted = Smoother(x, np.ones(30), np.ones(30), x, slice(None)).fit(y[:, None])[:, 0]
    np.testing.assert_allclose(
        kernel @ fitted, kernel @ np.linalg.solve(kernel + ridge * np.eye(30), y), atol=1e-3
    )


def test_a_sample_of_transitions_keeps_their_proportions():
    rng = np.random.default_rng(0)
    counts = np.where(np.arange(5000) < 20, 250.0, 1.0)
    sample = DistinctSteps(*[np.arange(5000)] * 6, counts, np.empty((5000, 0))).sample(1000, rng)
    assert len(sample.counts) == 1000
    assert sample.counts[sample.rewards < 20].sum() / sample.counts.sum() == pytest.approx(0.5, abs=0.03)


def test_rows_have_equal_keys_only_if_they_are_equal():
    rows = np.indices((40, 40, 40)).reshape(3, -1).T - 20.0
    assert len(np.unique(row_keys(rows))) == len(rows)
    assert row_keys(np.array([[0.0, 1.0]])) == row_keys(np.array([-0.0]), np.array([1]))
