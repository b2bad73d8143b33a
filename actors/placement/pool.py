"""Where workers run, as the driver sees it; and the pool that keeps them in the driver's own process."""

import contextlib
import functools
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from isac_dist.actors.workers.learner import LearnerWorker
from isac_dist.actors.workers.messages import Setup, answer
from isac_dist.actors.workers.simulator import SimulatorWorker
from isac_dist.problems.loading import Problem
from isac_dist.storage.store.ownership import LeaseHolder
from isac_dist.watchdog.monitor import Monitor
from isac_dist.watchdog.slow_step import Step

LEARNER = -1

_QUICK_CALL_SECONDS = 1.0  # After a quicker call, the driver shows progress soon enough by itself.


class WorkerPool(Protocol):
    """Workers are numbered: LEARNER, then simulators from 0. Each takes one call at a time."""

    def simulators(self) -> list[int]:
        """Those that have started."""

    def submit(self, worker: int, method: str, *arguments: Any) -> None: ...

    def wait(self, seconds: float) -> list[tuple[int, Any]]:
        """Workers that have answered, each with its result, its IsacError, or WorkerLost."""

    def slowest(self) -> Step | None:
        """The step that has been going longest, if one is known."""

    def close(self) -> None: ...


class InProcessPool:
    """A call runs inside `wait`, however long it takes. Meanwhile another thread calls `show`, if given."""

    def __init__(
        self,
        setup: Setup,
        problem: Problem,
        holder: LeaseHolder,
        show: Callable[[], None] | None,
        skips: bool,
    ) -> None:
        self._holder = holder
        self._show = show
        self._step: Step | None = None
        self._calls: deque[tuple[Any, ...]] = deque()
        with contextlib.ExitStack() as stack:
            label = setup.access.lease.run if show else None
            self._monitor = stack.enter_context(
                Monitor(label, self._tick, setup.access, holder.on_stop, skips)
            )
            self._workers: dict[int, Any] = {
                LEARNER: stack.enter_context(contextlib.closing(LearnerWorker(setup))),
                0: stack.enter_context(contextlib.closing(SimulatorWorker(setup, self._monitor, problem))),
            }
            self._stack = stack.pop_all()

    def simulators(self) -> list[int]:
        return [0]

    def submit(self, worker: int, method: str, *arguments: Any) -> None:
        self._calls.append((worker, method, *arguments))

    def wait(self, seconds: float) -> list[tuple[int, Any]]:
        if not self._calls:
            return []
        worker, method, *arguments = self._calls.popleft()
        call = functools.partial(getattr(self._workers[worker], method), *arguments)
        if worker == LEARNER:
            return [(worker, answer(call))]
        attempt = arguments[-1] if method == "simulate" else None
        try:
            with self._holder.paused(), self._monitor.standing_in(self._holder.seconds, attempt):
                return [(worker, answer(call))]
        finally:
            self._step = None

    def slowest(self) -> Step | None:
        return self._step

    def close(self) -> None:
        self._stack.close()

    def _tick(self, step: Step) -> None:
        self._step = step
        if self._show and self._monitor.seconds_standing_in > _QUICK_CALL_SECONDS:
            with contextlib.suppress(BaseException):  # It will raise again in the driver's own thread.
                self._show()
