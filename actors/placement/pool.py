"""Where workers run, as the driver sees it."""

from typing import Protocol

from isac_dist.actors.workers.messages import Reply, Request
from isac_dist.watchdog.slow_step import Step

LEARNER = -1


class WorkerPool(Protocol):
    """Workers are numbered: LEARNER, then simulators from 0. Each takes one request at a time."""

    def simulators(self) -> list[int]:
        """Those that have started."""

    def submit(self, worker: int, request: Request) -> None: ...

    def wait(self, seconds: float) -> list[tuple[int, Reply]]:
        """The workers that have answered, or been lost."""

    def slowest(self) -> Step | None:
        """The step that has been going longest, if one is known."""

    def close(self) -> None: ...
