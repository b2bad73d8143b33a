"""Workers in the driver's own process, for `--workers 0`."""

import contextlib
from collections import deque
from collections.abc import Callable
from typing import Any

from isac_dist.actors.placement.pool import LEARNER
from isac_dist.actors.workers.learner import LearnerWorker
from isac_dist.actors.workers.messages import Reply, Request, Setup, Simulate
from isac_dist.actors.workers.simulator import SimulatorWorker
from isac_dist.problems.loading import Problem
from isac_dist.storage.store.ownership import LeaseHolder
from isac_dist.watchdog.monitor import Monitor
from isac_dist.watchdog.slow_step import Step

_QUICK_CALL_SECONDS = 1.0  # After a quicker call, the driver shows progress soon enough by itself.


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
        self._calls: deque[tuple[int, Request]] = deque()
        with contextlib.ExitStack() as stack:
            label = setup.access.lease.run if show else None
            self._monitor = stack.enter_context(
                Monitor(label, self._tick, setup.access[:2], holder.on_stop, skips)
            )
            self._workers: dict[int, Any] = {
                LEARNER: stack.enter_context(contextlib.closing(LearnerWorker(setup))),
                0: stack.enter_context(contextlib.closing(SimulatorWorker(setup, self._monitor, problem))),
            }
            self._stack = stack.pop_all()

    def simulators(self) -> list[int]:
        return [0]

    def submit(self, worker: int, request: Request) -> None:
        self._calls.append((worker, request))

    def wait(self, seconds: float) -> list[tuple[int, Reply]]:
        if not self._calls:
            return []
        worker, request = self._calls.popleft()
        handle = self._workers[worker].handle
        if worker == LEARNER:
            return [(worker, Reply.of(handle, request))]
        attempt = request.attempt if isinstance(request, Simulate) else None
        try:
            with self._holder.paused(), self._monitor.covering(self._holder.seconds, attempt):
                return [(worker, Reply.of(handle, request))]
        finally:
            self._step = None

    def slowest(self) -> Step | None:
        return self._step

    def close(self) -> None:
        self._stack.close()

    def _tick(self, step: Step) -> None:
        self._step = step
        if self._show and self._monitor.seconds_covering > _QUICK_CALL_SECONDS:
            with contextlib.suppress(BaseException):  # It will raise again in the driver's own thread.
                self._show()
