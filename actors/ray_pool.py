"""Workers as Ray actors. Ray retries nothing: a lost actor is replaced, and the driver decides the rest."""

import os
import sys
from pathlib import Path
from typing import Any

import cloudpickle
import ray

from isac_dist.actors.host import Host, Scene
from isac_dist.actors.learner import LearnerWorker
from isac_dist.actors.messages import Setup, WorkerLost
from isac_dist.actors.pool import LEARNER
from isac_dist.actors.simulator import SimulatorWorker
from isac_dist.errors import InputError, IsacError, describe

_MAX_FAILED_STARTS = 3


class RayPool:
    def __init__(self, setup: Setup, workers: int) -> None:
        self._scene = Scene(str(Path.home()), str(Path.cwd()), [os.fspath(entry) for entry in sys.path])
        for_learner = setup._replace(
            objects={key: value for key, value in setup.objects.items() if key != "problem"}
        )
        try:
            self._payloads = [
                cloudpickle.dumps(job) for job in ((SimulatorWorker, setup), (LearnerWorker, for_learner))
            ]
        except Exception as error:
            advice = "Pass a function that builds it, name its file, or use workers=0"
            raise InputError(
                f"an object cannot be sent to the workers ({describe(error)}). {advice}."
            ) from error
        self._host: Any = ray.remote(Host)
        self._actors: dict[int, Any] = {}
        self._starting: dict[Any, int] = {}
        self._calls: dict[Any, int] = {}
        self._failed_starts = dict.fromkeys(range(LEARNER, workers), 0)
        for worker in self._failed_starts:
            self._spawn(worker)

    def simulators(self) -> list[int]:
        starting = set(self._starting.values())
        return [worker for worker in self._actors if worker != LEARNER and worker not in starting]

    def submit(self, worker: int, method: str, *arguments: Any) -> None:
        self._calls[self._actors[worker].call.remote(method, *arguments)] = worker

    def wait(self, seconds: float) -> list[tuple[int, Any]]:
        # A start is listed first, so that its failure is seen before that of a call queued behind it.
        ready, _ = ray.wait([*self._starting, *self._calls], timeout=seconds)
        if not ready:
            return []
        try:
            result = ray.get(ready[0])
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            result = WorkerLost(type(error).__name__)
        if ready[0] in self._starting:
            return self._started(self._starting.pop(ready[0]), result)
        worker = self._calls.pop(ready[0])
        return self._replace(worker, result, True) if isinstance(result, WorkerLost) else [(worker, result)]

    def close(self) -> None:
        for actor in self._actors.values():
            ray.kill(actor)

    def _spawn(self, worker: int) -> None:
        # The learner works while the simulators wait, so it needs no processor of its own.
        actor = self._actors[worker] = self._host.options(num_cpus=int(worker != LEARNER)).remote(self._scene)
        self._starting[actor.start.remote(self._payloads[worker == LEARNER])] = worker

    def _started(self, worker: int, result: Any) -> list[tuple[int, Any]]:
        if isinstance(result, IsacError):
            raise result
        self._failed_starts[worker] = 0 if result is None else self._failed_starts[worker] + 1
        if self._failed_starts[worker] >= _MAX_FAILED_STARTS:
            raise IsacError(f"a worker died {_MAX_FAILED_STARTS} times while starting ({result.reason})")
        return [] if result is None else self._replace(worker, result, worker in self._calls.values())

    def _replace(self, worker: int, lost: WorkerLost, was_busy: bool) -> list[tuple[int, Any]]:
        ray.kill(self._actors[worker])
        self._calls = {call: owner for call, owner in self._calls.items() if owner != worker}
        self._starting = {call: owner for call, owner in self._starting.items() if owner != worker}
        self._spawn(worker)
        return [(worker, lost)] if was_busy else []
