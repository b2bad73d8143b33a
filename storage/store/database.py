"""Connections and transactions: all that differs between SQLite and PostgreSQL."""

import contextlib
import errno
import functools
import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

import sqlalchemy as sa

from isac_dist.core import destinations
from isac_dist.core.errors import InputError, IsacError
from isac_dist.storage.store import schema
from isac_dist.storage.store.location import Location

Row = tuple[Any, ...]

PATIENCE = 60.0
"""Seconds for which, by default, a transaction is tried again while the database is busy or away."""

_NOTICE_SECONDS = 5.0
_MIGRATION_LOCK = 0x15AC

# Without the last four, a server that vanishes in mid-statement is missed for hours.
_CONNECTING = {
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_SPARE_CONNECTIONS = sa.text("""
    SELECT least(
        current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
            - count(datname),
        (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = session_user)
            - count(datname) FILTER (WHERE usename = session_user),
        (SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())
            - count(*) FILTER (WHERE datname = current_database()))
    FROM pg_stat_activity""")

_log = logging.getLogger(__name__)

_BEGIN_SQLITE = ("BEGIN",)
_BEGIN_POSTGRESQL = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "SET LOCAL idle_in_transaction_session_timeout = 0",  # It locks no row, and its consumer may be slow.
)


class StoreError(IsacError):
    """The database failed."""


class Database:
    """An open store at the current schema. With `create`, one is made if there is none."""

    def __init__(self, location: Location, create: bool = False, patience: float = 0.0) -> None:
        """`patience` is for the opening alone. By default a store that is away is reported at once."""
        self.location = location
        self.patience = patience
        path = location.path
        if path and not path.is_file() and (path.exists() or not create):
            raise InputError(f"there is no store at {location}")
        if path and not path.parent.is_dir():
            raise InputError(f"the store's folder {path.parent} does not exist")
        if path and create:
            destinations.require_free_for_store(path)
        location.require_local_disk()
        self._engine = _engine(location)
        try:
            self._prepare(create)
        except BaseException as error:
            self.close()
            if isinstance(error, StoreError):
                raise InputError(str(error)) from None
            raise
        self.patience = PATIENCE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    def read[T](self, work: Callable[[sa.Connection], T]) -> T:
        """Run `work` on a connection that never blocks a writer."""
        return self._attempt(work, self._engine.connect)

    def rows(self, query: sa.Executable, parameters: Any = None) -> list[Any]:
        return self.read(lambda connection: list(connection.execute(query, parameters)))

    def write[T](self, work: Callable[[sa.Connection], T]) -> T:
        """Run `work` in one durable transaction. It may run again, even after it has committed."""
        return self._attempt(work, self._transaction)

    def await_server(self) -> None:
        self.rows(sa.select(1))

    def spare_connections(self) -> int | None:
        """How many more the server would accept from this user now. SQLite has no limit."""
        return None if self.location.path else int(self.rows(_SPARE_CONNECTIONS)[0][0])

    def now(self) -> sa.ColumnElement[float]:
        """The database's clock in seconds, so that the machines' clocks need not agree."""
        if self.location.path:
            return sa.literal_column("(julianday('now') - 2440587.5) * 86400.0", sa.Double)
        return sa.literal_column("extract(epoch from clock_timestamp())::float8", sa.Double)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self._turn_to_write, self._engine.begin() as connection:
            if self.location.path:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # A frozen process must not hold a run's row for ever. A pooler shares what is not LOCAL.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '20s'")
            yield connection

    @functools.cached_property
    def _turn_to_write(self) -> contextlib.AbstractContextManager[object]:
        """SQLite before 3.51.3 has a rare race between concurrent writers and checkpoints."""
        from filelock import FileLock

        if not self.location.path:
            return contextlib.nullcontext()
        return FileLock(f"{self.location.path}-lock", PATIENCE, poll_interval=0.001)

    def _attempt[T](self, work: Callable[[sa.Connection], T], connect: Callable[[], Any]) -> T:
        began = time.monotonic()
        pause = 0.01
        told = False
        while True:
            try:
                with connect() as connection:
                    return work(connection)
            except sa.exc.DBAPIError as error:
                cause = self._explain(error.orig)
                may_pass = _may_pass(error)
            except TimeoutError:
                cause = self._explain(f"another process has held it for {PATIENCE:g} s")
                may_pass = True
            except OSError as error:
                cause = self._explain(error.strerror)
                may_pass = error.errno == errno.ENOSPC
            waited = time.monotonic() - began
            if not may_pass or waited >= self.patience:
                raise StoreError(cause)
            if waited > _NOTICE_SECONDS and not told:
                told = True
                _log.warning("%s. Trying again for up to %g s.", cause.rstrip("."), self.patience)
            time.sleep(pause)
            pause = min(2 * pause, 1.0)

    def _explain(self, cause: object) -> str:
        return f"the store {self.location} cannot be used: {str(cause).strip().splitlines()[0]}"

    def _prepare(self, create: bool) -> None:
        revision, tables = self.read(_inspect)
        if revision == schema.REVISION:
            return
        from isac_dist.storage.store import migrations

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
        with self._turn_to_write, self._engine.connect() as connection:
            yield connection


def insert_rows(connection: sa.Connection, table: sa.Table, rows: list[Row], clause: str = "") -> None:
    """Plain values for the first columns, straight to the driver: SQLAlchemy's work would dominate."""
    names = table.c.keys()[: len(rows[0])]
    marks = ", ".join(["?" if connection.dialect.paramstyle == "qmark" else "%s"] * len(names))
    connection.exec_driver_sql(
        f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({marks}){clause}", rows
    )


def _engine(location: Location) -> sa.Engine:
    def compact(value: Any) -> str:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)

    if location.path:
        # isolation_level=None stops the driver from opening transactions that take their lock too late.
        settings: dict[str, Any] = {"isolation_level": None, "timeout": PATIENCE}
    else:
        settings = {key: value for key, value in _CONNECTING.items() if key not in location.url.query}
        settings["prepare_threshold"] = None  # Behind a pooler, each transaction may get another session.
        settings["client_encoding"] = "utf8"  # Otherwise a SQL_ASCII database answers in bytes.
    engine = sa.create_engine(location.url, connect_args=settings, json_serializer=compact, pool_size=1)
    if location.path:
        sa.event.listen(
            engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=FULL")
        )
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
    # A server is read-only for a while in a failover, and at some providers when its disk is full.
    passing = getattr(error.orig, "sqlstate", None) in ("23505", "25006")
    return passing or error.connection_invalidated or isinstance(error, sa.exc.OperationalError)


class Snapshot(Database):
    """Every read is part of one transaction, which blocks no writer. Threads take turns."""

    def __init__(self, location: Location) -> None:
        self._held: sa.Connection | None = None
        self._turn = threading.RLock()
        super().__init__(location)
        self._held = self._attempt(self._begin, lambda: contextlib.nullcontext(self._engine.connect()))

    def read[T](self, work: Callable[[sa.Connection], T]) -> T:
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
