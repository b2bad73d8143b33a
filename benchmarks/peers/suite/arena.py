"""What every peer gets: a problem in friendly units, and the same judge as the product."""

import math

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

_FREE_STEPS = 2000
_JUDGING_GROWTH = 1.15


class Finished(Exception):
    pass


class Arena(gymnasium.Wrapper):
    """Observations and rewards are standardised, and actions run from −1 to 1, as if scaled by hand.

    The random steps that give those scales are not counted. A forbidden action becomes the first allowed one.
    """

    def __init__(self, problem, budget):
        super().__init__(problem.simulator())
        self._problem = problem
        self._budget = budget
        self._seen = self.env.observation_space
        self._done = self.env.action_space
        self.is_discrete = isinstance(self._done, Discrete)
        self._calibrate()
        self.observation_space = Box(-np.inf, np.inf, self._centre.shape, np.float32)
        self.action_space = self._done if self.is_discrete else Box(-1, 1, self._done.shape, np.float32)
        self.steps = self.episodes = self._due = 0
        self.arrival = math.inf
        self.regret = 1.0

    def reset(self, *, seed=None, options=None):
        observation, self._info = self.env.reset(seed=seed)
        return self._scaled([observation])[0], {}

    def step(self, action):
        observation, reward, terminated, truncated, self._info = self.env.step(self._played(action))
        self.steps += 1
        self.episodes += terminated or truncated
        return self._scaled([observation])[0], (reward - self._usual) / self._unit, terminated, truncated, {}

    def judge(self, act):
        """Now and then, the greedy policy `act(observations)`. Raises Finished when the budget is spent."""
        is_spent = self.steps >= self._budget.steps or self.episodes >= self._budget.episodes
        if is_spent or self.steps >= self._due:
            self._due = _JUDGING_GROWTH * self.steps
            self._act = act
            value = self._problem.value(self)
            self.regret = self._problem.regret(value)
            self.arrival = min(self.arrival, self.steps) if self._problem.is_there(value) else math.inf
        if is_spent:
            raise Finished

    def chances(self, observations, masks):
        actions = self._act(self._scaled(observations))
        if masks.shape[1]:
            actions = np.where(masks[np.arange(len(masks)), actions], actions, masks.argmax(axis=1))
        return np.eye(self._done.n)[actions]

    def draws(self, observations, rng):
        return self._stretched(self._act(self._scaled(observations)))

    def _played(self, action):
        if not self.is_discrete:
            return self._stretched(action).astype(self._done.dtype)
        mask = self._info.get("action_mask")
        return int(action if mask is None or mask[action] else mask.argmax())

    def _stretched(self, actions):
        return self._done.low + (np.clip(actions, -1, 1) + 1) / 2 * (self._done.high - self._done.low)

    def _rows(self, observations):
        if isinstance(self._seen, Discrete):
            return np.eye(self._seen.n)[np.ravel(observations).astype(int)]
        return np.array(observations, float)

    def _scaled(self, observations):
        return ((self._rows(observations) - self._centre) / self._spread).astype(np.float32)

    def _calibrate(self):
        rng = np.random.default_rng(0)
        seen, rewards, ends = [], [], []
        _, self._info = self.env.reset(seed=2**30)
        for _ in range(_FREE_STEPS):
            action = rng.integers(self._done.n) if self.is_discrete else rng.uniform(-1, 1, self._done.shape)
            observation, reward, terminated, truncated, self._info = self.env.step(self._played(action))
            seen.append(observation)
            rewards.append(reward)
            if terminated or truncated:
                ends.append(terminated)
                _, self._info = self.env.reset()
        rows = self._rows(seen)
        is_number = not isinstance(self._seen, Discrete)
        self._centre = is_number * rows.mean(axis=0)
        self._spread = np.where(is_number & (rows.std(axis=0) > 0), rows.std(axis=0), 1)
        self.always_ends = all(ends)
        """Whether every episode terminated, so that nothing needs discounting."""
        self._usual = 0.0 if any(ends) else np.mean(rewards)
        self._unit = np.std(rewards) or 1.0
