"""Stepping a driver and showing its progress, until it has nothing left to do or is interrupted."""

import logging
import threading
import time
from collections.abc import Callable

from isac_dist.actors.loop.driver import Driver
from isac_dist.actors.loop.progress import Listener
from isac_dist.actors.placement.pool import WorkerPool
from isac_dist.storage.store.ownership import LeaseHolder
from isac_dist.watchdog.interrupts import Interrupts
from isac_dist.watchdog.slow_step import LONG_SECONDS, duration

_SLOW_RUN_SECONDS = 30.0
_SLOW_EPISODE_SECONDS = 0.1  # With quicker ones, the learner's own time is what counts.

_log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self,
        driver: Driver,
        start: Callable[[Callable[[], None] | None], WorkerPool],
        holder: LeaseHolder,
        interrupts: Interrupts,
        listener: Listener | None,
        advice: str | None,
    ) -> None:
        """`start` is given a way to show progress. A run with nothing to do starts no workers.

        The `advice` is given once, if the run turns out to be slow.
        """
        self._advice = advice
        self._earlier = holder.seconds
        self._driver = driver
        self._start = start
        self._holder = holder
        self._interrupts = interrupts
        self._listener = listener
        self._pool: WorkerPool | None = None
        self._showing = threading.Lock()

    def work(self) -> None:
        driver = self._driver
        interrupts = self._interrupts
        try:
            if driver.has_work and not self._pool:
                self._start_workers()
            while (
                self._pool
                and not interrupts.overdue
                and (driver.is_waiting or (driver.has_work and not interrupts.requested))
            ):
                self._holder.require_lease()
                driver.step(self._pool, hand_out=not interrupts.requested)
                self._show()
                self._advise()
        finally:
            if interrupts.requested:
                interrupts.cancel_forcing()
        interrupts.check()

    def _start_workers(self) -> None:
        self._pool = self._start(self._show if self._listener else None)
        self._interrupts.install()
        began = time.monotonic()
        while not self._pool.simulators() and not self._interrupts.requested:
            self._holder.require_lease()
            self._pool.wait(0.2)
            if (waited := time.monotonic() - began) > LONG_SECONDS:
                self._show(f"the simulators have been starting for {duration(waited)}")
        self._holder.start_clock()

    def _advise(self) -> None:
        is_slow = self._holder.seconds - self._earlier > _SLOW_RUN_SECONDS
        if self._advice and is_slow and self._driver.episode_seconds > _SLOW_EPISODE_SECONDS:
            _log.warning("%s", self._advice)
            self._advice = None

    def _show(self, delay: str | None = None) -> None:
        """For any thread."""
        with self._showing:
            progress = self._driver.progress()
            if self._pool and (step := self._pool.slowest()) and step.is_long:
                delay = str(step)
            self._holder.activity = doing = "; ".join(filter(None, [progress.doing, delay])) or None
            if self._listener and self._listener(progress._replace(doing=doing)) is True:
                self._driver.stop_learning()
