"""The monitor's own process. Its owner is the process that started it, in which the simulator runs.

Stdin brings the settings, and then each signal that the owner gets. Stdout is the file of SharedState.
It imports nothing heavy until the owner has been busy for some seconds, so a quick simulator pays nothing.
"""

import contextlib
import ctypes
import functools
import mmap
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from isac_dist.watchdog.slow_step import LONG_SECONDS, Step, timeout_cause

if TYPE_CHECKING:
    from isac_dist.watchdog.monitor_store import MonitorStore

NO_EPISODE = -1

_TICK_SECONDS = 0.2
_GRACE_SECONDS = 5.0  # The owner itself interrupts a step within two, if it can.
_NOTICE_SECONDS = 10.0
_WRITING_SECONDS = 5.0  # The owner may have frozen with the store locked. Then its end frees the store.
_FIRST_UNNAMED = 10**12  # Episodes of checks have numbers that mean nothing to users.


class MonitorSettings(NamedTuple):
    owner: int
    label: str | None
    store: bytes | None
    """The store's location and the run's lease, pickled, since reading them imports SQLAlchemy."""
    may_end_owner: bool
    """Not if the simulator is only one thread of some larger program."""
    skips: bool
    """Whether an episode for which the owner is killed is skipped when the run is resumed."""


class SharedState(ctypes.Structure):
    """Memory that the two share. Times are of `time.monotonic`, and 0 stands for none."""

    _fields_ = (
        ("call_began", ctypes.c_double),
        ("step_began", ctypes.c_double),
        ("ticked", ctypes.c_double),  # When a thread of the owner last ran.
        ("clock_zero", ctypes.c_double),  # When the run's seconds would have been 0.
        ("timeout", ctypes.c_double),
        ("episode", ctypes.c_int64),
        ("attempt", ctypes.c_int64),
        ("stop_requested", ctypes.c_bool),  # The only field that the monitor writes.
    )


class Watch:
    def __init__(self, settings: MonitorSettings, shared: SharedState) -> None:
        self._settings = settings
        self._shared = shared
        self._awake_since = self._told = 0.0
        self._asked: tuple[float, float] | None = None
        """When the owner was asked to stop, and when the step that it was in had begun."""
        self._ending = threading.Lock()

    def read_signals(self, pipe: BinaryIO) -> None:
        """Until the owner is gone."""
        while received := pipe.read(1):
            if received[0] in (signal.SIGINT, signal.SIGTERM):
                self._note_request()
        with self._ending:
            os._exit(0)

    def watch_owner(self) -> None:
        while not self._is_needed():
            time.sleep(_TICK_SECONDS)
        import psutil

        owner = psutil.Process(self._settings.owner)
        if self._settings.store:
            threading.Thread(target=self._send_heartbeats, daemon=True).start()
        with contextlib.suppress(psutil.NoSuchProcess):
            while owner.status() != psutil.STATUS_ZOMBIE:
                before = time.monotonic()
                time.sleep(_TICK_SECONDS)
                if owner.status() == psutil.STATUS_STOPPED or time.monotonic() - before > _GRACE_SECONDS:
                    self._awake_since = time.monotonic()  # Time in which it was suspended is no step's.
                elif step := self._step():
                    self._tell(step)
                    if self._settings.may_end_owner and (end := self._reason_to_end(step)):
                        with self._ending:
                            self._end(owner.kill, *end)
                        return

    def _is_needed(self) -> bool:
        return bool(0 < self._shared.call_began < time.monotonic() - LONG_SECONDS)

    def _step(self) -> Step | None:
        began = self._shared.step_began
        episode = self._shared.episode
        if not began:
            return None
        seconds = time.monotonic() - max(began, self._awake_since)
        return Step(episode if 0 <= episode < _FIRST_UNNAMED else None, seconds)

    def _note_request(self) -> None:
        if not (self._asked and self._asked[1] == self._shared.step_began):
            self._asked = time.monotonic(), self._shared.step_began

    @functools.cached_property
    def _store(self) -> MonitorStore:
        from isac_dist.watchdog.monitor_store import MonitorStore

        assert self._settings.store
        return MonitorStore(*pickle.loads(self._settings.store))

    def _send_heartbeats(self) -> None:
        from isac_dist.watchdog.monitor_store import HEARTBEAT_SECONDS

        while not self._ending.locked():
            if self._is_needed() and time.monotonic() - self._awake_since > HEARTBEAT_SECONDS:
                step = self._step()
                activity = str(step) if step and step.is_long else None
                if self._store.beat(time.monotonic() - self._shared.clock_zero, activity):
                    self._shared.stop_requested = True
                    self._note_request()
            time.sleep(HEARTBEAT_SECONDS)

    def _tell(self, step: Step) -> None:
        now = time.monotonic()
        is_frozen = now - max(self._shared.ticked, self._awake_since) > LONG_SECONDS
        if self._settings.label and is_frozen and step.is_long and now - self._told > _NOTICE_SECONDS:
            self._told = now
            _say(f"{self._settings.label}: {step}")

    def _reason_to_end(self, step: Step) -> tuple[str, str] | None:
        """The run's status, and why. The watchdog's own signal at a timeout looks like a request to stop."""
        timeout = self._shared.timeout
        if timeout and step.seconds > timeout + _GRACE_SECONDS:
            return "failed", timeout_cause(timeout)
        if not self._asked or self._asked[1] != self._shared.step_began:
            return None
        if time.monotonic() - self._asked[0] < _GRACE_SECONDS or (timeout and step.seconds > timeout):
            return None
        return "interrupted", "the simulator would not be interrupted"

    def _end(self, kill: Callable[[], None], status: str, cause: str) -> None:
        episode = self._shared.episode
        attempt = self._shared.attempt
        message = f"episode {episode} failed: {cause}" if status == "failed" else cause
        record = threading.Thread(target=self._record, args=[status, message, episode, attempt, cause])
        record.start()
        record.join(_WRITING_SECONDS)
        advice = (
            " Every stored episode is kept, and `isac resume` continues the run."
            if self._settings.store
            else ""
        )
        _say(f"error: {message}. Its process is being killed.{advice}", show_cursor=True)
        kill()
        record.join()

    def _record(self, status: str, message: str, episode: int, attempt: int, cause: str) -> None:
        if not self._settings.store:
            return
        if status == "failed" and attempt != NO_EPISODE:
            self._store.add_failure(episode, attempt, self._settings.skips, cause)
        self._store.release(status, message if status == "failed" else None)


def _say(line: str, show_cursor: bool = False) -> None:
    """On a terminal, over the owner's frozen line of progress, which has hidden the cursor."""
    with contextlib.suppress(OSError):
        start = "\r\x1b[K" + "\x1b[?25h" * show_cursor if sys.stderr.isatty() else ""
        print(start + line, file=sys.stderr, flush=True)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # On Windows, importing NumPy hangs while a thread waits on stdin, so the pipe is moved away from there.
    pipe = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    watch = Watch(pickle.load(pipe), SharedState.from_buffer(mmap.mmap(sys.stdout.fileno(), 0)))
    threading.Thread(target=watch.read_signals, args=[pipe], daemon=True).start()
    watch.watch_owner()
    os._exit(0)  # At an ordinary exit, Python would wait for the thread that reads the pipe.
