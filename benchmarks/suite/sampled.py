"""Problems with continuous states, judged on many episodes whose luck is the same for every policy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium.spaces import Box

import isac_dist as isac
from benchmarks.suite.judging import Instance


@dataclass
class Sampled(Instance):
    """States are observed whole. Each function works on many episodes at once, a row for each."""

    reset: Callable
    """(count, rng) → states."""
    move: Callable
    """(states, actions, rng) → states, rewards, and whether each episode has ended."""
    best: Callable
    """states → the optimal actions."""
    action_space: Box
    steps: int
    episodes: int = 1000

    def simulator(self):
        def step(state, action, rng):
            states, rewards, ended = self.move(state[None], self._clipped(action[None]), rng)
            return states[0], rewards[0], np.any(ended)

        shape = self.reset(1, np.random.default_rng(0)).shape[1:]
        seen = Box(-np.inf, np.inf, shape, float)
        return isac.Simulator(
            lambda rng: self.reset(1, rng)[0], step, seen, self.action_space, self.steps
        ).env()

    def value(self, actor):
        rng = np.random.default_rng(1)
        return self.value_of(lambda states: actor.draws(states, rng))

    def value_of(self, rule):
        luck = np.random.default_rng(0)
        states = self.reset(self.episodes, luck)
        going = np.ones(self.episodes, bool)
        total = 0.0
        for _ in range(self.steps):
            states, rewards, ended = self.move(states, self._clipped(rule(states)), luck)
            total += rewards[going].sum()
            going &= np.logical_not(ended)
            if not going.any():
                break
        return float(total / self.episodes)

    @cached_property
    def optimum(self):
        return self.value_of(self.best)

    @cached_property
    def at_random(self):
        rng = np.random.default_rng(1)
        space = self.action_space
        return self.value_of(lambda states: rng.uniform(space.low, space.high, (len(states), *space.shape)))

    def _clipped(self, actions):
        return np.clip(actions, self.action_space.low, self.action_space.high)


def box(low, high):
    return Box(np.array(low, float), np.array(high, float), dtype=float)
