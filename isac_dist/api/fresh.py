"""`evaluate --fresh`: checking an answer by playing its policy. The episodes are not stored."""

import math
import os
from typing import Any

import numpy as np

from isac_dist import literals, references
from isac_dist.actors.watchdog import watched
from isac_dist.api.run import Run
from isac_dist.arrays import Array
from isac_dist.episodes import FIRST_SPARE_RESET
from isac_dist.errors import InputError
from isac_dist.evaluation.doubt import margin
from isac_dist.policies.base import Policy
from isac_dist.problems.loading import Problem, load_problem
from isac_dist.rollout.player import Player
from isac_dist.spaces import Space
from isac_dist.storage.records import IMPORTED

FIRST_FRESH = FIRST_SPARE_RESET + 10**12  # No stored episode and no spare reset has these numbers.


class FreshCheck:
    """Every policy plays the same numbers, so their differences are less noisy than their values."""

    def __init__(
        self, run: Run, problem: Any, family: Policy, gamma: float, count: int, timeout: float | None
    ) -> None:
        self._gamma, self._numbers = gamma, range(FIRST_FRESH, FIRST_FRESH + count)
        self._player = Player(_simulator(run, problem), family, run.record().options.get("seed", 0))
        self._timeout = timeout

    def __call__(self, parameters: Array, answer: dict[str, Any]) -> dict[str, Any]:
        """The answer with a key `fresh`, and no longer reliable if the two are far apart."""
        with watched(self._player, self._timeout):
            stints = self._player.stints(parameters, self._numbers)
            returns, lengths = np.hstack([(part.returns(self._gamma), part.lengths) for part in stints])
        value, count = float(returns.mean()), len(returns)
        half = margin((returns - value) / count, 0.0, count, returns)
        agrees = abs(value - answer["value"]) <= 1.5 * math.hypot(half, np.ptp(answer["interval"]) / 2)
        fresh = {"value": value, "stderr": float(returns.std()) / math.sqrt(count), "agrees": agrees}
        fresh |= {"interval": [value - half, value + half], "episodes": count, "steps": int(lengths.sum())}
        reason = answer["reason"] or (None if agrees else "fresh episodes disagree with it")
        return answer | {"fresh": fresh, "reliable": reason is None, "reason": reason}


def _simulator(run: Run, given: Any) -> Problem:
    record = run.record()
    source = run.objects.get("problem", record.problem) if given is None else given
    if references.is_object_label(source):
        raise InputError(
            f"fresh episodes need a simulator, and that of {run.name!r} was {source}. "
            "Name one with --problem, or pass it, in Python, as problem="
        )
    arguments = {key: literals.from_json(value) for key, value in (record.options.get("arg") or {}).items()}
    problem = load_problem(os.fspath(source) if isinstance(source, os.PathLike) else source, arguments)
    for key in ("observation_space", "action_space"):
        space, stored = getattr(problem, key), record.description[key]
        if space.description != stored and not (record.algorithm == IMPORTED and _alike(space, stored)):
            raise InputError(f"the simulator has another {key.replace('_', ' ')} than {run.name!r}")
    return problem


def _alike(space: Space, inferred: dict[str, Any]) -> bool:
    """A log does not show the bounds or the type of real numbers."""
    return bool(
        space.description["type"] == inferred["type"] == "box" and space.width == len(inferred["low"])
    )
