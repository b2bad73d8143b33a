"""How far a run has come."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from isac_dist.options.settings import Budget
from isac_dist.storage.store.records import Iteration


class Progress(NamedTuple):
    """`episodes` counts those played so far; `fraction` is of the budget, if there is one."""

    name: str
    costs: bool
    episodes: int
    fraction: float | None
    latest: Iteration | None
    doing: str | None = None
    """What the run is at, if not learning, and how long the present step has taken, if that is long."""
    failures: int = 0
    """Episodes that failed, and were skipped or ended."""
    best: Mapping[str, Any] = {}
    """The values of the varied keywords after the latest update, by name."""

    @classmethod
    def of(
        cls, name: str, costs: bool, budget: Budget, latest: Iteration | None, episodes: int, seconds: float
    ) -> Progress:
        spent = (
            (latest.iteration if latest else 0, budget.iterations),
            (episodes, budget.episodes),
            (latest.steps if latest else 0, budget.max_steps),
            (seconds, budget.max_seconds),
        )
        fraction = max((min(used / total, 1.0) for used, total in spent if total), default=None)
        return cls(name, costs, episodes, fraction, latest)


Listener = Callable[[Progress], object]
"""It returns True to end the learning."""
