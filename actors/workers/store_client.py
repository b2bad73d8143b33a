"""A worker's way to the store."""

import socket
import threading

from isac_dist.actors.workers.messages import Access, StoreUnseen
from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Episodes, Recording
from isac_dist.core.errors import InputError
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.failures import recording_of
from isac_dist.storage.store.ownership import require_same_store
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.writer import RunWriter

_OPENING_SECONDS = 3.0


def open_store(access: Access, patience: float = _OPENING_SECONDS) -> Database:
    """The store, once it has shown itself to be the one in which the driver took its lease."""
    try:
        database = Database(access.location, patience=patience)
        require_same_store(database, access.lease)
    except InputError as error:
        raise StoreUnseen(
            f"a worker on {socket.gethostname()} does not see the driver's store: {error}. "
            "Give the URL of a PostgreSQL server that every node reaches by that name."
        ) from None
    database.patience = access.patience
    return database


class StoreClient:
    """All that a simulator asks of the store. Threads take turns, so that one connection is enough."""

    def __init__(self, access: Access, patience: float = _OPENING_SECONDS) -> None:
        self._database = open_store(access, patience)
        self._turn = threading.Lock()
        self._reader = RunReader(self._database, access.lease.run)
        self._writer = RunWriter(self._database, access.lease)

    def policies(self, numbers: range) -> dict[int, Array]:
        with self._turn:
            return self._reader.policies(numbers)

    def recording(self, numbers: range) -> Recording:
        with self._turn:
            return recording_of(self._reader, self._reader.episodes(numbers))

    def add_episodes(self, episodes: Episodes, iteration: int | None) -> None:
        with self._turn:
            self._writer.add_episodes(episodes, iteration)

    def add_starts(self, starts: Array) -> None:
        with self._turn:
            self._writer.save_arrays("starts", {"observations": starts})

    def close(self) -> None:
        self._database.close()
