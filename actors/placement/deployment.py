"""Where a run's work is placed: in this process, on a Ray of its own, on a cluster, or in a job."""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from isac_dist.actors.placement.in_process import InProcessPool
from isac_dist.actors.placement.pool import WorkerPool
from isac_dist.actors.shipping.bundle import Bundle
from isac_dist.actors.workers.messages import Access, Setup
from isac_dist.experiment import Experiment
from isac_dist.options.keywords import MAX_WORKERS
from isac_dist.options.settings import LEAST_WIDTH, Options, Placement
from isac_dist.storage.store.database import PATIENCE, Database
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.ownership import LeaseHolder
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Lease

if TYPE_CHECKING:
    from isac_dist.actors.placement.jobs import Jobs

_CLUSTER_PATIENCE = 3600.0


@dataclass(frozen=True)
class Deployment:
    placement: Placement
    cpus: int | None = None
    """The cluster's, if there is one."""
    jobs: Jobs | None = None

    @classmethod
    @contextlib.contextmanager
    def reached(cls, placement: Placement, location: Location) -> Iterator[Deployment]:
        """Before anything is stored, so that a wrong address leaves no run behind."""
        location.require_lasting()
        if placement.submit:
            from isac_dist.actors.placement.jobs import Jobs

            location.require_server("a job runs on another machine")
            jobs = Jobs(placement.address)
            yield cls(placement, jobs.cpus(), jobs)
        elif placement.address or (placement.workers != 0 and _ray_is_running()):
            from isac_dist.actors.placement.cluster import joined

            with joined(placement.address, location) as cpus:
                yield cls(placement, cpus)
        else:
            yield cls(placement)

    @property
    def width(self) -> int:
        return min(max(LEAST_WIDTH, self.placement.workers or self.cpus or 0), MAX_WORKERS)

    @property
    def patience(self) -> float:
        """Nobody is there to resume a run on a cluster, so it waits longer for its store."""
        return self.placement.store_timeout or (PATIENCE if self.cpus is None else _CLUSTER_PATIENCE)

    @contextlib.contextmanager
    def pool(
        self,
        reader: RunReader,
        lease: Lease,
        experiment: Experiment,
        bundle: Bundle | None,
        holder: LeaseHolder,
        show: Callable[[], None] | None,
    ) -> Iterator[WorkerPool]:
        task = experiment.task
        database = reader.database
        record = reader.record()
        access = Access(database.location, lease, self.patience)
        setup = Setup(access, task.options, record.description, task.objects, self.placement.step_timeout)
        if bundle is None:
            skips = self.placement.passes_failures
            with contextlib.closing(InProcessPool(setup, experiment.problem, holder, show, skips)) as local:
                yield local
            return
        from isac_dist.actors.placement.local_ray import local_ray
        from isac_dist.actors.placement.ray_pool import RayPool
        from isac_dist.actors.placement.scaling import Scaling

        most = self._most(task.options)
        follows = self.cpus is not None and not self.placement.workers
        namespace = "isac-" + hashlib.sha256(f"{record.name} {record.created}".encode()).hexdigest()[:20]
        scaling = Scaling(namespace, most, follows, self._connections(database), holder.note)
        start = functools.partial(RayPool, database, setup, bundle, scaling)
        with local_ray(most + 1), contextlib.closing(start()) as remote:
            yield remote

    def advice(self, options: Options) -> str | None:
        """What would use the processors that this run leaves idle, if it leaves any."""
        cpus = self.cpus or processors()
        busy = min(1 if self.placement.workers == 0 else self._most(options), cpus)
        room = (options.width or options.batch or 1) * (1 + options.lag)
        if options.source or min(busy, room) >= cpus:
            return None
        idle = f"this run keeps at most {min(busy, room)} of {cpus} cores busy"
        if room >= cpus:
            return f"{idle}; stop it, and resume it with --workers {cpus}, to use them all"
        if options.batch:
            return f"{idle}; a new run with --batch {cpus} or more would use them all"
        return f"{idle}; a new run with --workers {cpus} would use them all, and --source reuses this one"

    def _most(self, options: Options) -> int:
        """Unless the user says, no more simulators than there can be episodes to play at once."""
        if self.placement.workers or options.source:
            return self.placement.workers or 1
        if self.cpus is None:
            return min(processors(), (options.width or options.batch or 1) * (1 + options.lag))
        return min((options.batch or MAX_WORKERS) * (1 + options.lag), MAX_WORKERS)

    def _connections(self, database: Database) -> int | None:
        """By default a third of those that are free, which leaves room for readers and for other runs."""
        spare = database.spare_connections()
        return None if spare is None else self.placement.connections or max(spare // 3, 1)


def _ray_is_running() -> bool:
    return bool((ray := sys.modules.get("ray")) and ray.is_initialized())


def processors() -> int:
    return os.process_cpu_count() or 1
