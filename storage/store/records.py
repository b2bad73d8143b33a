"""Rows of the store as small values, which are also what actors tell each other."""

from typing import Any, Literal, NamedTuple

from isac_dist.core.description import Description
from isac_dist.core.errors import InputError
from isac_dist.core.results import Outcome
from isac_dist.core.variables import Variables

MAX_NAME_LENGTH = 200
ALL_EPISODES = range(2**62)
IMPORTED = "import"
"""The algorithm of a run that is an imported log."""


def require_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise InputError(f"a run's name must be 1 to {MAX_NAME_LENGTH} printable characters")


class Lease(NamedTuple):
    """The right to write to a run. The token tells apart runs that have had the same name."""

    run: str
    epoch: int
    token: str


class Iteration(NamedTuple):
    """One update. `episodes`, `steps` and `seconds` are running totals.

    A `partial` one ended in mid-batch at an episode budget. It leaves the learner's state alone and is
    replaced when the run goes on, so that budgets never change a run's course. `finished` says why the
    learner wants no more episodes, if it does not.
    """

    iteration: int
    episodes: int
    steps: int
    estimate: float | None
    stderr: float | None
    low: float | None
    high: float | None
    ess: float
    seconds: float
    doubt: str | None
    finished: str | None
    partial: bool
    details: dict[str, Any]
    parameters: list[float]


class Failure(NamedTuple):
    """One attempt at an episode that failed. Each attempt, counted from 0, has its own random numbers."""

    episode: int
    attempt: int
    handling: Literal["skipped", "ended", "stopped"]
    """The next attempt took its place; or it was stored as far as it got; or it stopped the run."""
    cause: str
    seed: int | None = None
    """What a Gymnasium environment's `reset` was given."""
    step: int | None = None
    """The one that failed, if that is known."""


class RunRecord(NamedTuple):
    name: str
    status: str
    problem: str
    algorithm: str
    created: str
    message: str | None
    options: dict[str, Any]
    budget: dict[str, Any]
    description: Description
    outcome: Outcome

    @property
    def is_log(self) -> bool:
        return self.algorithm == IMPORTED

    @property
    def variables(self) -> Variables:
        return Variables(self.options.get("vary"))
