"""How the driver sees the steps of a busy actor, which takes no calls: through Ray's key-value store."""

import contextlib
import faulthandler
import itertools
import json
import os
import sys
import time

from ray.exceptions import RayError
from ray.experimental import internal_kv

from isac_dist.core.errors import IsacError
from isac_dist.watchdog.slow_step import LONG_SECONDS, Step

POSTING_SECONDS = 1.0

_CLOSING = "closing"
_MOST_READ = 8  # Of the calls that have been out longest, so that a large pool costs the driver no more.
_REARMING_SECONDS = 1.0  # Arming starts a thread, which is too slow to do for every step.
_GRACE_SECONDS = 10.0  # Longer than the watchdog's own, so that it has the first try.
_LONGEST_TIMER = 1e9  # faulthandler refuses much more.


class StepReports:
    def __init__(self, name: str) -> None:
        self._name = name

    def post(self, worker: int, step: Step) -> None:
        internal_kv._internal_kv_put(self._key(worker), json.dumps(step))

    def read(self, worker: int) -> Step | None:
        notice = internal_kv._internal_kv_get(self._key(worker))
        return Step(*json.loads(notice)) if notice else None

    def announce_closing(self) -> None:
        internal_kv._internal_kv_put(self._key(_CLOSING), "1")

    def is_closing(self) -> bool:
        return bool(internal_kv._internal_kv_exists(self._key(_CLOSING)))

    def clear(self) -> None:
        internal_kv._internal_kv_del(self._key(""), del_by_prefix=True)

    def _key(self, subject: object) -> bytes:
        return f"{self._name}/{subject}".encode()


class StepClocks:
    """The driver's view of the simulators' steps. One that holds the GIL posts nothing, and so grows old."""

    def __init__(self, reports: StepReports) -> None:
        self._reports = reports
        self._calls: dict[int, float] = {}
        """When each call that is out began, oldest first."""
        self._notices: dict[int, Step | None] = {}
        self._steps: dict[int, tuple[float, int | None]] = {}
        """When each worker's step began, and its episode."""
        self._read = 0.0

    def called(self, worker: int) -> None:
        self._calls[worker] = time.monotonic()

    def answered(self, worker: int) -> None:
        self._calls.pop(worker, None)
        self._steps.pop(worker, None)

    def slowest(self) -> Step | None:
        now = time.monotonic()
        if now - self._read > POSTING_SECONDS:
            self._read = now
            for worker, called in itertools.islice(self._calls.items(), _MOST_READ):
                if now - called > LONG_SECONDS:
                    self._update(worker, called)
        if not self._steps:
            return None
        began, episode = min(self._steps.values(), key=lambda step: step[0])
        return Step(episode, now - began)

    def _update(self, worker: int, called: float) -> None:
        notice = None
        with contextlib.suppress(RayError):  # The calls themselves will report a lost head.
            notice = self._reports.read(worker)
        if notice and notice != self._notices.get(worker):
            self._steps[worker] = max(time.monotonic() - notice.seconds, called), notice.episode
        self._steps.setdefault(worker, (called, None))
        self._notices[worker] = notice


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
