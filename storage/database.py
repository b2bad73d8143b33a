"""Connections and transactions: all that differs between SQLite and PostgreSQL."""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import sqlalchemy as sa

from isac_dist.errors import InputError, IsacError
from isac_dist.storage import schema
from isac_dist.storage.location import Location

T = TypeVar("T")
Row = tuple[Any, ...]

PATIENCE = 60.0
"""Seconds for which a transaction is tried again while the database is busy or away."""

_MIGRATION_LOCK = 0x15AC


class StoreError(IsacError):
    """The database failed."""


class Database:
    """An open store at the current schema. With `create`, one is made if there is none."""

    def __init__(self, location: Location, create: bool = False) -> None:
        self.location = location
        path = location.path
        if path and not path.is_file() and (path.exists() or not create):
            raise InputError(f"there is no store at {location}")
        if path and not path.parent.is_dir():
            raise InputError(f"the store's folder {path.parent} does not exist")
        location.require_local_disk()
        self._engine = _engine(location)
        self._patience = 0.0  # A store that cannot be opened is reported at once.
        try:
            self._prepare(create)
        except BaseException as error:
            self.close()
            if isinstance(error, StoreError):
                raise InputError(str(error)) from None
            raise
        self._patience = PATIENCE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    def read(self, work: Callable[[sa.Connection], T]) -> T:
        """Run `work` on a connection that never blocks a writer."""
        return self._attempt(work, self._engine.connect)

    def rows(self, query: sa.Executable, parameters: Any = None) -> list[Any]:
        return self.read(lambda connection: list(connection.execute(query, parameters)))

    def write(self, work: Callable[[sa.Connection], T]) -> T:
        """Run `work` in one durable transaction. It may run again, even after it has committed."""
        return self._attempt(work, self._transaction)

    def now(self) -> sa.ColumnElement[float]:
        """The database's clock in seconds, so that the machines' clocks need not agree."""
        if self.location.path:
            return sa.literal_column("(julianday('now') - 2440587.5) * 86400.0", sa.Double)
        return sa.literal_column("extract(epoch from clock_timestamp())::float8", sa.Double)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self._take_turn(), self._engine.begin() as connection:
            if self.location.path:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _take_turn(self) -> contextlib.AbstractContextManager[None]:
        """SQLite before 3.51.3 has a rare race between concurrent writers and checkpoints."""
        return _locked(f"{self.location.path}-lock") if self.location.path else contextlib.nullcontext()

    def _attempt(self, work: Callable[[sa.Connection], T], connect: Callable[[], Any]) -> T:
        deadline, pause = time.monotonic() + self._patience, 0.01
        while True:
            try:
                with connect() as connection:
                    return work(connection)
            except sa.exc.DBAPIError as error:
                if not _may_pass(error) or time.monotonic() >= deadline:
                    raise StoreError(self._explain(error.orig)) from None
            except TimeoutError:
                raise StoreError(self._explain(f"another process has held it for {PATIENCE:g} s")) from None
            except OSError as error:
                raise StoreError(self._explain(error.strerror)) from None
            time.sleep(pause)
            pause = min(2 * pause, 1.0)

    def _explain(self, cause: object) -> str:
        return f"the store {self.location} cannot be used: {str(cause).strip().splitlines()[0]}"

    def _prepare(self, create: bool) -> None:
        revision, tables = self.read(_inspect)
        if revision == schema.REVISION:
            return
        from isac_dist.storage import migrations

        if revision is None:
            foreign = tables if self.location.path else tables & set(schema.metadata.tables)
            if foreign:
                raise InputError(
                    f"{self.location} is another program's database: it has a table {min(foreign)!r}"
                )
            if not create:
                raise InputError(f"there is no store at {self.location}")
        elif revision not in migrations.revisions():
            raise InputError(
                f"{self.location} was written by a newer isac-dist (schema {revision}). Upgrade."
            )
        if self.location.path:
            self._attempt(lambda c: c.exec_driver_sql("PRAGMA journal_mode=WAL").all(), self._alone)

        def upgrade(connection: sa.Connection) -> None:
            if not self.location.path:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            migrations.upgrade(connection)

        self.write(upgrade)

    @contextlib.contextmanager
    def _alone(self) -> Iterator[sa.Connection]:
        with self._take_turn(), self._engine.connect() as connection:
            yield connection


def insert_rows(connection: sa.Connection, table: sa.Table, rows: list[Row]) -> None:
    """Whole rows of plain values, straight to the driver: SQLAlchemy's work on each would dominate."""
    marks = ", ".join(["?" if connection.dialect.paramstyle == "qmark" else "%s"] * len(table.c))
    connection.exec_driver_sql(
        f"INSERT INTO {table.name} ({', '.join(table.c.keys())}) VALUES ({marks})", rows
    )


@contextlib.contextmanager
def _locked(path: str) -> Iterator[None]:
    """By `flock` itself: the filelock package would add a sixth to the time of a write."""
    descriptor, deadline = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666), time.monotonic() + PATIENCE
    try:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(0.001)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may hold a copy of the descriptor.
        os.close(descriptor)


def _engine(location: Location) -> sa.Engine:
    def compact(value: Any) -> str:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)

    if location.path:
        # isolation_level=None stops the driver from opening transactions that take their lock too late.
        settings: dict[str, Any] = {"isolation_level": None, "timeout": PATIENCE}
        setup = "PRAGMA synchronous=FULL"
    else:
        settings = {} if "connect_timeout" in location.url.query else {"connect_timeout": 10}
        # A frozen process must not hold a run's row for ever.
        setup = "SET idle_in_transaction_session_timeout = '20s'"
    engine = sa.create_engine(location.url, connect_args=settings, json_serializer=compact, pool_size=1)

    @sa.event.listens_for(engine, "connect")
    def set_up(connection: Any, _: Any) -> None:
        connection.execute(setup)
        connection.commit()

    return engine


def _inspect(connection: sa.Connection) -> tuple[str | None, set[str]]:
    tables = set(sa.inspect(connection).get_table_names())
    if schema.VERSION_TABLE not in tables:
        return None, tables
    return connection.exec_driver_sql(f"SELECT version_num FROM {schema.VERSION_TABLE}").scalar(), tables


def _may_pass(error: sa.exc.DBAPIError) -> bool:
    if name := getattr(error.orig, "sqlite_errorname", None):
        return str(name).startswith(("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR"))
    # A unique violation is two copies of one write racing; the second will find the first's rows.
    duplicate = getattr(error.orig, "sqlstate", None) == "23505"
    return duplicate or error.connection_invalidated or isinstance(error, sa.exc.OperationalError)
