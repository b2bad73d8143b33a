"""One owner's time with a run: from its lease to its final status."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from isac_dist.actors.driver import Driver
from isac_dist.actors.interrupts import Interrupts
from isac_dist.actors.messages import Setup
from isac_dist.actors.pool import LocalPool, Pool
from isac_dist.actors.progress import Listener
from isac_dist.episodes import FIRST_CHECK
from isac_dist.errors import EpisodeError, Interrupted, IsacError, describe
from isac_dist.estimators import importance
from isac_dist.experiment import Experiment
from isac_dist.options import Budget, Placement
from isac_dist.storage.database import Database
from isac_dist.storage.ownership import Holder
from isac_dist.storage.reader import RunReader
from isac_dist.storage.records import Batch, Lease
from isac_dist.storage.writer import RunWriter
from isac_dist.streams import Streams


class Session:
    def __init__(self, database: Database, experiment: Experiment, placement: Placement) -> None:
        self._database, self._experiment, self._placement = database, experiment, placement

    def run(self, claim: Callable[[], Lease], budget: Budget, listener: Listener | None) -> str:
        """Take the lease, work until the budget is spent, and return the run's name."""
        with Interrupts() as interrupts:
            lease = claim()
            holder, reader = (
                Holder(self._database, lease, interrupts.request),
                RunReader(self._database, lease.run),
            )
            try:
                driver = Driver(reader, holder, self._experiment.task.options, budget)
                with contextlib.ExitStack() as stack:
                    pool = functools.cache(lambda: stack.enter_context(self._pool(reader, lease)))
                    _work(driver, pool, holder, interrupts, listener)
                    if check := self._plan_check(reader, lease):
                        driver.check(check)
                        _work(driver, pool, holder, interrupts, listener)
                holder.release("done", None, self._outcome(reader, check))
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

    @contextlib.contextmanager
    def _pool(self, reader: RunReader, lease: Lease) -> Iterator[Pool]:
        task, workers = self._experiment.task, self._placement.workers
        description, timeout = reader.record().description, self._placement.step_timeout
        setup = Setup(self._database.location, lease, task.options, description, task.objects, timeout)
        if workers == 0:
            with contextlib.closing(LocalPool(setup, self._experiment.problem)) as local:
                yield local
            return
        from isac_dist.actors.local_ray import local_ray
        from isac_dist.actors.ray_pool import RayPool

        workers = workers or min(_processors(), task.options.width or task.options.batch or 1)
        with local_ray(workers + 1), contextlib.closing(RayPool(setup, workers)) as remote:
            yield remote

    def _plan_check(self, reader: RunReader, lease: Lease) -> Batch | None:
        """Fresh episodes of the final policy, numbered by how far the run has come and by nothing else."""
        fresh, latest = self._experiment.task.options.fresh, reader.latest()
        if not (fresh and latest):
            return None
        check = Batch(0, FIRST_CHECK + latest[0].episodes * fresh, fresh, FIRST_CHECK + latest[0].episodes, 1)
        RunWriter(self._database, lease).add_policy(check.first_policy, latest[0].parameters)
        return check

    def _outcome(self, reader: RunReader, check: Batch | None) -> dict[str, Any]:
        latest = reader.latest()
        outcome: dict[str, Any] = {
            "exact": self._experiment.exact_value(np.array(latest[0].parameters)) if latest else None
        }
        if check:
            gamma = self._experiment.task.options.gamma
            returns, lengths = np.hstack(
                [(part.returns(gamma), part.lengths) for part in reader.chunks(check.numbers)]
            )
            estimate = importance.weighted(np.zeros(len(returns)), returns)
            outcome["fresh"] = estimate.as_json() | {"episodes": len(returns), "steps": int(lengths.sum())}
        return outcome

    def _replay_advice(self, name: str, episode: int) -> str:
        advice = f"Every stored episode is kept. To replay it in one process: isac resume {name} --workers 0"
        if self._experiment.problem.functions:
            return advice
        seed = Streams(self._experiment.task.options.seed).reset_seed(episode)
        return f"It began with reset(seed={seed}). {advice}"


def _work(
    driver: Driver,
    pool: Callable[[], Pool],
    holder: Holder,
    interrupts: Interrupts,
    listener: Listener | None,
) -> None:
    """`pool` starts the workers when it is first called, so that a run with nothing to do starts none."""
    try:
        if driver.has_work:
            pool()
            interrupts.install()
            while not pool().simulators() and not interrupts.requested:
                pool().wait(0.2)
            holder.start_clock()
        while not interrupts.overdue and (
            driver.is_waiting or (driver.has_work and not interrupts.requested)
        ):
            holder.require_lease()
            driver.step(pool(), hand_out=not interrupts.requested)
            if listener:
                listener(driver.progress())
    finally:
        if interrupts.requested:
            interrupts.stop_insisting()
    if interrupts.requested:
        raise KeyboardInterrupt


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
