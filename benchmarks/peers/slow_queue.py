"""The queue with a cost for each step, in Gymnasium alone, so that the product and a peer play the same."""

import math
import time

import gymnasium
import numpy as np

_BEST_THRESHOLD = 36.3


class SlowQueue(gymnasium.Env):
    """It chooses its own service, as the best threshold does, so any policy gets the same episode lengths."""

    observation_space = gymnasium.spaces.Box(0, 100, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, sleep=0.0, sums=0):
        self._sleep, self._sums = sleep, sums

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._length = min(self.np_random.geometric(0.03), 100)
        return np.array([self._length], np.float32), {}

    def step(self, action):
        time.sleep(self._sleep)
        sum(range(self._sums))
        fast = self.np_random.random() * (1 + math.exp(0.1 * (_BEST_THRESHOLD - self._length))) < 1
        cost = self._length + 35.0 * fast
        self._length -= self.np_random.random() < (0.5 if fast else 0.2)
        return np.array([self._length], np.float32), -cost, bool(self._length == 0), False, {}
