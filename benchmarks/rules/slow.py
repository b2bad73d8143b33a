"""Models that sleep for a lognormal time, whose median is a second and whose longest is ten."""

import time
import zlib

import gymnasium
import numpy as np

from benchmarks.rules import loops

_SPREAD = 0.92  # Of the logarithm. One replication in 160 then reaches the longest.


def pause(*identity):
    """Other settings on the same luck take another time, and the same replication the same."""
    rng = np.random.default_rng(zlib.crc32(repr(identity).encode()))
    time.sleep(min(rng.lognormal(0, _SPREAD), 10))


def shop(seed, decide, record, shelves=2):
    orders = []

    def noted(stock):
        orders.append(decide(stock))
        return orders[-1]

    loops.shop(np.random.default_rng(seed), noted, record, shelves)
    pause(seed, shelves, orders)


def closed_shop(seed, s=30, S=150, shelves=2):
    """The same as a black box."""
    costs = []
    shop(seed, lambda stock: loops.reorder(stock, s, S), lambda cost: costs.append(cost), shelves)
    return {"cost": sum(costs)}


class Slow(gymnasium.Wrapper):
    def step(self, action):
        _, reward, terminated, truncated, _ = result = self.env.step(action)
        if terminated or truncated:
            pause(reward, self.np_random.random())
        return result
