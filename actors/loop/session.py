"""One `run` or `resume`: take the run's lease, do the work, and store the final status."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from isac_dist.actors.loop.driver import Driver
from isac_dist.actors.loop.failures import FailureHandler
from isac_dist.actors.loop.final_check import FinalCheck, has_default_check
from isac_dist.actors.loop.progress import Listener
from isac_dist.actors.loop.runner import Runner
from isac_dist.actors.placement.deployment import Deployment
from isac_dist.actors.shipping.bundle import KEPT_AS, Bundle
from isac_dist.actors.shipping.gathering import gather
from isac_dist.actors.shipping.kept_code import require_no_password
from isac_dist.core.description import Findings
from isac_dist.core.errors import Interrupted, IsacError, describe
from isac_dist.core.streams import Streams
from isac_dist.evaluation.outcome import outcome
from isac_dist.experiment import Experiment
from isac_dist.options.settings import Budget
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.ownership import LeaseHolder
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Lease, RunRecord
from isac_dist.storage.store.writer import RunWriter
from isac_dist.watchdog.interrupts import Interrupts

if TYPE_CHECKING:
    from isac_dist.actors.placement.jobs import Jobs

_PARTING_SECONDS = 3.0


class Session:
    def __init__(
        self, database: Database, experiment: Experiment, deployment: Deployment, keep_code: bool
    ) -> None:
        """With `keep_code`, a run on a cluster puts the user's files in the store."""
        self._database = database
        self._experiment = experiment
        self._deployment = deployment
        placement = deployment.placement
        location = database.location
        self._bundle = (
            None if placement.workers == 0 else gather(experiment, placement.include, location.path)
        )
        self._kept = self._bundle if keep_code and deployment.cpus is not None else None
        if self._kept:
            require_no_password(self._kept, location)
        database.patience = deployment.patience

    def run(
        self,
        claim: Callable[[], Lease],
        sign: Callable[[RunRecord, Bundle | None], list[str]],
        budget: Budget,
        listener: Listener | None,
    ) -> str:
        """Take the lease, work until the budget is spent or a job has the run, and return the run's name.

        `sign` records the run's code, with any files kept, as this user's. It returns what a job may run.
        """
        # The workers outlast the lease: when the machine is about to go, the status matters more.
        with Interrupts() as interrupts, contextlib.ExitStack() as workers:
            lease = claim()
            holder = LeaseHolder(self._database, lease, interrupts.request)
            with self._released_on_error(lease.run, holder, interrupts):
                reader = RunReader(self._database, lease.run)
                writer = RunWriter(self._database, lease)
                fingerprints = sign(reader.record(), self._kept)
                self._remember(reader, writer)
                if self._kept and self._kept.files:
                    writer.save_arrays(KEPT_AS, self._kept.to_arrays())
                if self._deployment.jobs:
                    self._hand_over(self._deployment.jobs, lease, fingerprints, interrupts)
                    holder.leave()
                    return lease.run
                driver = self._driver(reader, writer, holder, budget)
                pool = functools.partial(
                    self._deployment.pool, reader, lease, self._experiment, self._bundle, holder
                )
                runner = Runner(
                    driver,
                    lambda show: workers.enter_context(pool(show)),
                    holder,
                    interrupts,
                    listener,
                    self._deployment.advice(self._experiment.task.options),
                )
                runner.work()
                checked = self._check(reader, writer, driver, runner.work)
                holder.release("done", None, outcome(reader, self._experiment, checked))
        return lease.run

    def _hand_over(self, jobs: Jobs, lease: Lease, fingerprints: list[str], interrupts: Interrupts) -> None:
        from isac_dist.actors.placement.jobs import Ticket

        arg = self._experiment.task.options.arg
        ticket = Ticket.of(self._database.location, lease, self._deployment.placement, fingerprints, arg)
        jobs.hand_over(self._database, lease, ticket, interrupts.check)

    def _driver(self, reader: RunReader, writer: RunWriter, holder: LeaseHolder, budget: Budget) -> Driver:
        task = self._experiment.task
        streams = None if self._experiment.problem.functions else Streams(task.options.seed)
        handler = FailureHandler(reader, writer, self._deployment.placement, streams)
        return Driver(writer, holder, task, budget, handler)

    @contextlib.contextmanager
    def _released_on_error(self, name: str, holder: LeaseHolder, interrupts: Interrupts) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            interrupts.cancel_forcing()
            self._database.patience = _PARTING_SECONDS  # Without a status, the run is found dead anyway.
            interrupted = interrupts.requested or isinstance(error, KeyboardInterrupt)
            message = str(error) if isinstance(error, IsacError) else describe(error)
            with contextlib.suppress(IsacError):
                holder.release(
                    "interrupted" if interrupted else "failed", None if interrupted else message, {}
                )
            if interrupted:
                raise Interrupted(name) from None
            raise

    def _remember(self, reader: RunReader, writer: RunWriter) -> None:
        """Take on the run's own timeout and rule for failures, unless they were given anew.

        New ones are stored. So is a later owner's code, which was checked against the episodes beforehand.
        """
        placement = self._deployment.placement
        lasting = {"step_timeout": placement.step_timeout, "on_failure": placement.on_failure}
        given = {key: value for key, value in lasting.items() if value is not None}
        kept: dict[str, Any] = reader.record().description.get("placement", {}) | given
        findings: Findings = {"placement": kept} if given else {}
        if writer.lease.epoch > 1:
            findings["cleared"] = self._experiment.provenance()
        if findings:
            writer.describe(findings)
        self._deployment = dataclasses.replace(
            self._deployment, placement=dataclasses.replace(placement, **kept)
        )

    def _check(self, reader: RunReader, writer: RunWriter, driver: Driver, work: Callable[[], None]) -> range:
        """Play the final check, and return the numbers of its episodes."""
        options = self._experiment.task.options
        latest = reader.latest()
        if not (latest and (options.fresh or (latest[0].episodes and has_default_check(options)))):
            return range(0)
        check = FinalCheck(reader, options, latest[0])
        for parts in check.rounds():
            for part in parts:
                writer.add_policy(part.batch.first_policy, part.parameters)
            driver.check((part.batch, part.numbers) for part in parts)
            work()
        return check.stored()
