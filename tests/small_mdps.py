"""Problems small enough to list every episode of, and the classic examples of the TD literature."""

import numpy as np
from gymnasium.spaces import Discrete

import isac_dist as isac
from isac_dist.core.episodes import Episodes


class SmallMdp:
    """Two states, two actions, random transitions and rewards, and at most `horizon` steps."""

    def __init__(self, seed, horizon=4):
        rng = np.random.default_rng(seed)
        self.horizon = horizon
        self.moves = rng.dirichlet([3, 3, 1], (2, 2))  # The third outcome ends the episode.
        self.rewards, self.features = rng.normal(size=(2, 2)), rng.normal(size=(2, 2, 3))
        self.target, self.behaviour, self.other = rng.dirichlet([3, 3], (3, 2))

    def paths(self, start, steps=None):
        """Each list of (state, action) from the pair `start`, with the probability of its transitions."""
        steps = steps or self.horizon
        yield [start], self.moves[start][2] if steps > 1 else 1.0
        for pair in np.ndindex(2, 2) if steps > 1 else ():
            for rest, chance in self.paths(pair, steps - 1):
                yield [start, *rest], self.moves[start][pair[0]] * chance

    def episodes(self, paths, policies=None):
        states, actions = np.concatenate(paths).T
        count = len(paths)
        return Episodes(
            numbers=np.arange(count),
            policies=np.zeros(count, int) if policies is None else np.array(policies),
            lengths=np.array([len(path) for path in paths]),
            terminated=np.ones(count, bool),
            truncated=np.zeros(count, bool),
            last_observations=np.zeros((count, 1), int),
            observations=states[:, None].copy(),
            actions=actions[:, None].copy(),
            rewards=self.rewards[states, actions],
            log_probs=np.log(self.behaviour[states, actions]),
            masks=np.empty((len(states), 0), bool),
        )


def boyan_chain():
    def step(state, action, rng):
        if state == 1:
            return 0, -2.0, True
        state -= 1 + int(rng.random() < 0.5)
        return state, -3.0, state == 0

    return isac.Simulator(lambda rng: 12, step, Discrete(13), Discrete(1))


def boyan_features(state):
    return np.maximum(1 - np.abs(state - np.array([12, 8, 4, 0])) / 4, 0)


def baird():
    """Action 0 leads to one of six upper states, action 1 to the lower one. 1% of steps end it."""

    def step(state, action, rng):
        return 6 if action else int(6 * rng.random()), 0.0, rng.random() < 0.01

    return isac.Simulator(lambda rng: int(7 * rng.random()), step, Discrete(7), Discrete(2))


def baird_features(state, action):
    """The target's action has Baird's features. The other's value is fixed at the true one, zero."""
    if action == 0:
        return np.zeros(8)
    return 2 * np.eye(8)[state] + np.eye(8)[7] if state < 6 else np.eye(8)[6] + 2 * np.eye(8)[7]
