"""Following and stopping a run that another process owns."""

import logging
import time
from collections.abc import Iterator

from isac_dist.actors.progress import Progress
from isac_dist.api.run import Run, open_run
from isac_dist.errors import IsacError
from isac_dist.options import Budget
from isac_dist.storage import liveness
from isac_dist.storage.location import StoreName

_STOP_SECONDS = 60.0

_log = logging.getLogger(__name__)


def stop(name: str, *, store: StoreName = None) -> Run:
    """Interrupt a run, wherever it runs, and return it once it has stopped. `resume` continues it."""
    run, deadline = open_run(name, store=store), time.monotonic() + _STOP_SECONDS
    with run.reader() as reader:
        while reader.record().status == "running":
            if time.monotonic() > deadline:
                raise IsacError(f"the run {name!r} was asked to stop {_STOP_SECONDS:g} s ago, and still runs")
            liveness.request_stop(reader.database, name)
            time.sleep(liveness.HEARTBEAT_SECONDS / 5)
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
            episodes, seconds = (latest.episodes, latest.seconds) if latest else (0, 0.0)
            costs, budget = record.description["costs"], Budget.parse(record.budget)
            yield Progress.of(run.name, costs, budget, latest, episodes, seconds)
            time.sleep(liveness.HEARTBEAT_SECONDS)
