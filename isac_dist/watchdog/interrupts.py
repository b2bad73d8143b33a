"""Ctrl-C, SIGTERM and `isac stop`, put off for a moment so that the run can stop between pieces of work."""

import os
import signal
import sys
import threading
from typing import Any, Self

_GRACE_SECONDS = 2.0
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupts:
    """The first signal sets `requested`. A second, or the end of the grace, raises KeyboardInterrupt.

    Outside the main thread there are no signals, and the end of the grace only sets `overdue`.
    """

    def __init__(self) -> None:
        self.requested = self.overdue = False
        self._previous: dict[signal.Signals, Any] = {}
        self._timer = threading.Timer(_GRACE_SECONDS, self._force)
        self._first = threading.Lock()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.getsignal(number) for number in _SIGNALS}
        self.install()
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel_forcing()
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def install(self) -> None:
        """Needed again after `ray.init`, which takes SIGTERM for itself."""
        for number in self._previous:
            signal.signal(number, self._handle)

    def cancel_forcing(self) -> None:
        """The run is already stopping, so no KeyboardInterrupt should cut its clean-up short."""
        self._timer.cancel()

    def request(self) -> None:
        """As a first signal does. For any thread."""
        self.requested = True
        if self._first.acquire(blocking=False):
            self._timer.start()

    def check(self) -> None:
        if self.requested:
            raise KeyboardInterrupt

    def _handle(self, *_: object) -> None:
        self.check()
        self.request()

    def _force(self) -> None:
        self.overdue = True
        if self._previous:
            interrupt_main_thread()


def interrupt_main_thread() -> None:
    """As Ctrl-C does, which also ends a sleep or another blocking call."""
    if sys.platform == "win32":  # There, `os.kill` would end the process.
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)
