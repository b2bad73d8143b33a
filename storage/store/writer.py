"""Writing to a run under a lease."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from isac_dist.core import passwords
from isac_dist.core.arrays import Array, run_sums
from isac_dist.core.batches import NO_BATCH, Batch, Plan
from isac_dist.core.description import Findings
from isac_dist.core.episodes import Episodes
from isac_dist.core.errors import OwnershipError
from isac_dist.storage.store import codec, metrics, reader, schema, steps_table
from isac_dist.storage.store.database import Database, Row, insert_rows
from isac_dist.storage.store.records import Failure, Iteration, Lease

_CHUNK_BYTES = 2**23
_MESSAGE_LENGTH = 10_000  # An exception's text may hold a whole log.

_RUN = sa.bindparam("run", type_=sa.Text)
_LEASE = sa.select(schema.runs.c.epoch, schema.runs.c.token).where(schema.runs.c.name == _RUN)
_SHARED_LEASE = _LEASE.with_for_update(read=True)
_SOLE_LEASE = _LEASE.with_for_update()
_episodes = schema.episodes.c
_ANY_STORED = sa.exists().where(
    _episodes.run == _RUN,
    _episodes.episode >= sa.bindparam("start"),
    _episodes.episode < sa.bindparam("stop"),
)
_LEASE_FOR_CHUNK = _SHARED_LEASE.add_columns(schema.runs.c.steps_table, _ANY_STORED.label("any_stored"))
_INSERT = {table.name: table.insert() for table in schema.metadata.tables.values()}
_LAST_BATCH = (
    reader.columns_of(schema.batches, Batch)
    .where(schema.batches.c.run == _RUN)
    .order_by(schema.batches.c.iteration.desc())
    .limit(1)
)
_THIS_ITERATION = (schema.iterations.c.run == _RUN) & (
    schema.iterations.c.iteration == sa.bindparam("iteration")
)
_IS_PARTIAL = sa.select(schema.iterations.c.partial).where(_THIS_ITERATION)
_SET_ARRAYS = schema.arrays.update().where(
    schema.arrays.c.run == sa.bindparam("of_run"), schema.arrays.c.name == sa.bindparam("named")
)


class RunWriter:
    def __init__(self, database: Database, lease: Lease) -> None:
        self.database = database
        self.lease = lease

    def write[T](self, work: Callable[[sa.Connection], T], alone: bool = False) -> T:
        """One transaction, refused unless the lease is current. `alone` also waits out the run's others."""

        def fenced(connection: sa.Connection) -> T:
            self._lock_run(connection, _SOLE_LEASE if alone else _SHARED_LEASE)
            return work(connection)

        return self.database.write(fenced)

    def add_episodes(self, episodes: Episodes, iteration: int | None) -> None:
        """Store those of these consecutive episodes that are not stored yet."""
        for piece in chunk_sized(episodes):
            self.database.write(self._chunk_writing(piece, iteration))

    def add_failure(
        self, failure: Failure, played: Episodes | None = None, iteration: int | None = None
    ) -> None:
        """In place of any earlier failure of that attempt. `played` is the episode that it ended, if any."""
        key = {"run": self.lease.run, "episode": failure.episode, "attempt": failure.attempt}

        def work(connection: sa.Connection) -> None:
            connection.execute(schema.failures.delete().filter_by(**key))
            connection.execute(
                _INSERT["failures"], key | failure._asdict() | {"cause": storable(failure.cause)}
            )
            if played is not None:
                self._chunk_writing(played, iteration)(connection)

        self.write(work)

    def commit(self, row: Iteration, state: Mapping[str, Array], plan: Plan | None) -> Batch | None:
        """Record an update and, unless it is partial, the new state and the next batch, which is returned."""
        run = self.lease.run
        data = codec.encode_arrays(state)

        def work(connection: sa.Connection) -> Batch | None:
            key = {"run": run, "iteration": row.iteration}
            partial = connection.execute(_IS_PARTIAL, key).scalar()
            if partial is False:
                return last_batch(connection, run)
            if partial:
                connection.execute(schema.iterations.delete().where(_THIS_ITERATION), key)
            connection.execute(_INSERT["iterations"], {"run": run, **row._asdict()})
            if row.partial or plan is None:
                return None
            put_arrays(connection, run, "state", data)
            return add_batch(connection, run, plan)

        return self.write(work)

    def add_policy(self, number: int, parameters: list[float]) -> None:
        """A policy outside the plan of batches, unless it is there already."""
        key = {"run": self.lease.run, "policy": number}

        def work(connection: sa.Connection) -> None:
            if not connection.execute(sa.select(schema.policies.c.policy).filter_by(**key)).first():
                connection.execute(_INSERT["policies"], key | {"parameters": parameters})

        self.write(work)

    def describe(self, findings: Findings) -> None:
        """Add to the run's description."""
        this_run = schema.runs.c.name == self.lease.run

        def work(connection: sa.Connection) -> None:
            known = connection.execute(sa.select(schema.runs.c.description).where(this_run)).scalar_one()
            connection.execute(schema.runs.update().where(this_run).values(description=known | findings))

        self.write(work, alone=True)

    def save_arrays(self, name: str, arrays: Mapping[str, Array]) -> None:
        data = codec.encode_arrays(arrays)
        self.write(lambda connection: put_arrays(connection, self.lease.run, name, data))

    def _lock_run(self, connection: sa.Connection, query: sa.Executable, **values: int) -> sa.Row[Any]:
        row = connection.execute(query, {"run": self.lease.run, **values}).first()
        if row is None or row[:2] != self.lease[1:]:
            raise OwnershipError(f"another process has taken over the run {self.lease.run!r}")
        return row

    def _chunk_writing(self, episodes: Episodes, iteration: int | None) -> Callable[[sa.Connection], None]:
        run = self.lease.run
        first = int(episodes.numbers[0])
        numbers = range(first, first + len(episodes))
        whole = chunk_row(run, episodes)  # Compressed before the lock is taken.

        def work(connection: sa.Connection) -> None:
            found = self._lock_run(connection, _LEASE_FOR_CHUNK, start=first, stop=numbers.stop)
            for gap in reader.missing(connection, run, numbers) if found.any_stored else [numbers]:
                part = episodes if gap == numbers else episodes.part(gap.start - first, gap.stop - first)
                insert_episodes(connection, run, part, iteration)
                insert_rows(connection, schema.chunks, [whole if gap == numbers else chunk_row(run, part)])
                if found.steps_table:
                    steps_table.add(connection, run, part)

        return work


