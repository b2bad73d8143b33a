"""The learning loop: plan a batch, play it, slide the window, and update.

A run's learner worker takes these steps with the store between them. The papers and the benchmarks, which
make thousands of runs, take them in memory, with the same results.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import ThreadpoolController

from isac_dist.core.arrays import Array
from isac_dist.core.batches import NO_BATCH
from isac_dist.core.episodes import Episodes
from isac_dist.learners.base import Diagnostics, Task
from isac_dist.learners.catalogue import make_learner
from isac_dist.offpolicy.window import Window
from isac_dist.policies.base import Policy

Play = Callable[[Array, range, int], Episodes]
"""From parameters, the numbers of episodes' random streams, and the policy's version."""


class LearningLoop:
    def __init__(self, task: Task, behaviour_family: Policy | None = None) -> None:
        """`behaviour_family` is that of the policies that play, if it is not the task's."""
        assert task.options.window
        self.learner = make_learner(task)
        self.state = self.learner.init()
        self.window = Window(behaviour_family or task.policy, task.options.window, task.options.watched)
        self._options = task.options
        self.threads = ThreadpoolController()

    def update(self, new: Episodes, policies: Mapping[int, Array]) -> Diagnostics:
        """`policies` must hold the parameters of each version that is new to the window."""
        self.window.extend(new, policies)
        with self.threads.limit(limits=1):  # The number of threads changes how BLAS rounds.
            self.state, diagnostics = self.learner.step(self.state, self.window)
        return diagnostics

    def run(self, play: Play) -> Iterator[tuple[Episodes, Diagnostics]]:
        """Each batch and what its update found, without a store or an end."""
        batch = NO_BATCH
        plans = deque(self.learner.opening(self.state, self._options))
        while True:
            plan = plans.popleft()
            batch = batch.followed_by(plan)
            if plan.policies is not None:
                policies = dict(enumerate(plan.policies, batch.first_policy))
            parts = []
            for version, numbers in batch.shares(batch.numbers):
                first = batch.stream(numbers.start)
                part = play(policies[version], range(first, first + len(numbers)), version)
                scenarios = None if batch.scenario is None else part.numbers
                parts.append(replace(part, numbers=np.array(numbers), scenarios=scenarios))
            new = Episodes.join(parts)
            yield new, self.update(new, policies)
            plans.append(self.learner.plan(self.state))
