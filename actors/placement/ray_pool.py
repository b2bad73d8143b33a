"""Workers as Ray actors. Ray retries nothing: a lost actor is replaced, and the driver decides the rest."""

import contextlib
import itertools
import queue
from collections import Counter
from concurrent.futures import Future
from typing import Any

import cloudpickle
import ray
from ray.exceptions import ActorUnavailableError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from isac_dist.actors.placement.pool import LEARNER
from isac_dist.actors.placement.ray_actor import DriverContext, WorkerActor
from isac_dist.actors.placement.scaling import Scaling, dead_nodes
from isac_dist.actors.placement.step_reports import ActorBackstop, StepClocks, StepReports
from isac_dist.actors.shipping.bundle import Bundle
from isac_dist.actors.workers import relay
from isac_dist.actors.workers.learner import LearnerWorker
from isac_dist.actors.workers.messages import Reply, Request, Setup, StoreUnseen, WorkerLost
from isac_dist.actors.workers.simulator import SimulatorWorker
from isac_dist.core.errors import InputError, IsacError
from isac_dist.storage.store.database import Database
from isac_dist.watchdog.slow_step import Step

_MAX_FAILED_STARTS = 3
_CLOSING_SECONDS = 10.0  # For simulators to leave their steps and run their `close`, before they are killed.


