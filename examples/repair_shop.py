"""A SimPy model driven as a simulator: a repair shop that decides, every hour, whether to pay for a helper.

    pip install simpy
    isac check examples/repair_shop.py:RepairShop
    isac run examples/repair_shop.py:RepairShop --policy threshold:1 --max-steps 20000

SimPy runs until the next decision is due, and `step` reports what that stretch of time has cost.
"""

from typing import ClassVar

import gymnasium
import simpy


class RepairShop(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(21)  # Jobs in the shop; any more are turned away.
    action_space = gymnasium.spaces.Discrete(2)  # 1 hires the helper for the hour.
    metadata: ClassVar = {"costs": True}

    def __init__(self, arrivals=0.9, wage=8.0, hours=40):
        self.arrivals, self.wage, self.hours = arrivals, wage, hours

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)  # From here on, all randomness comes from self.np_random.
        self.clock, self.helped = simpy.Environment(), False
        self.jobs = simpy.Container(self.clock, capacity=20)
        self.clock.process(self.arrive())
        self.clock.process(self.repair(lambda: True))
        self.clock.process(self.repair(lambda: self.helped))
        return 0, {}

    def step(self, action):
        self.helped = action == 1
        self.clock.run(until=self.clock.now + 1)
        cost = self.jobs.level + self.wage * self.helped
        return self.jobs.level, -cost, False, self.clock.now >= self.hours, {}

    def arrive(self):
        while True:
            yield self.clock.timeout(self.np_random.exponential(1 / self.arrivals))
            if self.jobs.level < self.jobs.capacity:
                yield self.jobs.put(1)

    def repair(self, at_work):
        while True:
            yield self.clock.timeout(self.np_random.exponential(1.25))
            if at_work() and self.jobs.level:
                yield self.jobs.get(1)
