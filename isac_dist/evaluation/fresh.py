"""`evaluate --fresh`: checking an answer by playing its policy. The episodes are not stored."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from isac_dist.api.run import Run
from isac_dist.core import references
from isac_dist.core.arrays import Array
from isac_dist.core.episodes import FIRST_SPARE_RESET, Episodes
from isac_dist.core.errors import InputError
from isac_dist.evaluation.evidence import BACKGROUND_STEPS, within_memory
from isac_dist.evaluation.pooling import Pool, Split
from isac_dist.offpolicy.sample import Sample, Source
from isac_dist.offpolicy.step_mixture import Behaviours
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.evaluator import Evaluator
from isac_dist.problems.loading import Problem, load_problem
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
        self, pool: Pool, simulation: LoadedSimulator, gamma: float, count: int, timeout: float | None
    ) -> None:
        self._pool, self._gamma, self._timeout = pool, gamma, timeout
        self._numbers = range(FIRST_FRESH, FIRST_FRESH + count)
        self._seed = pool.records[0].options.get("seed", 0)
        self._player = Player(simulation.problem, pool.target_family, self._seed)
        self._folder = simulation.folder

    def __call__(self, parameters: Array, answer: Answer, stored: Split) -> dict[str, Any]:
        """The answer with a key `fresh`, and no longer reliable if the two are far apart."""
        family = self._pool.target_family
        with contextlib.chdir(self._folder), watched(self._player, self._timeout):
            episodes = Episodes.join(list(within_memory(self._player.stints(parameters, self._numbers))))
        source = Source(episodes, self._seed, Behaviours().of(family, {0: parameters}))
        sample = Sample([source], self._pool.description, self._gamma)
        background = [
            _newest(other)
            for other in stored.background + stored.judging
            if np.isfinite(other.episodes.log_probs).all()
            and other.episodes.masks.shape[1] == episodes.masks.shape[1]
        ]
        fresh = Evaluator(sample, family, background=background).answer(parameters)
        fresh = fresh.doubted(self._pool.caveat)
        agrees = not abs(fresh.value - answer.value) > _APART * math.hypot(fresh.margin, answer.margin)
        facts = {"agrees": agrees, "episodes": len(episodes), "steps": episodes.steps}
        answer = answer.doubted(None if agrees else "fresh episodes disagree with it")
        return answer.as_json() | {"fresh": fresh.as_json() | facts}


def _newest(source: Source) -> Source:
    episodes = source.episodes
    first = int(np.searchsorted(episodes.offsets[:-2], episodes.steps - BACKGROUND_STEPS))
    return source._replace(episodes=episodes.part(first, len(episodes)))


@contextlib.contextmanager
def simulator_of(run: Run, given: Any, arg: Any) -> Iterator[LoadedSimulator]:
    """`arg` gives again those of the stored arguments that hold a password."""
    with run.code("problem", problem=given, arg=arg) as code:
        source = code.source("problem")
        if references.is_object_label(source):
            raise InputError(
                f"fresh episodes need a simulator, and that of {run.name!r} was {source}. "
                "Name one with --problem, or pass it, in Python, as problem="
            )
        simulation = LoadedSimulator(load_problem(source, code.options.arg), Path.cwd())
    with contextlib.closing(simulation.problem):
        yield simulation
