"""Adding a finished run to a store in one transaction: a log, or a whole run from another store."""

import datetime
import secrets
from collections.abc import Callable, Mapping
from typing import Any, cast

import sqlalchemy as sa

from isac_dist.core.description import Description
from isac_dist.core.errors import InputError
from isac_dist.storage.exchange.assemble import Assembled
from isac_dist.storage.exchange.facts import Facts
from isac_dist.storage.store import codec, schema, steps_table
from isac_dist.storage.store.database import Database, Row, insert_rows
from isac_dist.storage.store.reader import RunReader, list_runs
from isac_dist.storage.store.records import IMPORTED, RunRecord, require_name
from isac_dist.storage.store.tables import pages
from isac_dist.storage.store.writer import chunk_row, insert_episodes

_STEPS_A_CHUNK = 50_000
_BYTES_A_CHUNK = 2**21
_ROWS_AT_ONCE = {"episodes": 20_000, "chunks": 16, "arrays": 1}
_NO_OWNER = {
    "token": "",
    "machine": "",
    "pid": 0,
    "process_started": 0,
    "heartbeat": 0,
    "stop_requested": False,
}

_runs = schema.runs.c


def add_log(
    database: Database, name: str, log: Assembled, options: Mapping[str, Any], known: Description | None
) -> None:
    """`known` is what a named problem adds to the description."""
    episodes = log.episodes
    ids = log.log_ids
    size = min(_STEPS_A_CHUNK, _BYTES_A_CHUNK * episodes.steps // episodes.nbytes)
    pieces = [(piece, ids and ids[at], chunk_row(name, piece)) for at, piece in episodes.pieces(size)]
    description = dict(known or {}) | log.facts.model_dump(exclude={"gamma"}) | {"optimum": None}
    run = RunRecord(
        name=name,
        status="done",
        problem=options["problem"],
        algorithm=IMPORTED,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
        message=None,
        options=dict(options),
        budget={},
        description=cast(Description, description),
        outcome={"episodes": len(episodes), "steps": episodes.steps},
    )

    def work(connection: sa.Connection, token: str) -> None:
        _add_run(connection, run, token, 0.0, options["steps_table"])
        for piece, own_ids, chunk in pieces:
            insert_episodes(connection, name, piece, None, own_ids)
            insert_rows(connection, schema.chunks, [chunk])
            if options["steps_table"]:
                steps_table.add(connection, name, piece)

    _once(database, name, work)


def copy_run(
    source: RunReader, target: Database, name: str, with_steps_table: bool = False
) -> dict[str, int]:
    """Copy a run from a snapshot, with the run that it learns from, and count its episodes and steps."""
    run = source.record()
    runs = {name: run}
    if origin := run.options.get("source"):
        present = list_runs(target, origin)
        created = run.description["source"]["created"]
        if origin == name or (present and present[0].created != created):
            raise InputError(
                f"{run.name!r} learns from {origin!r}, and in {target.location} that is another run"
            )
        if not present:
            runs |= {r.name: r for r in list_runs(source.database, origin) if r.created == created}

    def work(connection: sa.Connection, token: str) -> None:
        for new_name, record in runs.items():
            _copy(source.database, record, connection, new_name, token, with_steps_table)

    _once(target, name, work)
    chunks = schema.chunks.c
    totals = sa.select(sa.func.sum(chunks.episodes), sa.func.sum(chunks.steps)).where(chunks.run == run.name)
    episodes, steps = source.database.rows(totals)[0]
    return {"episodes": int(episodes or 0), "steps": int(steps or 0)}


def _once(database: Database, name: str, work: Callable[[sa.Connection, str], None]) -> None:
    """The token tells a transaction that is tried again whether it has already committed."""
    require_name(name)
    token = secrets.token_hex(16)

    def attempt(connection: sa.Connection) -> None:
        holder = connection.execute(sa.select(_runs.token).where(_runs.name == name)).scalar()
        if holder is None:
            work(connection, token)
        elif holder != token:
            raise InputError(f"there is already a run {name!r} in {database.location}; choose another --name")

    database.write(attempt)


def _add_run(connection: sa.Connection, run: RunRecord, token: str, seconds: float, as_rows: bool) -> None:
    connection.execute(
        schema.runs.insert(), run._asdict() | {"token": token, "epoch": 1, "steps_table": as_rows}
    )
    connection.execute(schema.owners.insert(), {"run": run.name, "seconds": seconds, **_NO_OWNER})


def _copy(
    source: Database, run: RunRecord, target: sa.Connection, name: str, token: str, as_rows: bool
) -> None:
    Facts.of_run(run)
    state = sa.select(schema.owners.c.seconds, _runs.steps_table)
    [(seconds, had_rows)] = source.rows(
        state.where(schema.owners.c.run == _runs.name, _runs.name == run.name)
    )
    status = "interrupted" if run.status == "running" else run.status
    _add_run(target, run._replace(name=name, status=status), token, seconds, as_rows or had_rows)
    for table in schema.metadata.tables.values():
        if table.name not in ("runs", "owners", "steps"):
            query = table.select().where(table.c.run == run.name)
            for rows in pages(source, table, query, _ROWS_AT_ONCE.get(table.name, 500), sa.true()):
                _insert(target, table, [(name, *row[1:]) for row in rows])
                for episodes in [codec.decode_episodes(row[-1]) for row in rows if table is schema.chunks]:
                    if as_rows or had_rows:
                        steps_table.add(target, name, episodes)


def _insert(connection: sa.Connection, table: sa.Table, rows: list[Row]) -> None:
    if any(isinstance(column.type, sa.JSON) for column in table.c):
        connection.execute(table.insert(), [dict(zip(table.c.keys(), row, strict=True)) for row in rows])
    else:
        insert_rows(connection, table, rows)
