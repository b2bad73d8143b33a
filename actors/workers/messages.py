"""What the driver and its workers tell each other. Episodes are not among it: they go by the store."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from isac_dist.core.errors import IsacError
from isac_dist.learners.base import Task
from isac_dist.options.settings import Options
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.records import Batch, Iteration, Lease


class Access(NamedTuple):
    """`patience` is the seconds for which to wait while the store is away."""

    location: Location
    lease: Lease
    patience: float


class Setup(NamedTuple):
    """Workers build their own simulator and policy from this. `objects` are the options passed as objects."""

    access: Access
    options: Options
    description: Mapping[str, Any]
    objects: Mapping[str, Any]
    step_timeout: float | None

    def task(self) -> Task:
        return Task.of(self.options, self.description, self.objects)


class Probe(NamedTuple):
    """What to find out after the first batch."""

    episodes: int
    """How many of the first may be replayed."""
    seconds: float
    """What the run has taken so far, beside which the probe is to be small."""
    starts: int | None
    """Spare resets to draw; None if that has been done."""
    insist: bool
    """Whether to draw them however long they take."""


class Probed(NamedTuple):
    warnings: list[str]


class Simulated(NamedTuple):
    episodes: int
    seconds: float


class Learned(NamedTuple):
    row: Iteration
    next_batch: Batch | None


class WorkerLost(NamedTuple):
    """In place of an answer: the worker's process ended, and a new one stands in for it."""

    reason: str
    with_node: bool = False
    """Its whole node was lost, so its work is not to blame."""


class StoreUnseen(IsacError):
    """A starting worker cannot reach the store, or finds another one."""


def answer(call: Callable[[], Any]) -> Any:
    """An error that users should meet is returned, so that Ray neither wraps nor logs it."""
    try:
        return call()
    except IsacError as error:
        return error
