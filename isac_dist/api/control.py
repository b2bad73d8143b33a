"""Following, stopping, pruning and deleting a run that is in a store."""

import logging
import time
from collections.abc import Iterator

from isac_dist.actors.loop.progress import Progress
from isac_dist.api.queries import count_of
from isac_dist.api.run import Run, open_run
from isac_dist.core.errors import IsacError
from isac_dist.options.settings import Budget
from isac_dist.storage.store import failures, liveness
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location, StoreName
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.upkeep import delete_run, prune_run
from isac_dist.watchdog.slow_step import duration

_NOTICE_SECONDS = 15.0

_log = logging.getLogger(__name__)


def stop(name: str, *, store: StoreName = None) -> Run:
    """Interrupt a run, wherever it runs, and return it once it has stopped. `resume` continues it."""
    run = open_run(name, store=store)
    with run.reader() as reader:
        database = reader.database
        asked = told = time.monotonic()
        while reader.record().status == "running":
            liveness.request_stop(database, name)
            time.sleep(liveness.HEARTBEAT_SECONDS / 5)
            if time.monotonic() - told > _NOTICE_SECONDS:
                told = time.monotonic()
                why = liveness.owner_of(database, name).activity or "it is finishing what it began"
                _log.warning(
                    "%r was asked to stop %s ago, and still runs: %s", name, duration(told - asked), why
                )
        if process := liveness.silent_process(database, name):
            liveness.request_stop(database, name)
            raise IsacError(
                f"the run {name!r} has not stopped: its process, {process}, does not answer and may be "
                "suspended. It stops if it wakes; killing it loses no stored episode."
            )
    return run


def follow(run: Run) -> Iterator[Progress]:
    """How far the run has come, about once a second for as long as it runs."""
    with run.reader() as reader:
        was_running, message = False, None
        while True:
            record = reader.record()
            if record.status == "interrupted" and was_running:
                # After an outage of the store, a live owner seems dead until its next heartbeat.
                time.sleep(3 * liveness.HEARTBEAT_SECONDS)
                record = reader.record()
            if not (was_running := record.status == "running"):
                return
            if message != (message := record.message) and message:
                _log.warning("%s", message)
            latest = next(iter(reader.latest()), None)
            owner = liveness.owner_of(reader.database, run.name)
            failed = failures.counts(reader)
            episodes, _ = reader.spent()
            costs = record.description["costs"]
            budget = Budget(**record.budget)
            progress = Progress.of(run.name, costs, budget, latest, episodes, owner.seconds)
            yield progress._replace(doing=owner.activity, failures=failed.skipped + failed.ended)
            time.sleep(liveness.HEARTBEAT_SECONDS)


def delete(name: str, *, store: StoreName = None) -> None:
    """Remove a run and all that it stored. One that is live is refused."""
    with Database(Location.of(store)) as database:
        delete_run(database, RunReader(database, name).record())


def prune(name: str, *, store: StoreName = None, keep: int | None = None) -> dict[str, int]:
    """Drop a run's old steps, and return how many `episodes`, `steps` and `bytes` of them went.

    What a resume needs always stays, as do the last `keep` episodes and every row of the other tables.
    """
    keep = count_of("keep", keep)
    with Database(Location.of(store)) as database:
        return prune_run(database, RunReader(database, name).record(), keep)
