"""Removing a run, or its old steps."""

import contextlib
from typing import Any

import sqlalchemy as sa

from isac_dist.core.episodes import FIRST_CHECK
from isac_dist.core.errors import InputError, OwnershipError
from isac_dist.storage.store import liveness, schema
from isac_dist.storage.store.database import Database, StoreError
from isac_dist.storage.store.reader import RunReader, list_runs
from isac_dist.storage.store.records import RunRecord

_runs = schema.runs.c
_chunks = schema.chunks.c
_steps = schema.steps.c
_episodes = schema.episodes.c


def delete_run(database: Database, run: RunRecord) -> None:
    """Only the very run that the record describes, not a later one of its name."""
    if waiting := [other.name for other in _learning_from(database, run) if other.status != "done"]:
        raise InputError(f"{waiting[0]!r} still learns from {run.name!r}; finish or delete that run first")
    this_run = (_runs.name == run.name) & (_runs.created == run.created)

    def work(connection: sa.Connection) -> None:
        status = connection.execute(sa.select(_runs.status).where(this_run).with_for_update()).scalar()
        if status is None:
            return
        owner = connection.execute(liveness.owners(database).where(schema.owners.c.run == run.name)).first()
        if status == "running" and liveness.is_alive(owner):
            raise OwnershipError(f"the run {run.name!r} is live; end it first with `isac stop`")
        for table in schema.metadata.tables.values():
            connection.execute(table.delete().where(table.primary_key.columns[0] == run.name))

    database.write(work)
    _shrink(database)


def prune_run(database: Database, run: RunRecord, keep: int | None) -> dict[str, int]:
    """Drop whole chunks that lie before the last `keep` episodes and before every window that needs them.

    Episodes that check a result stay: resume would otherwise play them again.
    """
    if keep is None and run.is_log:
        raise InputError(f"{run.name!r} is an imported log, with no window: say how many episodes to --keep")
    newest = sa.select(sa.func.max(_episodes.episode)).where(
        _episodes.run == run.name, _episodes.episode < FIRST_CHECK
    )
    count = (database.rows(newest)[0][0] or 0) + 1
    learners = [other for other in (run, *_learning_from(database, run)) if not other.is_log]
    before = min([count - (keep or 0), *(_first_needed(database, other) for other in learners)])
    old = (_chunks.run == run.name) & (_chunks.first_episode + _chunks.episodes <= before)
    totals = {
        "episodes": sa.func.sum(_chunks.episodes),
        "steps": sa.func.sum(_chunks.steps),
        "bytes": sa.func.sum(sa.func.length(_chunks.data)),
        "first_kept": sa.func.max(_chunks.first_episode + _chunks.episodes),
    }

    def work(connection: sa.Connection) -> dict[str, int]:
        connection.execute(sa.select(_runs.name).where(_runs.name == run.name).with_for_update())
        row: Any = connection.execute(sa.select(*totals.values()).where(old)).one()
        dropped = {name: int(value or 0) for name, value in zip(totals, row, strict=True)}
        stop = dropped.pop("first_kept")
        connection.execute(schema.steps.delete().where(_steps.run == run.name, _steps.episode < stop))
        connection.execute(schema.chunks.delete().where(old))
        return dropped

    dropped = database.write(work)
    _shrink(database)
    return dropped


def _first_needed(database: Database, run: RunRecord) -> int:
    """No later update's window reaches further back."""
    whole = RunReader(database, run.name).latest_whole()
    return int(whole.episodes - run.options["window"]) if whole else 0


def _learning_from(database: Database, source: RunRecord) -> list[RunRecord]:
    return [
        run
        for run in list_runs(database)
        if run.options.get("source") == source.name and run.description["source"]["created"] == source.created
    ]


def _shrink(database: Database) -> None:
    """SQLite keeps freed pages. Rewriting the file pays if they are many, but stalls live runs."""

    def work(connection: sa.Connection) -> None:
        free, pages = (
            connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
            for name in ("freelist_count", "page_count")
        )
        if 4 * free > pages:
            connection.exec_driver_sql("VACUUM")

    if database.location.path and all(run.status != "running" for run in list_runs(database)):
        with contextlib.suppress(StoreError):  # The rows are gone either way, and the pages will be reused.
            database.read(work)
