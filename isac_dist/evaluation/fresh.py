"""`evaluate --fresh`: checking an answer by playing its policy. The episodes are not stored."""

import contextlib
import math
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import FIRST_SPARE_RESET, Episodes
from isac_dist.core.results import FreshValue
from isac_dist.evaluation.evidence import BACKGROUND_STEPS, within_memory
from isac_dist.evaluation.judging import Judge
from isac_dist.evaluation.pooling import PooledRuns
from isac_dist.offpolicy.sample import Source
from isac_dist.offpolicy.step_mixture import Behaviours
from isac_dist.offpolicy.surface.tries import outcomes_of
from isac_dist.offpolicy.surface.values import own_value
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.policies.base import Policy
from isac_dist.problems.loading import Problem
from isac_dist.rollout.player import Player
from isac_dist.watchdog.watchdog import watched

FIRST_FRESH = FIRST_SPARE_RESET + 10**12  # No stored episode and no spare reset has these numbers.
_APART = 1.5  # Two right answers differ by this many times their joint margin in 3 cases of 1,000.


class LoadedSimulator(NamedTuple):
    problem: Problem
    folder: Path
    """The working folder that it expects."""


class FreshCheck:
    """Every policy plays the same numbers, so their differences are less noisy than their values."""

    def __init__(
        self,
        pool: PooledRuns,
        simulator: LoadedSimulator,
        family: Policy,
        gamma: float,
        timeout: float | None,
    ) -> None:
        self._pool = pool
        self._family = family
        self._gamma = gamma
        self._timeout = timeout
        self._seed = pool.runs[0].record.options.get("seed", 0)
        self._player = Player(simulator.problem, family, self._seed)
        self._folder = simulator.folder

    def __call__(self, parameters: Array, count: int, answer: Answer, stored: list[Source]) -> FreshValue:
        """The value from `count` new episodes, and whether the `answer` from stored ones agrees with it."""
        numbers = range(FIRST_FRESH, FIRST_FRESH + count)
        with contextlib.chdir(self._folder), watched(self._player, self._timeout):
            episodes = Episodes.join(list(within_memory(self._player.stints(parameters, numbers))))
        if self._family.variables or self._family.rule(parameters):
            objective = self._pool.objective
            fresh = own_value(outcomes_of(episodes, objective, self._gamma), objective)
        else:
            fresh = self._with_critic(parameters, episodes, stored)
        fresh = fresh.doubted(self._pool.caveat)
        agrees = not abs(fresh.value - answer.value) > _APART * math.hypot(fresh.margin, answer.margin)
        facts = {"agrees": agrees, "episodes": len(episodes), "steps": episodes.steps}
        return cast(FreshValue, {**fresh.as_json(), **facts})

    def _with_critic(self, parameters: Array, episodes: Episodes, stored: list[Source]) -> Answer:
        source = Source(episodes, self._seed, Behaviours().of(self._family, {0: parameters}))
        background = [
            other._replace(episodes=other.episodes.newest(BACKGROUND_STEPS))
            for other in stored
            if np.isfinite(other.episodes.log_probs).all()
            and other.episodes.masks.shape[1] == episodes.masks.shape[1]
        ]
        pool = self._pool
        return Judge([source], background, pool.facts, self._gamma, self._family, pool.objective).answer(
            parameters
        )
