"""Turns a simulator that has hung into an error that names the episode."""

import contextlib
import logging
import math
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator

from isac_dist.errors import EpisodeError, last_place
from isac_dist.rollout.player import Player

_ABSENCE_SECONDS = 5.0

_log = logging.getLogger(__name__)


class _Stalled(BaseException):
    """Not an Exception, so that a simulator's own `except Exception` lets it through."""


class Watchdog:
    def __init__(self, position: Callable[[], tuple[int, int]], timeout: float | None) -> None:
        self._position, self._timeout = position, timeout or math.inf
        self._thread: int | None = None
        self._seen, self._since = position(), time.monotonic()
        self._checked = self._since
        self._error: EpisodeError | None = None
        self.give_up: Callable[[EpisodeError], None] = lambda error: _log.error("%s", error)
        """Called if the hung code cannot be interrupted, as a loop in machine code cannot."""

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Around the simulator's work. Only the main thread can be woken from a blocking call."""
        main = threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGUSR2, self._raise) if main else None
        self._error, self._since, self._thread = None, time.monotonic(), threading.get_ident()
        try:
            yield
        except _Stalled:
            assert self._error
            raise self._error from None
        finally:
            self._thread = None
            if main:
                signal.signal(signal.SIGUSR2, previous or signal.SIG_DFL)

    def check(self) -> None:
        """Call this often, from another thread."""
        thread, now = self._thread, time.monotonic()
        if now - self._checked > _ABSENCE_SECONDS:  # This thread waited for the store, or all were frozen.
            self._since = now
        self._checked = now
        if (position := self._position()) != self._seen:
            self._seen, self._since, self._error = position, now, None
        if thread is None or now - self._since < (5 if self._error else self._timeout):
            return
        self._since = now
        frames = traceback.extract_stack(sys._current_frames()[thread])
        if any("/numba/" in frame.filename or frame.name == "_flush" for frame in frames):
            return  # It is compiling, or waiting for the store.
        if self._error:
            self._thread = None
            self.give_up(self._error)
            return
        self._error = EpisodeError(
            position[0],
            f"the simulator did not return within {self._timeout:g} s{last_place(frames)}. "
            "If it is only slow, raise --step-timeout",
        )
        if thread == threading.main_thread().ident:
            signal.pthread_kill(thread, signal.SIGUSR2)

    def _raise(self, *_: object) -> None:
        if self._error:
            raise _Stalled


@contextlib.contextmanager
def watched(player: Player, timeout: float | None) -> Iterator[None]:
    """Around simulation in this process, outside a run."""
    watchdog, done = Watchdog(lambda: player.position, timeout), threading.Event()

    def keep_checking() -> None:
        while not done.wait(0.2):
            watchdog.check()

    threading.Thread(target=keep_checking, daemon=True).start()
    try:
        with watchdog.watching():
            yield
    finally:
        done.set()
