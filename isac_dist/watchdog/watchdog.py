"""Times a simulator's steps from another thread, and turns one that is overdue into an error."""

import contextlib
import ctypes
import logging
import math
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from typing import Any, Protocol

from isac_dist.core.compiling import compiler
from isac_dist.core.episodes import FIRST_CHECK
from isac_dist.core.errors import EpisodeError, IsacError, last_place
from isac_dist.problems.loading import Problem
from isac_dist.rollout.pacing import Announcing, Stalled, with_env
from isac_dist.rollout.player import Player
from isac_dist.watchdog.interrupts import interrupt_main_thread
from isac_dist.watchdog.monitor import Monitor
from isac_dist.watchdog.slow_step import LONG_SECONDS, Step, duration, timeout_cause

_TICK_SECONDS = 0.2
_ABSENCE_SECONDS = 5.0  # A longer wait between ticks is a suspended process, or code that held the GIL.
_UNWINDING_SECONDS = 5.0  # For a step that has been interrupted to run its `finally` blocks.
_NOTICE_SECONDS = 10.0

_log = logging.getLogger(__name__)


class Backstop(Protocol):
    """A watchdog's fallback, for code that holds the GIL or ignores an interrupt."""

    def enforce(self, timeout: float) -> None:
        """From now on every step is announced. End the process if one takes well over this."""

    def step_began(self, episode: int | None) -> None:
        """None says that the simulator is not at work."""

    def tick(self, step: Step) -> bool:
        """Called several times a second while the simulator works. True abandons the step."""

    def give_up(self, error: IsacError) -> None:
        """The step went on although it was interrupted."""


class Watchdog:
    def __init__(self, timeout: float | None, backstop: Backstop) -> None:
        self._timeout = timeout or math.inf
        self._backstop = backstop
        self._player: Player | None = None
        self._offset = 0
        self._thread: int | None = None
        self._seen = (0, 0)
        self._since = self._ticked = time.monotonic()
        self._error: IsacError | None = None
        self._interrupted = 0.0
        self._signalled = False
        self._turn = threading.Lock()  # So that no tick acts on a step after the work has ended.
        self._closed = threading.Event()
        threading.Thread(target=self._keep_ticking, name="isac watchdog", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def announcing(self, problem: Problem) -> Problem:
        """Under a timeout, the problem with steps that announce themselves to the backstop.

        The watchdog's thread may get no turn between two steps that hold the GIL, and take them for one.
        """
        if self._timeout == math.inf:
            return problem
        self._backstop.enforce(self._timeout)
        return with_env(problem, Announcing(problem.env, lambda: self._backstop.step_began(self._episode)))

    @contextlib.contextmanager
    def watching(self, player: Player, offset: int = 0) -> Iterator[None]:
        """Around the simulator's work. `offset` is what the player's numbers exceed the episodes' by."""
        self._player = player
        self._offset = offset
        try:
            with self._handling_signal():
                self._start()
                try:
                    yield
                finally:
                    self._stop()
        except Stalled as stall:
            raise stall.args[0] from None
        except EpisodeError as error:
            if not isinstance(error.__cause__, Stalled):
                raise
            (reason,) = error.__cause__.args
            if isinstance(reason, EpisodeError):
                reason.played = error.played
            raise reason from None

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Around a wait that is not the simulator's."""
        self._stop()
        yield
        self._start()

    @property
    def _episode(self) -> int:
        assert self._player
        return self._player.position[0] - self._offset

    def _start(self) -> None:
        self._restart_clock()
        self._thread = threading.get_ident()

    def _stop(self) -> None:
        with self._turn:
            self._thread = None
            self._backstop.step_began(None)

    def _restart_clock(self) -> None:
        assert self._player
        self._seen = self._player.position
        self._since = time.monotonic()
        self._error = None
        self._backstop.step_began(self._episode)

    def _keep_ticking(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            was_absent = time.monotonic() - self._ticked > _ABSENCE_SECONDS
            with self._turn:
                thread = self._thread
                if thread and (was_absent or not self._is_in_same_step() or compiler.is_at_work(thread)):
                    self._restart_clock()
            if thread:
                self._tick(thread)
            self._ticked = time.monotonic()

    def _tick(self, thread: int) -> None:
        episode = self._episode
        seconds = time.monotonic() - self._since
        abandon = self._backstop.tick(Step(episode if episode < FIRST_CHECK else None, seconds))
        if self._error:
            if time.monotonic() - self._interrupted > _UNWINDING_SECONDS:
                self._interrupted = math.inf
                self._backstop.give_up(self._error)
        elif abandon:
            self._interrupt(thread, IsacError("the run is stopping"))
        elif seconds > self._timeout and (frame := sys._current_frames().get(thread)):
            cause = timeout_cause(self._timeout, last_place(traceback.extract_stack(frame)))
            self._interrupt(thread, EpisodeError(self._seen[0], cause))

    def _is_in_same_step(self) -> bool:
        return bool(self._thread and self._player and self._player.position == self._seen)

    def _interrupt(self, thread: int, error: IsacError) -> None:
        """Only the main thread can be woken from a blocking call. Another raises when it next runs Python."""
        with self._turn:
            if not self._is_in_same_step():
                return
            self._error = error
            self._interrupted = time.monotonic()
            if thread == threading.main_thread().ident:
                self._signalled = True
                interrupt_main_thread()
            else:
                _raise_in(thread, error)

    @contextlib.contextmanager
    def _handling_signal(self) -> Iterator[None]:
        """The signal is that of Ctrl-C, so any that the watchdog did not send is passed on."""
        previous = signal.getsignal(signal.SIGINT)

        def handle(*arguments: Any) -> None:
            if self._signalled:
                self._signalled = False
                if self._error and self._is_in_same_step():
                    raise Stalled(self._error)
            elif callable(previous):
                previous(*arguments)

        if threading.current_thread() is not threading.main_thread():
            yield
            return
        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.SIG_DFL if previous is None else previous)


def _raise_in(thread: int, error: IsacError) -> None:
    class StalledWithReason(Stalled):
        """Python takes a class, and makes the instance itself."""

        def __init__(self, *_: object) -> None:
            super().__init__(error)

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(StalledWithReason))


@contextlib.contextmanager
def supervision(timeout: float | None, doing: str) -> Iterator[Watchdog]:
    """A watchdog for simulation in this process, outside a run. In time it says what it is `doing`."""
    began = time.monotonic()
    due = began + LONG_SECONDS

    def tell(step: Step) -> None:
        nonlocal due
        if (now := time.monotonic()) > due:
            due = now + _NOTICE_SECONDS
            _log.warning("%s: %s so far%s", doing, duration(now - began), f"; {step}" if step.is_long else "")

    with (
        Monitor(doing, tell) as monitor,
        monitor.covering(),
        contextlib.closing(Watchdog(timeout, monitor)) as watchdog,
    ):
        yield watchdog


@contextlib.contextmanager
def watched(player: Player, timeout: float | None, doing: str = "simulating") -> Iterator[None]:
    """Around one player's work, under `supervision`."""
    with supervision(timeout, doing) as watchdog, watchdog.watching(player):
        yield