class RayPool:
    def __init__(self, database: Database, setup: Setup, bundle: Bundle, scaling: Scaling) -> None:
        self._database = database
        self._access = setup.access
        self._scaling = scaling
        for_learner = setup._replace(objects={k: v for k, v in setup.objects.items() if k != "problem"})
        jobs = (SimulatorWorker, setup), (LearnerWorker, for_learner)
        self._context = ray.put(DriverContext.around(bundle))
        self._payloads = [ray.put(cloudpickle.dumps(job)) for job in jobs]
        self._actor_class: Any = ray.remote(WorkerActor)
        self._actors: dict[int, Any] = {}
        self._relays: dict[int, Any] = {}
        self._starting: dict[int, Request | None] = {}  # Each with any request that waits for it.
        self._answers: queue.SimpleQueue[tuple[int, Future[Any]]] = queue.SimpleQueue()
        self._failed_starts = Counter[int]()
        self._serials = itertools.count()
        self._reports = StepReports(f"{scaling.namespace}-{setup.access.lease.epoch}")
        self._clocks = StepClocks(self._reports)
        self._nodes: dict[int, Future[str]] = {}
        self._kill_earlier_actors()
        self._spawn(LEARNER)
        self._grow()

    def simulators(self) -> list[int]:
        return [worker for worker in self._actors if worker != LEARNER and worker not in self._starting]

    def submit(self, worker: int, request: Request) -> None:
        if worker in self._starting:
            self._starting[worker] = request
            return
        if worker != LEARNER:
            self._clocks.called(worker)
        self._expect(worker, self._actors[worker].handle.remote(request))

    def wait(self, seconds: float) -> list[tuple[int, Reply]]:
        if self._scaling.is_due():
            self._grow()
        try:
            ready = [self._answers.get(timeout=seconds)]
        except queue.Empty:
            return []
        ready += [self._answers.get() for _ in range(self._answers.qsize())]
        replies = []
        for worker, future in ready:
            reply = self._reply(worker, future)
            self._clocks.answered(worker)
            if worker in self._starting:
                self._started(worker, reply.error)
                continue
            if isinstance(reply.error, WorkerLost):
                self._spawn(worker)
            replies.append((worker, reply))
        return replies

    def slowest(self) -> Step | None:
        return self._clocks.slowest()

    def close(self) -> None:
        try:
            with contextlib.suppress(RayError):
                self._reports.announce_closing()
                closing = [self._actors[worker].close.remote() for worker in self._placed()]
                ray.wait(closing, num_returns=len(closing), timeout=_CLOSING_SECONDS)
                self._reports.clear()
        finally:
            for actor in [*self._actors.values(), *self._relays.values()]:
                ray.kill(actor)

    def _placed(self) -> list[int]:
        """The simulators that have a process, though they may still be building the problem."""
        return [worker for worker in self._actors if worker != LEARNER and self._node(worker)]

    def _node(self, worker: int) -> str | None:
        answer = self._nodes[worker]
        return answer.result() if answer.done() and not answer.exception() else None

    def _reply(self, worker: int, future: Future[Reply]) -> Reply:
        try:
            return future.result()
        except RayTaskError as error:
            raise error.cause from error
        except RayError as error:
            # A live node reports the death of its own process. Otherwise Ray first marks the node as dead.
            with_node = isinstance(error, ActorUnavailableError) or self._node(worker) in dead_nodes()
            return Reply(error=WorkerLost(" ".join(str(error).split()), with_node))

    def _expect(self, worker: int, call: Any) -> None:
        """By a queue, since each `ray.wait` takes time in proportion to all the calls that are out."""
        call.future().add_done_callback(lambda future: self._answers.put((worker, future)))

    def _grow(self) -> None:
        for worker in range(len(self._actors) - 1, self._scaling.review(len(self._placed()))):
            self._spawn(worker)

    def _spawn(self, worker: int) -> None:
        if worker in self._actors:
            ray.kill(self._actors[worker])
        # The learner takes no processor, so that a small cluster has room for it. Beside the driver, it
        # is lost only with it. A SQLite file holds every worker there.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        strategy = here if worker == LEARNER or self._access.location.path else "DEFAULT"
        self._actors[worker] = self._actor_class.options(
            num_cpus=int(worker != LEARNER), scheduling_strategy=strategy, **self._naming()
        ).remote()
        self._nodes[worker] = self._actors[worker].node.remote().future()
        self._start(worker)

    def _start(self, worker: int) -> None:
        self._starting.setdefault(worker, None)
        payload = self._payloads[worker == LEARNER]
        parts: dict[str, Any] = (
            {} if worker == LEARNER else {"backstop": ActorBackstop(self._reports, worker)}
        )
        if shared := self._relay(worker):
            parts["store"] = relay.RelayedStoreClient(shared)
        self._expect(worker, self._actors[worker].start.remote(self._context, payload, parts))

    def _started(self, worker: int, error: IsacError | None) -> None:
        match error:
            case None:
                del self._failed_starts[worker]
                if request := self._starting.pop(worker):
                    self.submit(worker, request)
            case StoreUnseen():
                self._database.await_server()  # If the driver cannot reach it, no worker is at fault.
                self._count_failed_start(worker, InputError(str(error)))
                self._start(worker)
            case WorkerLost():
                if not error.with_node:
                    advice = "Every node needs the same version of isac-dist"
                    self._count_failed_start(
                        worker, IsacError(f"workers die as they start. {advice}. {error}")
                    )
                self._spawn(worker)
            case _:
                raise error

    def _count_failed_start(self, worker: int, error: IsacError) -> None:
        self._failed_starts[worker] += 1
        if self._failed_starts[worker] >= _MAX_FAILED_STARTS:
            raise error

    def _relay(self, worker: int) -> Any:
        number = self._scaling.relay_of(worker, relay.SIMULATORS_EACH)
        if number is not None and number not in self._relays:
            actor: Any = ray.remote(relay.Relay)
            self._relays[number] = actor.options(
                num_cpus=0,
                max_restarts=-1,
                max_task_retries=-1,
                scheduling_strategy="SPREAD",
                **self._naming(),
            ).remote(self._access)
        return None if number is None else self._relays[number]

    def _naming(self) -> dict[str, str]:
        return {
            "namespace": self._scaling.namespace,
            "name": f"{self._access.lease.epoch}-{next(self._serials)}",
        }

    def _kill_earlier_actors(self) -> None:
        """The actors of a frozen owner can write nothing, but would hold their processors for ever."""
        for actor in ray.util.list_named_actors(all_namespaces=True):
            ours = isinstance(actor, dict) and actor["namespace"] == self._scaling.namespace
            if ours and int(actor["name"].partition("-")[0]) < self._access.lease.epoch:
                with contextlib.suppress(ValueError):  # It has gone meanwhile.
                    ray.kill(ray.get_actor(**actor))
