"""`isac collect`: fixed policies, and nothing learned."""

import math
from typing import Any

import numpy as np

from isac_dist.core.batches import Plan
from isac_dist.core.errors import InputError
from isac_dist.learners.base import Diagnostics, Learner, State, Task
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.window import Window
from isac_dist.options.settings import Budget

_BATCH = 1000


class Collector(Learner):
    """Its estimate is the mean return of all episodes so far, whichever policy played them."""

    OPTIONS = frozenset({"behaviour"})

    def __init__(self, task: Task) -> None:
        self._options = task.options
        self._policies = task.behaviours("parameters")

    @staticmethod
    def defaults(task: Task) -> dict[str, Any]:
        given: Any = task.options.behaviour or [task.options.initial]
        behaviour = task.policy.checked_many(given, "parameters")
        batch = task.options.batch or len(behaviour) * max(_BATCH // len(behaviour), 1)
        return {
            "behaviour": behaviour,
            "initial": behaviour[0],
            "batch": batch,
            "window": batch,
            "budget": Budget(episodes=batch),
        }

    def init(self, episodes: int | None = None) -> State:
        """The first batch takes the remainder of an episode budget, so that all policies get equal shares."""
        assert self._options.batch
        if episodes and episodes < len(self._policies):
            raise InputError(f"{episodes} episodes cannot be shared among {len(self._policies)} policies")
        first = (episodes or 0) % self._options.batch or self._options.batch
        return {"parameters": self._policies[0], "first": np.array(first), "moments": np.zeros(3)}

    def plan(self, state: State) -> Plan:
        assert self._options.batch
        return (
            Plan(self._options.batch, None)
            if state["moments"][0]
            else Plan(int(state["first"]), self._policies)
        )

    def step(self, state: State, window: Window) -> tuple[State, Diagnostics]:
        before, mean, squares = state["moments"]
        returns = window.episodes.returns(self._options.gamma)[window.episodes.numbers >= before]
        count = before + len(returns)
        shift = returns.mean() - mean
        mean += shift * len(returns) / count
        squares += returns.var() * len(returns) + shift**2 * before * len(returns) / count
        estimate = Answer.from_stderr(float(mean), math.sqrt(squares) / count, float(count), int(count))
        return {**state, "moments": np.array([count, mean, squares])}, Diagnostics(estimate)
