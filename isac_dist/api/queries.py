"""Questions about a whole store. None of them runs code that the store names."""

import contextlib
import decimal
import math
import numbers
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isac_dist.api.stored_run import StoredRun
from isac_dist.core.errors import InputError, nearest
from isac_dist.core.results import Summary
from isac_dist.evaluation.summary import summarise
from isac_dist.options.definitions import options_in, require_known
from isac_dist.options.keywords import EpisodeFilters
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import DEFAULT_STORE, Location, StoreName
from isac_dist.storage.store.reader import RunReader, list_runs
from isac_dist.storage.store.records import ALL_EPISODES

if TYPE_CHECKING:
    import pyarrow as pa

_SORTS = {name: name for name in ("episode", "iteration", "policy", "length", "total_reward")}
_SORTS["reward"] = "total_reward"


def runs(*, store: StoreName = None) -> list[Summary]:
    """A summary of every run, oldest first."""
    location = Location.of(store)
    if location == Location.of(DEFAULT_STORE) and not Path(DEFAULT_STORE).exists():
        return []
    with Database(location) as database:
        return [summarise(RunReader(database, record.name), record) for record in list_runs(database)]


def sql(query: str, *, store: StoreName = None) -> "pa.Table":
    """Answer one SELECT, in DuckDB's dialect, over the tables in docs/queries.md."""
    with sql_batches(query, store=store) as batches:
        return batches.read_all()


@contextlib.contextmanager
def sql_batches(
    query: str, *, store: StoreName = None, for_printing: bool = False
) -> Iterator[pa.RecordBatchReader]:
    """The same as a stream, for answers too large to hold. `for_printing` gives dates and times as text."""
    from isac_dist.storage.sql.query import run_query
    from isac_dist.storage.store.database import Snapshot

    with Snapshot(Location.of(store)) as snapshot, run_query(snapshot, query, for_printing) as batches:
        yield batches


def episodes(run: StoredRun, filters: EpisodeFilters) -> pa.Table:
    from isac_dist.storage.sql.selection import Selection, select_episodes

    def count(option: str) -> int | None:
        return count_of(option, filters.get(option))

    require_known(filters, options_in(EpisodeFilters))
    if (sort := filters.get("sort") or "episode") not in _SORTS:
        raise InputError(f"episodes cannot be sorted by {sort!r}.{nearest(sort, _SORTS)}")
    least, most = (_number(option, filters.get(option)) for option in ("min_reward", "max_reward"))
    bounds = {
        "iteration": _ends("iteration", filters.get("iteration")),
        "policy": _ends("policy", filters.get("policy")),
        "total_reward": (least, most),
        "length": (count("min_length"), count("max_length")),
    }
    descending = bool(filters.get("descending"))
    selection = Selection(bounds, _SORTS[sort], descending, count("limit"), count("last"))
    with run.reader() as reader:
        reader.record()
        return select_episodes(reader, selection)


def episode_steps(run: StoredRun, episode: int) -> pa.Table:
    """One episode's rows of `steps`."""
    from isac_dist.storage.store import tables

    first = count_of("episode", episode) or 0
    spans = {run.name: [range(first, first + 1)]}
    with run.reader() as reader:
        if len(steps := tables.step_stream(reader.database, [reader.record()], spans).read_all()):
            return steps
        if len(tables.row_stream(reader.database, "episodes", spans).read_all()):
            raise InputError(f"the steps of episode {episode} of {run.name!r} have been pruned")
    raise InputError(f"the run {run.name!r} has no episode {episode}")


def _ends(option: str, among: int | range | str | None) -> tuple[int | None, int | None]:
    if isinstance(among, range) and among.step == 1:
        return count_of(option, among.start), count_of(option, among.stop - 1)
    if not isinstance(among, str):
        return count_of(option, among), count_of(option, among)
    if not (match := re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", among)):
        raise InputError(f"{option} must be a number or a range such as 3-7, not {among!r}")
    # By way of Decimal, since `int` refuses text of more than 4,300 digits.
    first, last = (int(decimal.Decimal(end or match[1])) for end in match.groups())
    return count_of(option, first), count_of(option, last)


def count_of(option: str, value: Any) -> int | None:
    """No store counts past ALL_EPISODES, so all greater numbers mean the same, and SQL can hold that one."""
    if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= 0):
        raise InputError(f"{option} must be a whole number from 0, not {value!r}")
    return None if value is None else min(int(value), ALL_EPISODES.stop)


def _number(option: str, value: Any) -> float | None:
    if isinstance(value, int):
        value = float(decimal.Decimal(value))  # Infinite where `float` alone would raise.
    if value is not None and (not isinstance(value, numbers.Real) or math.isnan(value)):
        raise InputError(f"{option} must be a number, not {value!r}")
    return None if value is None else float(value)
