"""How many simulators a run has on Ray, and which of them have a connection of their own."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import ray

from isac_dist.core.errors import IsacError

_REVIEW_SECONDS = 2.0
_REPEAT_SECONDS = 60.0
_STARTING_SECONDS = 30.0

_log = logging.getLogger(__name__)


@dataclass
class Scaling:
    namespace: str
    """For the actors of every owner of this run, and no others."""
    most: int
    follows_cluster: bool
    """Whether there is a simulator for each of the cluster's processors, up to `most`."""
    connections: int | None
    """For the simulators together, if there is a limit."""
    note: Callable[[str | None], None]
    """Shows a shortage, or its end, to those who read the store."""

    def __post_init__(self) -> None:
        self._wanted = 1 if self.follows_cluster else self.most
        self._reviewed = self._complete = self._told = time.monotonic()
        self._shortage: str | None = None

    def is_due(self) -> bool:
        return time.monotonic() - self._reviewed > _REVIEW_SECONDS

    def review(self, running: int) -> int:
        """The number to ask Ray for. It never falls: actors that wait make an autoscaler replace a node."""
        self._reviewed = now = time.monotonic()
        if running >= self._wanted:
            self._complete = now
        cpus = _cpus(ray.cluster_resources) if self.follows_cluster or running < self._wanted else running
        if self.follows_cluster:
            self._wanted = max(self._wanted, min(cpus, self.most))
        needed = max(min(self._wanted, cpus), 1) if self.follows_cluster else self._wanted
        shortage = None
        if running < needed and cpus < needed:
            shortage = f"the cluster has {cpus} CPUs, and the run asks for {needed}"
        elif (
            running < needed
            and now - self._complete > _STARTING_SECONDS
            and not _cpus(ray.available_resources)
        ):
            shortage = f"none of the cluster's {cpus} CPUs is free"
        self._tell(shortage, running)
        return self._wanted

    def relay_of(self, worker: int, each: int) -> int | None:
        """A quarter of the connections are left for relays, unless they are sure not to be needed."""
        if self.connections is None or self.most <= self.connections:
            return None
        relays = max(self.connections // 4, 1)
        surplus = worker - (self.connections - relays)
        return None if surplus < 0 else surplus // each % relays

    def _tell(self, shortage: str | None, running: int) -> None:
        text = shortage and f"{shortage}; simulators join as CPUs come free"
        if text != self._shortage:
            self.note(text)
        if text and (
            text != self._shortage or (not running and self._reviewed - self._told > _REPEAT_SECONDS)
        ):
            self._told = self._reviewed
            _log.warning("%s", text)
        self._shortage = text


def dead_nodes() -> set[str]:
    with _asking_the_head():
        return {node["NodeID"] for node in ray.nodes() if not node["Alive"]}


def _cpus(resources: Callable[[], dict[str, float]]) -> int:
    with _asking_the_head():
        return int(resources().get("CPU", 0))


@contextlib.contextmanager
def _asking_the_head() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:
        raise IsacError(f"the cluster's head does not answer ({error}). Resume when it is back.") from None
