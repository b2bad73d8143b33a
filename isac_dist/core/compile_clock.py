"""The time in which Numba compiles or loads machine code, which is not held against any step."""

import threading
import time
from collections import Counter

from numba.core import event


class _CompileClock(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self.seconds = 0.0
        """So far in this process."""
        self._depths: Counter[int] = Counter()

    def is_at_work(self, thread: int) -> bool:
        return self._depths[thread] > 0

    def on_start(self, _: object) -> None:
        self._enter(1)

    def on_end(self, _: object) -> None:
        self._enter(-1)

    def _enter(self, levels: int) -> None:
        thread = threading.get_ident()
        if not self._depths[thread]:
            self._began = time.perf_counter()
        self._depths[thread] += levels
        if not self._depths[thread]:
            self.seconds += time.perf_counter() - self._began


compiler = _CompileClock()
event.register("numba:compiler_lock", compiler)


def working_seconds() -> float:
    """A clock that leaves compiling out."""
    return time.perf_counter() - compiler.seconds
