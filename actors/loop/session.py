"""One owner's time with a run: from its lease to its final status."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from isac_dist.actors.loop.driver import Driver
from isac_dist.actors.loop.failures import FailureHandler
from isac_dist.actors.loop.final_check import FinalCheck, has_default_check
from isac_dist.actors.loop.progress import Listener
from isac_dist.actors.loop.runner import Runner
from isac_dist.actors.placement.deployment import Deployment
from isac_dist.actors.shipping.bundle import KEPT_AS
from isac_dist.actors.shipping.gathering import gather
from isac_dist.actors.shipping.kept_code import require_no_password
from isac_dist.core.errors import Interrupted, IsacError, describe
from isac_dist.core.streams import Streams
from isac_dist.evaluation.outcome import outcome
from isac_dist.experiment import Experiment
from isac_dist.options.settings import Budget
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.ownership import LeaseHolder
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Lease
from isac_dist.storage.store.writer import RunWriter
from isac_dist.watchdog.interrupts import Interrupts

KEPT = {"step_timeout", "on_failure"}
"""The placement's settings that describe the simulator, and so stay with the run."""

_PARTING_SECONDS = 3.0


class Session:
    def __init__(
        self, database: Database, experiment: Experiment, deployment: Deployment, keep_code: bool
    ) -> None:
        """With `keep_code`, a run on a cluster puts the user's files in the store."""
        self._database, self._experiment, self._deployment = database, experiment, deployment
        placement, location = deployment.placement, database.location
        self._bundle = (
            None if placement.workers == 0 else gather(experiment, placement.include, location.path)
        )
        self._kept = self._bundle if keep_code and deployment.cpus is not None else None
        if self._kept:
            require_no_password(self._kept, location)
        database.patience = deployment.patience

    def run(self, claim: Callable[[], Lease], budget: Budget, listener: Listener | None) -> str:
        """Take the lease, work until the budget is spent or a job has the run, and return the run's name."""
        # The workers outlast the lease: when the machine is about to go, the status matters more.
        with Interrupts() as interrupts, contextlib.ExitStack() as workers:
            lease = claim()
            holder, reader = (
                LeaseHolder(self._database, lease, interrupts.request),
                RunReader(self._database, lease.run),
            )
            with self._released_on_error(lease.run, holder, interrupts):
                writer = RunWriter(self._database, lease)
                deployment = self._remembered(reader, writer)
                if self._kept and self._kept.files:
                    writer.save_arrays(KEPT_AS, self._kept.to_arrays())
                if deployment.jobs:
                    deployment.jobs.hand_over(self._database, lease, deployment.placement, interrupts.check)
                    holder.leave()
                    return lease.run
                task = self._experiment.task
                streams = None if self._experiment.problem.functions else Streams(task.options.seed)
                driver = Driver(
                    reader,
                    holder,
                    task,
                    budget,
                    FailureHandler(reader, writer, deployment.placement, streams),
                )
                start = functools.partial(
                    deployment.pool, reader, lease, self._experiment, self._bundle, holder
                )
                shift = Runner(
                    driver, lambda show: workers.enter_context(start(show)), holder, interrupts, listener
                )
                shift.work()
                checked = self._check(reader, writer, driver, shift.work)
                holder.release("done", None, outcome(reader, self._experiment, checked))
        return lease.run

    @contextlib.contextmanager
    def _released_on_error(self, name: str, holder: LeaseHolder, interrupts: Interrupts) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            interrupts.stop_insisting()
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

    def _remembered(self, reader: RunReader, writer: RunWriter) -> Deployment:
        """The deployment, with those of the run's KEPT settings that were not given anew. They are stored again.

        So is the code that a later owner runs, which was checked against the episodes before it took over.
        """
        given = self._deployment.placement.model_dump(include=KEPT, exclude_none=True)
        kept = kept_settings(reader.record().description) | given
        facts: dict[str, object] = {"placement": kept} if given else {}
        if writer.lease.epoch > 1:
            facts["cleared"] = self._experiment.provenance()
        if facts:
            writer.describe(facts)
        return dataclasses.replace(
            self._deployment, placement=self._deployment.placement.model_copy(update=kept)
        )

    def _check(self, reader: RunReader, writer: RunWriter, driver: Driver, work: Callable[[], None]) -> range:
        """Play the final check, and return the numbers of its episodes."""
        options, latest = self._experiment.task.options, reader.latest()
        if not (latest and (options.fresh or has_default_check(options))):
            return range(0)
        check = FinalCheck(reader, options, latest[0])
        for numbers in check.rounds():
            writer.add_policy(check.batch.first_policy, latest[0].parameters)
            driver.check(check.batch, numbers)
            work()
        return check.stored()


def kept_settings(description: Mapping[str, Any]) -> dict[str, Any]:
    return dict(description.get("placement", {}))
