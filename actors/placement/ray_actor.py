"""The Ray actor that holds one worker. It takes on the driver's paths and files before it loads any code."""

import contextlib
import os
import signal
import sys
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import ray

from isac_dist.actors.shipping.bundle import Bundle, under
from isac_dist.actors.workers.messages import Reply, Request
from isac_dist.core.compiling import kernel
from isac_dist.core.errors import InputError, IsacError, describe
from isac_dist.core.scratch import private_folder
from isac_dist.storage.store.liveness import this_machine


class DriverContext(NamedTuple):
    """The driver's surroundings. On another machine, only the bundle applies."""

    bundle: Bundle
    machine: str
    python: str
    home: str
    path: list[str]

    @classmethod
    def around(cls, bundle: Bundle) -> DriverContext:
        return cls(bundle, this_machine(), sys.executable, str(Path.home()), list(map(os.fspath, sys.path)))

    def enter(self) -> str:
        """Returns the prefix under which the user's files are."""
        near = self.machine == this_machine()
        if near and Path.home() == private_folder():
            os.environ.update(HOME=self.home, USERPROFILE=self.home)
        if near and self.python == sys.executable:
            sys.path[:0] = [entry for entry in self.path if entry not in sys.path]
        # On the driver's machine, a data file that differs is one that the simulator writes.
        prefix = self.bundle.place(copy=self.bundle.differs(self.bundle.code if near else self.bundle.files))
        with contextlib.suppress(OSError):
            os.chdir(under(prefix, self.bundle.folder))
        return prefix


class WorkerActor:
    def __init__(self) -> None:
        self._worker: Any = None

    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def start(self, context: DriverContext, payload: bytes, parts: dict[str, Any]) -> Reply:
        """`payload` is the worker's class and its Setup, pickled. `parts` are more keywords for the class."""
        return Reply.of(self._start, context, payload, parts)

    def handle(self, request: Request) -> Reply:
        return Reply.of(self._worker.handle, request)

    def _start(self, context: DriverContext, payload: bytes, parts: dict[str, Any]) -> None:
        if sys.platform != "win32":  # Ray starts its processes with the watchdog's signal blocked.
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _load_numba()
        prefix = context.enter()
        try:
            make, setup = cloudpickle.loads(payload)
        except Exception as error:
            raise InputError(f"a worker cannot load the simulator or the policy: {describe(error)}") from None
        setup = setup._replace(options=context.bundle.options(setup.options, prefix))
        try:
            self._worker = make(setup, **parts)
        except IsacError as error:
            if prefix and isinstance(error.__cause__, FileNotFoundError | ImportError):
                advice = "Send a file with --include; install a library on every node"
                raise InputError(f"on a worker's node, {error}. {advice}.") from None
            raise

    def close(self) -> None:
        if self._worker:
            self._worker.close()


@kernel
def _load_numba() -> None:
    """A process's first kernel is slow to load. Here all actors wait for that at once, not in turn."""
