"""Where workers run, as the driver sees it; and the pool that keeps them in the driver's own process."""

from collections import deque
from typing import Any, Protocol

from isac_dist.actors.learner import LearnerWorker
from isac_dist.actors.messages import Setup, answer
from isac_dist.actors.simulator import SimulatorWorker
from isac_dist.problems.loading import Problem

LEARNER = -1


class Pool(Protocol):
    """Workers are numbered: LEARNER, then simulators from 0. Each takes one call at a time."""

    def simulators(self) -> list[int]:
        """Those that have started."""

    def submit(self, worker: int, method: str, *arguments: Any) -> None: ...

    def wait(self, seconds: float) -> list[tuple[int, Any]]:
        """Workers that have answered, each with its result, its IsacError, or WorkerLost."""

    def close(self) -> None: ...


class LocalPool:
    def __init__(self, setup: Setup, problem: Problem) -> None:
        self._workers: dict[int, Any] = {LEARNER: LearnerWorker(setup), 0: SimulatorWorker(setup, problem)}
        self._calls: deque[tuple[Any, ...]] = deque()

    def simulators(self) -> list[int]:
        return [0]

    def submit(self, worker: int, method: str, *arguments: Any) -> None:
        self._calls.append((worker, method, *arguments))

    def wait(self, seconds: float) -> list[tuple[int, Any]]:
        if not self._calls:
            return []
        worker, method, *arguments = self._calls.popleft()
        return [(worker, answer(lambda: getattr(self._workers[worker], method)(*arguments)))]

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
