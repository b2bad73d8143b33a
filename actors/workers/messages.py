"""What the driver and its workers tell each other. Episodes are not among it: they go by the store.

Each request has one kind of result: Simulate gives Simulated, Probe gives Probed, and Learn gives Learned.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from isac_dist.core.batches import Batch
from isac_dist.core.description import Findings, ProblemFacts
from isac_dist.core.errors import IsacError
from isac_dist.learners.base import Task
from isac_dist.options.settings import Options
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.records import Iteration, Lease


class Access(NamedTuple):
    """`patience` is the seconds for which to wait while the store is away."""

    location: Location
    lease: Lease
    patience: float


class Setup(NamedTuple):
    """Workers build their own simulator and policy from this. `objects` are the options passed as objects."""

    access: Access
    options: Options
    facts: ProblemFacts
    objects: Mapping[str, Any]
    step_timeout: float | None

    def task(self) -> Task:
        return Task.of(self.options, self.facts, self.objects)


class Simulate(NamedTuple):
    """Play and store some episodes of a batch."""

    batch: Batch
    numbers: range
    largest: float = math.inf
    """At most this many of them are handed out together."""
    attempt: int = 0
    """How often the episode has been skipped. If ever, there is only one."""


class Simulated(NamedTuple):
    episodes: int
    seconds: float


class Probe(NamedTuple):
    """Once, after the first batch: find what seeds do, and draw spare starts."""

    episodes: int
    """How many of the first may be replayed."""
    seconds: float
    """What the run has taken so far, beside which the probe is to be small."""
    starts: int | None
    """Spare resets to draw; None if that has been done."""
    insist: bool
    """Whether to draw them however long they take."""


class Probed(NamedTuple):
    findings: Findings
    warnings: list[str]


class Learn(NamedTuple):
    """Update from the episodes before `stop`, which ends the batch unless an episode budget cuts it."""

    batch: Batch
    stop: int
    seconds: float
    """What the run has taken so far."""


class Learned(NamedTuple):
    row: Iteration
    next_batch: Batch | None


Request = Simulate | Probe | Learn


class Reply(NamedTuple):
    """An error that users should meet travels as a value, so that Ray neither wraps nor logs it."""

    result: Any = None
    error: IsacError | None = None

    @classmethod
    def of(cls, call: Callable[..., Any], *arguments: Any) -> Reply:
        try:
            return cls(call(*arguments))
        except IsacError as error:
            return cls(error=error)


class WorkerLost(IsacError):
    """The worker's process ended, and a new one stands in for it. A lost node is not its work's fault."""

    def __init__(self, reason: str, with_node: bool = False) -> None:
        super().__init__(reason)
        self.with_node = with_node


class StoreUnseen(IsacError):
    """A starting worker cannot reach the store, or finds another one."""
