"""A slow simulator that misbehaves once for each file that appears in its folder of orders."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np


class Walk(gymnasium.Env):
    """Stay near zero. It overwrites its one observation array, as real simulators do."""

    observation_space = gymnasium.spaces.Box(-50, 50, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, orders=None, seconds=0.0):
        self._orders, self._seconds, self._place = orders, seconds, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place[0], self._steps, self._order = self.np_random.normal(), 0, self._take_order()
        time.sleep(3600 if self._order == "hang" else self._seconds)
        return self._place, {}

    def step(self, action):
        self._steps += 1
        if self._order == "exit":
            os._exit(1)
        if self._order == "raise":
            raise RuntimeError("a passing fault")
        self._place += action - 0.5 + self.np_random.normal(0, 0.1)
        reward = np.nan if self._order == "nan" else -abs(float(self._place[0]))
        return self._place, reward, self.np_random.random() < 0.1, self._steps == 30, {}

    def _take_order(self):
        for order in Path(self._orders).iterdir() if self._orders else ():
            try:
                order.unlink()
            except FileNotFoundError:  # Another simulator took it.
                continue
            return order.name
        return None
