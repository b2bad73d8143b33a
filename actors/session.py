"""One owner's time with a run: from its lease to its final status."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from isac_dist.actors.driver import Driver, Progress
from isac_dist.actors.interrupts import Interrupts
from isac_dist.actors.messages import Setup
from isac_dist.actors.pool import LocalPool, Pool
from isac_dist.errors import EpisodeError, Interrupted, IsacError, describe
from isac_dist.experiment import Experiment
from isac_dist.options import Budget, Placement
from isac_dist.storage.database import Database
from isac_dist.storage.ownership import Holder
from isac_dist.storage.reader import RunReader
from isac_dist.storage.records import Lease
from isac_dist.streams import Streams

Listener = Callable[[Progress], None]


class Session:
    def __init__(self, database: Database, experiment: Experiment, placement: Placement) -> None:
        self._database, self._experiment, self._placement = database, experiment, placement

    def run(self, claim: Callable[[], Lease], budget: Budget, listener: Listener | None) -> str:
        """Take the lease, work until the budget is spent, and return the run's name."""
        with Interrupts() as interrupts:
            lease = claim()
            holder, reader = Holder(self._database, lease), RunReader(self._database, lease.run)
            try:
                driver = Driver(reader, holder, self._experiment.task.options, budget)
                self._work(driver, holder, lease, interrupts, listener or (lambda progress: None))
                holder.release("done", None, self._outcome(reader))
            except BaseException as error:
                interrupts.stop_insisting()
                if interrupts.requested or isinstance(error, KeyboardInterrupt):
                    holder.release("interrupted", None, {})
                    raise Interrupted(lease.run) from None
                if isinstance(error, EpisodeError):
                    error.advice = self._replay_advice(lease.run, error.episode)
                with contextlib.suppress(IsacError):
                    holder.release(
                        "failed", str(error) if isinstance(error, IsacError) else describe(error), {}
                    )
                raise
        return lease.run

    def _work(
        self, driver: Driver, holder: Holder, lease: Lease, interrupts: Interrupts, listener: Listener
    ) -> None:
        listener(driver.progress())
        if not driver.has_work:
            return
        with self._pool(lease) as pool:
            interrupts.install()
            try:
                while not pool.simulators() and not interrupts.requested:
                    pool.wait(0.2)
                holder.start_clock()
                while driver.is_waiting or (driver.has_work and not interrupts.requested):
                    driver.step(pool, hand_out=not interrupts.requested)
                    listener(driver.progress())
            finally:
                interrupts.stop_insisting()
        if interrupts.requested:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def _pool(self, lease: Lease) -> Iterator[Pool]:
        task, workers = self._experiment.task, self._placement.workers
        setup = Setup(self._database.location, lease, task, self._placement.step_timeout)
        if workers == 0:
            with contextlib.closing(LocalPool(setup, self._experiment.problem)) as local:
                yield local
            return
        from isac_dist.actors.local_ray import local_ray
        from isac_dist.actors.ray_pool import RayPool

        workers = workers or min(_processors(), task.options.batch or 1)
        with local_ray(workers + 1), contextlib.closing(RayPool(setup, workers)) as remote:
            yield remote

    def _outcome(self, reader: RunReader) -> dict[str, Any]:
        latest = reader.latest()
        exact = self._experiment.exact_value(np.array(latest[0].parameters)) if latest else None
        return {} if exact is None else {"exact": exact}

    def _replay_advice(self, name: str, episode: int) -> str:
        advice = f"Every stored episode is kept. To replay it in one process: isac resume {name} --workers 0"
        if self._experiment.problem.functions:
            return advice
        seed = Streams(self._experiment.task.options.seed).reset_seed(episode)
        return f"It began with reset(seed={seed}). {advice}"


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
