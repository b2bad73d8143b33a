"""One owner's time with a run: from its lease to its final status."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from isac_dist.actors.bundle import KEPT_AS
from isac_dist.actors.driver import Driver
from isac_dist.actors.final_check import FinalCheck, has_default_check
from isac_dist.actors.gathering import gather
from isac_dist.actors.interrupts import Interrupts
from isac_dist.actors.kept_code import require_no_password
from isac_dist.actors.outcome import outcome
from isac_dist.actors.pool import Pool
from isac_dist.actors.progress import Listener
from isac_dist.actors.site import Site
from isac_dist.errors import EpisodeError, Interrupted, IsacError, describe
from isac_dist.experiment import Experiment
from isac_dist.options import Budget
from isac_dist.storage.database import Database
from isac_dist.storage.ownership import Holder
from isac_dist.storage.reader import RunReader
from isac_dist.storage.records import Lease
from isac_dist.storage.writer import RunWriter
from isac_dist.streams import Streams

_PARTING_SECONDS = 3.0


class Session:
    def __init__(self, database: Database, experiment: Experiment, site: Site, keep_code: bool) -> None:
        """With `keep_code`, a run on a cluster puts the user's files in the store."""
        self._database, self._experiment, self._site = database, experiment, site
        placement, location = site.placement, database.location
        self._bundle = (
            None if placement.workers == 0 else gather(experiment, placement.include, location.path)
        )
        self._kept = self._bundle if keep_code and site.cpus is not None else None
        if self._kept:
            require_no_password(self._kept, location)
        database.patience = site.patience

    def run(self, claim: Callable[[], Lease], budget: Budget, listener: Listener | None) -> str:
        """Take the lease, work until the budget is spent or a job has the run, and return the run's name."""
        # The workers outlast the lease: when the machine is about to go, the status matters more.
        with Interrupts() as interrupts, contextlib.ExitStack() as workers:
            lease = claim()
            holder, reader = (
                Holder(self._database, lease, interrupts.request),
                RunReader(self._database, lease.run),
            )
            with self._released_on_error(lease.run, holder, interrupts):
                if self._kept and self._kept.files:
                    RunWriter(self._database, lease).save_arrays(KEPT_AS, self._kept.to_arrays())
                if self._site.jobs:
                    self._site.jobs.hand_over(self._database, lease, self._site.placement, interrupts.check)
                    holder.leave()
                    return lease.run
                start = self._site.pool(reader, lease, self._experiment, self._bundle, holder.note)
                pool = functools.cache(lambda: workers.enter_context(start))
                driver = Driver(reader, holder, self._experiment.task.options, budget)
                work = functools.partial(_work, driver, pool, holder, interrupts, listener)
                work()
                checked = self._check(reader, lease, driver, work)
                holder.release("done", None, outcome(reader, self._experiment, checked))
        return lease.run

    @contextlib.contextmanager
    def _released_on_error(self, name: str, holder: Holder, interrupts: Interrupts) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            interrupts.stop_insisting()
            self._database.patience = _PARTING_SECONDS  # Without a status, the run is found dead anyway.
            interrupted = interrupts.requested or isinstance(error, KeyboardInterrupt)
            if isinstance(error, EpisodeError):
                error.advice = self._replay_advice(name, error.episode)
            message = str(error) if isinstance(error, IsacError) else describe(error)
            with contextlib.suppress(IsacError):
                holder.release(
                    "interrupted" if interrupted else "failed", None if interrupted else message, {}
                )
            if interrupted:
                raise Interrupted(name) from None
            raise

    def _check(self, reader: RunReader, lease: Lease, driver: Driver, work: Callable[[], None]) -> range:
        """Play the final check, and return the numbers of its episodes."""
        options, latest = self._experiment.task.options, reader.latest()
        if not (latest and (options.fresh or has_default_check(options))):
            return range(0)
        check = FinalCheck(reader, options, latest[0])
        for numbers in check.rounds():
            RunWriter(self._database, lease).add_policy(check.batch.first_policy, latest[0].parameters)
            driver.check(check.batch, numbers)
            work()
        return check.stored()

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
                holder.require_lease()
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
    interrupts.check()
