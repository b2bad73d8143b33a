"""The monitor's writes to the store. If they fail, the run's heartbeat stops, as after any crash."""

import contextlib
import functools

from isac_dist.core.errors import IsacError
from isac_dist.storage.store import liveness
from isac_dist.storage.store.database import PATIENCE, Database
from isac_dist.storage.store.liveness import HEARTBEAT_SECONDS as HEARTBEAT_SECONDS
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.ownership import LeaseHolder
from isac_dist.storage.store.records import Failure, Lease
from isac_dist.storage.store.writer import RunWriter


class MonitorStore:
    def __init__(self, location: Location, lease: Lease) -> None:
        self._location = location
        self._lease = lease

    def beat(self, seconds: float, activity: str | None) -> bool:
        """Returns whether a stop has been requested."""
        with contextlib.suppress(IsacError):
            beat = functools.partial(liveness.beat, self._writer.database, seconds=seconds, activity=activity)
            return self._writer.write(lambda connection: beat(connection, self._lease))
        return False

    def add_failure(self, episode: int, attempt: int, skips: bool, cause: str) -> None:
        with contextlib.suppress(IsacError):
            self._writer.add_failure(Failure(episode, attempt, "skipped" if skips else "stopped", cause))

    def release(self, status: str, message: str | None) -> None:
        with contextlib.suppress(IsacError):
            LeaseHolder(self._writer.database, self._lease).release(status, message, {})

    @functools.cached_property
    def _writer(self) -> RunWriter:
        return RunWriter(Database(self._location, patience=PATIENCE), self._lease)
