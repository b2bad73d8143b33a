"""What the deputy writes to the store for the run's owner. If it cannot, the owner will be found silent."""

import contextlib
import functools

from isac_dist.errors import IsacError
from isac_dist.storage import liveness
from isac_dist.storage.database import PATIENCE, Database
from isac_dist.storage.liveness import HEARTBEAT_SECONDS as HEARTBEAT_SECONDS
from isac_dist.storage.location import Location
from isac_dist.storage.ownership import Holder
from isac_dist.storage.records import Failure, Lease
from isac_dist.storage.writer import RunWriter


class Post:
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
            Holder(self._writer.database, self._lease).release(status, message, {})

    @functools.cached_property
    def _writer(self) -> RunWriter:
        return RunWriter(Database(self._location, patience=PATIENCE), self._lease)
