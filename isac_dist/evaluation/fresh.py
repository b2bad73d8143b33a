"""`evaluate --fresh`: checking an answer by playing its policy. The episodes are not stored."""

import contextlib
import math
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import FIRST_SPARE_RESET, Episodes
from isac_dist.core.measures import Totals
from isac_dist.core.results import FreshValue
from isac_dist.evaluation import pairs
from isac_dist.evaluation.evidence import BACKGROUND_STEPS, within_memory
from isac_dist.evaluation.figures import figures, from_own
from isac_dist.evaluation.judging import Judge
from isac_dist.evaluation.pooling import PooledRuns
from isac_dist.offpolicy.sample import Source
from isac_dist.offpolicy.step_mixture import Behaviours
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.own import own_value
from isac_dist.options.settings import Options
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
    """Every policy plays the same `count` numbers, so their differences are less noisy than their values."""

    def __init__(
        self,
        pool: PooledRuns,
        simulator: LoadedSimulator,
        options: Options,
        count: int,
        timeout: float | None,
    ) -> None:
        self._pool = pool
        self._simulator = simulator
        self._options = options
        self._numbers = range(FIRST_FRESH, FIRST_FRESH + count)
        self._timeout = timeout
        self._players: dict[Policy, Player] = {}
        self._baseline: Totals | None = None

    def compare_with(self, family: Policy, parameters: Array) -> None:
        self._baseline = Totals.of(self._play(family, parameters), self._options.gamma)

    def __call__(self, family: Policy, parameters: Array, answer: Answer, stored: list[Source]) -> FreshValue:
        """The figures from new episodes, and whether the `answer` from stored ones agrees with them."""
        options = self._options
        caveat = self._pool.caveat
        episodes = self._play(family, parameters)
        totals = Totals.of(episodes, options.gamma)
        if family.variables or family.rule(parameters):
            fresh = own_value(totals.objective(options.objective))
        else:
            fresh = self._with_critic(family, parameters, episodes, stored)
        agrees = not abs(fresh.value - answer.value) > _APART * math.hypot(fresh.margin, answer.margin)
        found = {
            **fresh.doubted(caveat).as_json(),
            "agrees": agrees,
            "episodes": len(episodes),
            "steps": episodes.steps,
        }
        found |= figures(from_own(totals), sorted(totals.metrics), options.conditions, caveat)
        if gain := pairs.gain_of(totals, self._baseline, options.objective):
            found["gain"] = gain.doubted(caveat).as_json()
        return cast(FreshValue, found)

    def _play(self, family: Policy, parameters: Array) -> Episodes:
        if family not in self._players:
            self._players[family] = Player(self._simulator.problem, family, self._options.seed)
        player = self._players[family]
        with contextlib.chdir(self._simulator.folder), watched(player, self._timeout):
            return Episodes.join(list(within_memory(player.stints(parameters, self._numbers))))

    def _with_critic(
        self, family: Policy, parameters: Array, episodes: Episodes, stored: list[Source]
    ) -> Answer:
        options = self._options
        source = Source(episodes, options.seed, Behaviours().of(family, {0: parameters}))
        background = [
            other._replace(episodes=other.episodes.newest(BACKGROUND_STEPS))
            for other in stored
            if np.isfinite(other.episodes.log_probs).all()
            and other.episodes.masks.shape[1] == episodes.masks.shape[1]
        ]
        judge = Judge([source], background, self._pool.facts, options.gamma, family, options.objective)
        return judge.answer(parameters)
