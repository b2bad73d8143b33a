"""Reading runs. Every query here uses a primary key, so its time does not grow with the store."""

import contextlib
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from isac_dist.core.batches import Batch
from isac_dist.core.errors import InputError, nearest
from isac_dist.storage.store import liveness, schema
from isac_dist.storage.store.database import Database, StoreError
from isac_dist.storage.store.records import ALL_EPISODES, Iteration, RunRecord

if TYPE_CHECKING:
    from isac_dist.core.arrays import Array
    from isac_dist.core.episodes import Episodes
    from isac_dist.core.inheritance import Inheritance
    from isac_dist.storage.store.old_chunks import OldChunks

_CHUNKS_AT_ONCE = 16
_NUMBERS_AT_ONCE = 10**6

_chunks = schema.chunks.c
_policies = schema.policies.c
_episodes = schema.episodes.c
_RUN = sa.bindparam("run", type_=sa.Text)
_START = sa.bindparam("start", type_=sa.BigInteger)
_STOP = sa.bindparam("stop", type_=sa.BigInteger)
_CHUNK_AT_START = sa.select(sa.func.max(_chunks.first_episode)).where(
    _chunks.run == _RUN, _chunks.first_episode <= _START
)
_OVERLAPPING = (
    sa.select(_chunks.first_episode, _chunks.episodes)
    .where(
        _chunks.run == _RUN,
        _chunks.first_episode >= sa.func.coalesce(_CHUNK_AT_START.correlate(None).scalar_subquery(), 0),
        _chunks.first_episode < _STOP,
        _chunks.first_episode + _chunks.episodes > _START,
    )
    .order_by(_chunks.first_episode)
)
_CHUNK_DATA = _OVERLAPPING.add_columns(_chunks.steps, _chunks.data).limit(_CHUNKS_AT_ONCE)
_POLICIES = sa.select(_policies.policy, _policies.parameters).where(
    _policies.run == _RUN, _policies.policy >= _START, _policies.policy < _STOP
)
_AMONG = _episodes.run == _RUN, _episodes.episode >= _START, _episodes.episode < _STOP
_LENGTHS = sa.select(_episodes.length).where(*_AMONG).order_by(_episodes.episode)
_TOTALS = sa.select(sa.func.count(), sa.func.sum(_episodes.length)).where(*_AMONG)


def columns_of(table: sa.Table, record: Any) -> sa.Select[Any]:
    return sa.select(*(table.c[name] for name in record._fields))


_ITERATIONS = columns_of(schema.iterations, Iteration).where(schema.iterations.c.run == _RUN)
_LATEST = _ITERATIONS.order_by(schema.iterations.c.iteration.desc()).limit(sa.bindparam("count"))


def list_runs(database: Database, name: str | None = None) -> list[RunRecord]:
    """Oldest first. A run whose owner has died is "interrupted", whatever its row last said."""
    query = columns_of(schema.runs, RunRecord).order_by(schema.runs.c.created, schema.runs.c.name)
    query = query if name is None else query.where(schema.runs.c.name == name)
    records = [RunRecord(*row) for row in database.rows(query)]
    if all(record.status != "running" for record in records):
        return records
    living = {owner.run for owner in database.rows(liveness.owners(database)) if liveness.is_alive(owner)}
    # Read again: a run that has just ended well must not look like one that died.
    records = [RunRecord(*row) for row in database.rows(query)]
    return [
        r._replace(status="interrupted") if r.status == "running" and r.name not in living else r
        for r in records
    ]


def missing(connection: sa.Connection, run: str, numbers: range) -> list[range]:
    """The stretches of these episodes that are not stored."""
    gaps = []
    start = numbers.start
    for first, count in connection.execute(_OVERLAPPING, _span(run, numbers)):
        gaps.append(range(start, first))
        start = first + count
    return [gap for gap in [*gaps, range(start, numbers.stop)] if gap]


