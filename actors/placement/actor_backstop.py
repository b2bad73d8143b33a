"""What stands behind the watchdog in a Ray actor, whose process can be ended and replaced."""

import contextlib
import faulthandler
import os
import sys
import time

from ray.exceptions import RayError

from isac_dist.actors.placement.step_reports import POSTING_SECONDS, StepReports
from isac_dist.core.errors import IsacError
from isac_dist.watchdog.slow_step import Step

_REARMING_SECONDS = 1.0  # Arming starts a thread, which is too slow to do for every step.
_GRACE_SECONDS = 10.0  # Longer than the watchdog's own, so that it has the first try.
_LONGEST_TIMER = 1e9  # faulthandler refuses much more.


class ActorBackstop:
    """A watchdog's Backstop. Its last resort is faulthandler's timer, which needs no GIL."""

    def __init__(self, reports: StepReports, worker: int) -> None:
        self._reports = reports
        self._worker = worker
        self._timeout: float | None = None
        self._armed: float | None = None
        self._posted: float | None = None

    def enforce(self, timeout: float) -> None:
        self._timeout = min(timeout, _LONGEST_TIMER)

    def step_began(self, episode: int | None) -> None:
        if episode is None:
            self._posted = self._armed = None
            faulthandler.cancel_dump_traceback_later()
        elif self._timeout and (not self._armed or time.monotonic() - self._armed > _REARMING_SECONDS):
            self._armed = time.monotonic()
            faulthandler.dump_traceback_later(self._timeout + _GRACE_SECONDS, exit=True, file=2)

    def tick(self, step: Step) -> bool:
        self._posted = posted = self._posted or time.monotonic()
        if time.monotonic() - posted < POSTING_SECONDS:
            return False
        self._posted = time.monotonic()
        with contextlib.suppress(RayError):
            self._reports.post(self._worker, step)
            return self._reports.is_closing()
        return False

    def give_up(self, error: IsacError) -> None:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