def storable(text: str) -> str:
    """A message from users' code. PostgreSQL takes no NUL, and neither database a lone surrogate."""
    return (
        passwords.scrub(text)[:_MESSAGE_LENGTH]
        .encode(errors="backslashreplace")
        .decode()
        .replace("\0", "\\0")
    )


def last_batch(connection: sa.Connection, run: str) -> Batch:
    row = connection.execute(_LAST_BATCH, {"run": run}).first()
    return Batch._make(row) if row else NO_BATCH


def add_batch(connection: sa.Connection, run: str, plan: Plan) -> Batch:
    batch = last_batch(connection, run).followed_by(plan)
    if plan.policies is not None:
        rows = [
            {"run": run, "policy": number, "parameters": parameters}
            for number, parameters in enumerate(plan.policies.tolist(), batch.first_policy)
        ]
        connection.execute(_INSERT["policies"], rows)
    connection.execute(_INSERT["batches"], {"run": run, **batch._asdict()})
    return batch


def put_arrays(connection: sa.Connection, run: str, name: str, data: bytes) -> None:
    if not connection.execute(_SET_ARRAYS, {"of_run": run, "named": name, "data": data}).rowcount:
        connection.execute(_INSERT["arrays"], {"run": run, "name": name, "data": data})


def chunk_sized(episodes: Episodes) -> list[Episodes]:
    if (size := episodes.nbytes) <= _CHUNK_BYTES:
        return [episodes]
    return [piece for _, piece in episodes.pieces(_CHUNK_BYTES * episodes.steps // size)]


def chunk_row(run: str, episodes: Episodes) -> Row:
    return run, int(episodes.numbers[0]), len(episodes), episodes.steps, codec.encode_episodes(episodes)


def insert_episodes(
    connection: sa.Connection,
    run: str,
    episodes: Episodes,
    iteration: int | None,
    log_ids: Sequence[str] | None = None,
) -> None:
    flag = int if connection.dialect.name == "sqlite" else bool  # Its driver is slow to bind a bool.
    columns: list[Iterable[Any]] = [
        itertools.repeat(run),
        episodes.numbers.tolist(),
        itertools.repeat(iteration),
        [None if policy < 0 else policy for policy in episodes.policies.tolist()],
        episodes.lengths.tolist(),
        episodes.returns().tolist(),
        episodes.terminated.astype(flag).tolist(),
        episodes.truncated.astype(flag).tolist(),
        log_ids or itertools.repeat(None),
        itertools.repeat(None) if episodes.scenarios is None else episodes.scenarios.tolist(),
    ]
    if episodes.metrics:
        with np.errstate(invalid="ignore", over="ignore"):
            totals = {name: run_sums(values, episodes.offsets) for name, values in episodes.metrics.items()}
        columns.append(metrics.as_json(totals))
        metrics.add_names(connection, run, totals)
    insert_rows(connection, schema.episodes, list(zip(*columns, strict=False)))
