"""What the driver and its workers tell each other. Episodes are never among it: they go by the store."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from isac_dist.learners.base import Task
from isac_dist.options import Options
from isac_dist.storage.location import Location
from isac_dist.storage.records import Batch, Iteration, Lease


class Setup(NamedTuple):
    """Workers build their own simulator and policy from this. `objects` are the options passed as objects."""

    location: Location
    lease: Lease
    options: Options
    description: Mapping[str, Any]
    objects: Mapping[str, Any]
    step_timeout: float

    def task(self) -> Task:
        return Task.of(self.options, self.description, self.objects)


class Simulated(NamedTuple):
    episodes: int
    seconds: float


class Learned(NamedTuple):
    row: Iteration
    next_batch: Batch | None


class WorkerLost(NamedTuple):
    """In place of an answer: the worker's process ended, and a new one stands in for it."""

    reason: str
