"""An episode depends on the seed and its number alone, compiled or not."""

import dataclasses
import re
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from scipy import stats

import isac_dist as isac
from isac_dist.core.episodes import Episodes
from isac_dist.core.errors import EpisodeError
from isac_dist.core.streams import Streams, normal, uniform
from isac_dist.rollout.player import Player
from tests.support import assert_same_episodes, setting


@pytest.mark.parametrize("problem", ["queue", "CartPole-v1", "FrozenLake-v1"])
def test_episodes_do_not_depend_on_their_neighbours(problem):
    (experiment, player), (_, other), (_, reseeded) = (setting(problem, seed=seed) for seed in (3, 3, 4))
    parameters = np.linspace(0, 1, experiment.task.policy.size)
    backwards = [other.play(parameters, range(number, number + 1)) for number in reversed(range(30))]
    together = player.play(parameters, range(30))
    assert_same_episodes(together, Episodes.join(backwards[::-1]))
    assert reseeded.play(parameters, range(30)).lengths.tolist() != together.lengths.tolist()


@pytest.mark.parametrize(
    ("problem", "arguments"), [("queue", {}), ("gridworld", {"slip": 0.2}), ("inventory", {}), ("lqr", {})]
)
def test_the_built_in_problems_give_the_same_episodes_in_python(problem, arguments):
    experiment, compiled = setting(problem, arg=arguments)
    simulator, calls = experiment.problem.functions, []

    def step(state, action, rng):
        calls.append(object())
        return simulator.step(state, action, rng)

    _, python = setting(dataclasses.replace(simulator, step=step, compiled=False))
    parameters, numbers = np.array(experiment.task.options.initial) + 0.1, range(10**17, 10**17 + 20)
    episodes, expected = python.play(parameters, numbers), compiled.play(parameters, numbers)
    assert len(calls) == episodes.steps
    np.testing.assert_allclose(episodes.rewards, expected.rewards, rtol=1e-14)  # x ** 2 may round otherwise.
    assert_same_episodes(dataclasses.replace(episodes, rewards=expected.rewards), expected)


def test_the_state_view_is_the_generators_state():
    streams = Streams(5)
    streams.rng.integers(9, dtype=np.uint32)  # Leaves a spare half word behind.
    streams.begin(7)
    state = streams.rng.bit_generator.state
    assert state["state"]["state"].tolist() == streams.state[:4].tolist() and not state["has_uint32"]


def test_first_draws_of_successive_episodes_are_independent():
    streams, draws = Streams(0), []
    for episode in range(5000):
        streams.begin(episode)
        draws.append([streams.rng.random(), uniform(streams.policy), stats.norm.cdf(normal(streams.policy))])
    draws = np.array(draws)
    assert all(stats.kstest(column, "uniform").pvalue > 0.001 for column in draws.T)
    assert np.abs(np.corrcoef(np.hstack([draws[1:], draws[:-1]]).T) - np.eye(6)).max() < 0.05
    assert len({streams.reset_seed(episode) for episode in range(200_000)}) == 200_000


def test_masked_actions_are_never_taken():
    experiment, player = setting("Taxi-v4")
    episodes = player.play(np.zeros(experiment.task.policy.size), range(3))
    assert episodes.masks[np.arange(episodes.steps), episodes.actions[:, 0]].all()
    np.testing.assert_allclose(episodes.log_probs, -np.log(episodes.masks.sum(axis=1)))


class Faulty(gymnasium.Env):
    """Counts its steps, and goes wrong at step `at` of the third episode that it plays."""

    observation_space = Discrete(10)
    action_space = Discrete(3)

    def __init__(self, fault, at):
        self.fault, self.at, self.resets = fault, at, 0

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        self.t = 0
        return self._outcome(self.at == -1)[::4]

    def step(self, action):
        self.t += 1
        return self._outcome(self.t - 1 == self.at)

    def _outcome(self, due):
        observation, reward = self.fault() if due and self.resets == 3 else (self.t, 1.0)
        return observation, reward, False, self.t == 5, {"action_mask": [1, 0, 1]}


def time_out():
    raise EpisodeError(0, "too slow")


@pytest.mark.parametrize("at", [-1, 0, 2, 4])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (sys.exit, "SystemExit"),
        (time_out, "^too slow$"),
        (lambda: (77, 1.0), "observation"),
        (lambda: (77, np.nan), "reward|step 0"),
    ],
)
def test_a_failure_holds_what_was_played(fault, cause, at):
    _, player = setting(Faulty(fault, at))
    first, parts = 10**17, []
    with pytest.raises(EpisodeError) as caught:
        parts.extend(player.stints(np.zeros(30), range(first, first + 9), policy=4))
    error, played = caught.value, caught.value.played
    assert Episodes.join(parts).numbers.tolist() == [first, first + 1]
    assert error.episode == first + 2 and re.search(cause, error.cause)
    again = player.play(np.zeros(30), range(first + 2, first + 4))
    assert again.returns().tolist() == [5, 5]
    if at == -1:
        assert played is None
        return
    assert (played.numbers.tolist(), played.policies.tolist()) == ([first + 2], [4])
    assert played.rewards.tolist() == [1] * at + [0] and played.lengths.tolist() == [at + 1]
    assert played.offsets.tolist() == [0, at + 1] and played.last_observations.tolist() == [[at]]
    assert played.terminated.all() and not played.truncated.any()
    assert played.actions.tolist() == again.actions[: at + 1].tolist()
    assert played.masks.tolist() == [[True, False, True]] * (at + 1)
    np.testing.assert_allclose(played.log_probs, [np.log(0.5)] * (at + 1))


@pytest.mark.parametrize("compiled", [False, True])
def test_a_wrapper_sees_the_steps_that_python_plays_and_may_time_them_out(compiled):
    class Timed(gymnasium.Wrapper):
        steps = 0

        def step(self, action):
            self.steps += 1
            if self.steps == 4:
                raise EpisodeError(player.position[0], "too slow")
            return super().step(action)

    def step(state, action, rng):
        return 0, rng.random(), False

    experiment, _ = setting(
        isac.Simulator(lambda rng: 0, step, Discrete(1), Discrete(2), 3, compiled=compiled)
    )
    problem = dataclasses.replace(experiment.problem, env=Timed(experiment.problem.env))
    player, parts = Player(problem, experiment.task.policy, 0), []
    with pytest.raises(EpisodeError, match="too slow") as caught:
        parts.extend(player.stints(np.zeros(2), range(5)))
    assert Episodes.join(parts).numbers.tolist() == list(range(caught.value.episode))