class RunReader:
    def __init__(self, database: Database, name: str) -> None:
        self.database = database
        self.name = name

    def record(self) -> RunRecord:
        if self.name.isprintable() and (found := list_runs(self.database, self.name)):
            return found[0]
        names = [name for (name,) in self.database.rows(sa.select(schema.runs.c.name))]
        raise InputError(
            f"there is no run {self.name!r} in {self.database.location}.{nearest(self.name, names)}"
        )

    def history(self, first: int = 1, last: int | None = None) -> list[Iteration]:
        number = schema.iterations.c.iteration
        query = _ITERATIONS.where(number >= first, sa.true() if last is None else number <= last)
        return [Iteration(*row) for row in self.database.rows(query.order_by(number), {"run": self.name})]

    def updates(self, parameters: int) -> Iterator[Iteration]:
        """The whole history, a page at a time, for rows of so many parameters."""
        page = max(_NUMBERS_AT_ONCE // (parameters + 100), 1)
        for last in self.latest():
            for first in range(1, last.iteration + 1, page):
                yield from self.history(first, min(first + page - 1, last.iteration))

    def latest(self, count: int = 1) -> list[Iteration]:
        """The last few iterations, oldest first."""
        rows = self.database.rows(_LATEST, {"run": self.name, "count": count})
        return [Iteration(*row) for row in reversed(rows)]

    def latest_whole(self) -> Iteration | None:
        """The iteration that the stored state follows."""
        return next((row for row in reversed(self.latest(2)) if not row.partial), None)

    def batches_after(self, iteration: int) -> list[Batch]:
        table = schema.batches
        query = columns_of(table, Batch).where(table.c.run == self.name, table.c.iteration > iteration)
        return [Batch(*row) for row in self.database.rows(query.order_by(table.c.iteration))]

    def missing(self, numbers: range) -> list[range]:
        return self.database.read(lambda connection: missing(connection, self.name, numbers))

    def lengths(self, numbers: range) -> list[int]:
        """Of those of these episodes that are stored, in order."""
        return [length for (length,) in self.database.rows(_LENGTHS, _span(self.name, numbers))]

    def totals(self, numbers: range) -> tuple[int, int]:
        """How many of these episodes are stored, and their steps."""
        [(episodes, steps)] = self.database.rows(_TOTALS, _span(self.name, numbers))
        return episodes, int(steps or 0)

    def played_by(self, policy: int) -> range:
        """The episodes of one of a final check's policies, up to the first that is missing."""
        from isac_dist.core.episodes import FIRST_CHECK

        query = sa.select(sa.func.min(_episodes.episode), sa.func.max(_episodes.episode)).where(
            _episodes.run == self.name, _episodes.episode >= FIRST_CHECK, _episodes.policy == policy
        )
        [(first, last)] = self.database.rows(query)
        return range(0) if first is None else range(first, self.missing(range(first, last + 2))[0].start)

    def metric_names(self) -> list[str]:
        names = schema.metric_names.c
        return sorted(
            name for (name,) in self.database.rows(sa.select(names.name).where(names.run == self.name))
        )

    def spent(self) -> tuple[int, int]:
        """The episodes and steps stored outside checks, whether or not an update has used them yet."""
        from isac_dist.core.episodes import FIRST_CHECK

        latest = self.latest()
        learned_episodes, learned_steps = (latest[0].episodes, latest[0].steps) if latest else (0, 0)
        episodes, steps = self.totals(range(learned_episodes, FIRST_CHECK))
        return learned_episodes + episodes, learned_steps + steps

    def policies(self, numbers: range) -> dict[int, Array]:
        import numpy as np

        rows = self.database.rows(_POLICIES, _span(self.name, numbers))
        return {number: np.array(parameters, float) for number, parameters in rows}

    def chunks(self, numbers: range) -> Iterator[Episodes]:
        """Whichever of these episodes are stored, in order, a chunk at a time."""
        while numbers:
            rows = self.database.rows(_CHUNK_DATA, _span(self.name, numbers))
            for first, count, steps, data in rows:
                start, stop = max(numbers.start - first, 0), min(numbers.stop - first, count)
                episodes = self._unpacked(range(first, first + count), steps, data)
                yield episodes if stop - start == count else episodes.part(start, stop)
                numbers = range(first + count, numbers.stop)
            if len(rows) < _CHUNKS_AT_ONCE:
                return

    def stretches(self, numbers: range, size: int = 2**22) -> Iterator[Episodes]:
        """The same, with small chunks joined up to about `size` bytes, for readers that pay by the piece."""
        from isac_dist.core.episodes import Episodes

        parts = list[Episodes]()
        held = 0
        for chunk in self.chunks(numbers):
            if (
                held >= size
                or len(parts) >= 1000
                or (parts and chunk.numbers[0] != parts[-1].numbers[-1] + 1)
            ):
                yield Episodes.join(parts)
                parts = []
                held = 0
            parts.append(chunk)
            held += chunk.nbytes
        if parts:
            yield Episodes.join(parts)

    def episodes(self, numbers: range) -> Episodes:
        from isac_dist.core.episodes import Episodes

        parts = list(self.chunks(numbers))
        if sum(map(len, parts)) != len(numbers):
            raise StoreError(
                f"the store lacks steps of episodes {numbers[0]} to {numbers[-1]} of {self.name!r}"
            )
        return Episodes.join(parts)

    def arrays(self, name: str) -> dict[str, Array] | None:
        from isac_dist.storage.store.codec import decode_arrays

        table = schema.arrays.c
        rows = self.database.rows(sa.select(table.data).where(table.run == self.name, table.name == name))
        with self._blaming(f"the learner's stored {name!r}"):
            return decode_arrays(rows[0].data) if rows else None

    def inheritance(self) -> Inheritance | None:
        """The run's copy of its sources' episodes."""
        from isac_dist.core.inheritance import KEPT_AS, Inheritance

        arrays = self.arrays(KEPT_AS)
        return None if arrays is None else Inheritance.from_arrays(arrays)

    def verify(self) -> None:
        """Raise if any of the run's chunks or arrays is damaged."""
        for _ in self.chunks(ALL_EPISODES):
            pass
        table = schema.arrays.c
        for (name,) in self.database.rows(sa.select(table.name).where(table.run == self.name)):
            self.arrays(name)

    def _unpacked(self, numbers: range, steps: int, data: bytes) -> Episodes:
        import numpy as np

        from isac_dist.storage.store import codec

        with self._blaming(f"the chunk with episodes {numbers.start} to {numbers.stop - 1}"):
            episodes = codec.decode_episodes(data)
            fits = len(episodes) == len(numbers) and episodes.steps == steps
            if not (fits and (episodes.numbers == np.arange(numbers.start, numbers.stop)).all()):
                raise codec.DamageError("it does not hold the episodes that its row says")
            if not codec.is_sealed(data):
                self._old_chunks.check(episodes)
        return episodes

    @functools.cached_property
    def _old_chunks(self) -> OldChunks:
        from isac_dist.storage.store.old_chunks import OldChunks

        return OldChunks(self.database, self.name)

    @contextlib.contextmanager
    def _blaming(self, part: str) -> Iterator[None]:
        from isac_dist.storage.store.codec import DamageError

        try:
            yield
        except DamageError as damage:
            raise StoreError(
                f"in {self.database.location}, {part} of the run {self.name!r} is damaged: {damage.reason}"
            ) from None


def _span(run: str, numbers: range) -> dict[str, Any]:
    return {"run": run, "start": numbers.start, "stop": numbers.stop}
