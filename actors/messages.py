"""What the driver and its workers tell each other. Episodes are never among it: they go by the store."""

from typing import NamedTuple

from isac_dist.learners.base import Task
from isac_dist.storage.location import Location
from isac_dist.storage.records import Batch, Iteration, Lease


class Setup(NamedTuple):
    location: Location
    lease: Lease
    task: Task
    step_timeout: float


class Simulated(NamedTuple):
    episodes: int
    seconds: float


class Learned(NamedTuple):
    row: Iteration
    next_batch: Batch | None


class WorkerLost(NamedTuple):
    """In place of an answer: the worker's process ended, and a new one stands in for it."""

    reason: str
