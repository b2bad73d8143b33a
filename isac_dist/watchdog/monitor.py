"""Starting and informing the monitor: a small second process, whose code is in `monitor_process`.

While a simulator holds the GIL, no thread of its process can send the run's heartbeat, show progress or
answer Ctrl-C. The monitor then does those things.
"""

import contextlib
import logging
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import isac_dist
from isac_dist.core.errors import IsacError
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.records import Lease
from isac_dist.watchdog.monitor_process import NO_EPISODE, MonitorSettings, SharedState
from isac_dist.watchdog.slow_step import Step

_PROGRAM = "from isac_dist.watchdog.monitor_process import main; main()"

_log = logging.getLogger(__name__)


class Monitor:
    """A watchdog's Backstop. With a `run` it also keeps that run's heartbeat, and passes on `isac stop`."""

    def __init__(
        self,
        label: str | None,
        on_tick: Callable[[Step], None],
        run: tuple[Location, Lease] | None = None,
        on_stop: Callable[[], None] = lambda: None,
        skips: bool = False,
    ) -> None:
        """`label` begins its lines of progress; with None it prints none. `skips`: see MonitorSettings."""
        self._on_tick = on_tick
        self._on_stop = on_stop
        self._in_main_thread = threading.current_thread() is threading.main_thread()
        store = pickle.dumps(run) if run else None
        self._settings = MonitorSettings(os.getpid(), label, store, self._in_main_thread, skips)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            file.write(bytes(SharedState()))
            self._shared = SharedState.from_buffer(mmap.mmap(file.fileno(), 0))
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=file,
                bufsize=0,
                env=os.environ | {"PYTHONPATH": _path_to_this_package()},
                start_new_session=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stdin
            pickle.dump(self._settings, process.stdin)
            # At a prompt or in a notebook, Ctrl-C must not cost the user their whole session.
            if self._in_main_thread and not hasattr(sys, "ps1"):
                stack.enter_context(_signals_sent_to(process.stdin.fileno()))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @contextlib.contextmanager
    def covering(self, seconds: float = 0.0, attempt: int | None = None) -> Iterator[None]:
        """Around a call that may hold the GIL. `seconds` is the run's clock; a failure has `attempt`."""
        shared = self._shared
        shared.attempt = NO_EPISODE if attempt is None else attempt
        shared.ticked = time.monotonic()
        shared.clock_zero = shared.ticked - seconds
        shared.call_began = shared.ticked
        try:
            yield
        finally:
            shared.call_began = 0
            if shared.stop_requested:
                self._on_stop()

    @property
    def seconds_covering(self) -> float:
        return time.monotonic() - began if (began := self._shared.call_began) else 0.0

    def enforce(self, timeout: float) -> None:
        self._shared.timeout = timeout

    def step_began(self, episode: int | None) -> None:
        self._shared.episode = NO_EPISODE if episode is None else episode
        self._shared.step_began = 0 if episode is None else time.monotonic()

    def tick(self, step: Step) -> bool:
        self._shared.ticked = time.monotonic()
        if self._shared.stop_requested:
            self._on_stop()
        self._on_tick(step)
        return bool(self._shared.stop_requested) and not self._in_main_thread

    def give_up(self, error: IsacError) -> None:
        if not (self._in_main_thread and self._shared.timeout):  # Otherwise the monitor ends this process.
            _log.warning("%s. The step cannot be interrupted, so it goes on.", str(error).rstrip("."))


@contextlib.contextmanager
def _signals_sent_to(pipe: int) -> Iterator[None]:
    """Python writes each signal's number there at once, which needs no GIL."""
    if sys.platform != "win32":
        os.set_blocking(pipe, False)
    previous = signal.set_wakeup_fd(pipe, warn_on_full_buffer=False)
    _forwarding.append(previous)
    try:
        yield
    finally:
        _forwarding.pop()
        signal.set_wakeup_fd(previous)


_forwarding: list[int] = []
if sys.platform != "win32":  # The signals of a child that the simulator forks are not this process's.
    os.register_at_fork(after_in_child=lambda: _forwarding and signal.set_wakeup_fd(-1))


def _path_to_this_package() -> str:
    return os.pathsep.join(
        filter(None, [str(Path(isac_dist.__file__).parents[1]), os.environ.get("PYTHONPATH")])
    )
