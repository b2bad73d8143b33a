"""A store as it was at one moment, for readers that take many queries over it."""

import contextlib
import threading
from collections.abc import Callable
from typing import TypeVar

import sqlalchemy as sa

from isac_dist.storage.store.database import Database, StoreError
from isac_dist.storage.store.location import Location

T = TypeVar("T")

_BEGIN_SQLITE = ("BEGIN",)
_BEGIN_POSTGRESQL = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "SET LOCAL idle_in_transaction_session_timeout = 0",  # It locks no row, and its consumer may be slow.
)


class Snapshot(Database):
    """Every read is part of one transaction, which blocks no writer. Threads take turns."""

    def __init__(self, location: Location) -> None:
        self._held: sa.Connection | None = None
        self._turn = threading.RLock()
        super().__init__(location)
        self._held = self._attempt(self._begin, lambda: contextlib.nullcontext(self._engine.connect()))

    def read(self, work: Callable[[sa.Connection], T]) -> T:
        if self._held is None:
            return super().read(work)
        with self._turn:
            try:
                return work(self._held)
            except sa.exc.DBAPIError as error:  # Trying again would see another moment.
                raise StoreError(self._explain(error.orig)) from None

    def close(self) -> None:
        with self._turn, contextlib.suppress(sa.exc.DBAPIError):
            if self._held is not None:
                self._held.close()
        super().close()

    def _begin(self, connection: sa.Connection) -> sa.Connection:
        for statement in _BEGIN_SQLITE if self.location.path else _BEGIN_POSTGRESQL:
            connection.exec_driver_sql(statement)
        return connection
