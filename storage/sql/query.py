"""Users' SQL, answered by a DuckDB that can see the store's tables and nothing else."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

import duckdb
import pyarrow as pa

from isac_dist.core.errors import InputError
from isac_dist.storage.sql.scope import scope_of, spans_of
from isac_dist.storage.sql.sql_types import with_safe_types
from isac_dist.storage.store import tables
from isac_dist.storage.store.database import Snapshot, StoreError
from isac_dist.storage.store.reader import list_runs

MAX_QUERY_LENGTH = 1_000_000

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "lock_configuration": True,
}


class _Rescannable:
    """A stream that starts again each time DuckDB scans it, as a self-join does."""

    def __init__(self, start: Callable[[], pa.RecordBatchReader], faults: list[StoreError]) -> None:
        self._start = start
        self._faults = faults

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        stream = self._start()
        watched = pa.RecordBatchReader.from_batches(stream.schema, self._watch(stream))
        return watched.__arrow_c_stream__(requested_schema)

    def _watch(self, stream: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        """DuckDB would report a fault of the store as one of the query, with a traceback for its text."""
        try:
            yield from stream
        except StoreError as fault:
            self._faults.append(fault)
            raise


@contextlib.contextmanager
def run_query(snapshot: Snapshot, sql: str, for_printing: bool = False) -> Iterator[pa.RecordBatchReader]:
    """`for_printing` gives dates, times and intervals as text."""
    faults: list[StoreError] = []

    @contextlib.contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise (faults[0] if faults else InputError(f"the query failed: {error}")) from None

    def batches(answer: pa.RecordBatchReader, names: list[str]) -> Iterator[pa.RecordBatch]:
        with explained():
            yield from (batch.rename_columns(names) for batch in answer)

    with duckdb.connect(config=_SEALED) as engine:
        with explained():
            for name, start in _streams(snapshot, _parse(engine, sql)).items():
                engine.register(name, _Rescannable(start, faults))
            relation = engine.sql(sql)
            names = relation.columns
            answer = with_safe_types(relation, for_printing).to_arrow_reader(65_536)
        layout = pa.schema(field.with_name(name) for field, name in zip(answer.schema, names, strict=True))
        with contextlib.closing(answer):
            yield pa.RecordBatchReader.from_batches(layout, batches(answer, names))


def _parse(engine: duckdb.DuckDBPyConnection, sql: str) -> dict[str, Any]:
    if len(sql) > MAX_QUERY_LENGTH:
        raise InputError(f"a query may have at most {MAX_QUERY_LENGTH:,} characters")
    if sql.encode(errors="replace").decode() != sql:
        raise InputError("the query is not UTF-8 text")
    statements = engine.extract_statements(sql)
    if len(statements) != 1 or not _only_reads(engine, statements[0]):
        raise InputError("give one SELECT statement; a query cannot change the store")
    [(tree,)] = engine.execute("select json_serialize_sql(?)", [sql]).fetchall()
    try:
        return dict(json.loads(tree))
    except RecursionError:
        raise InputError("the query is nested too deeply") from None


def _only_reads(engine: duckdb.DuckDBPyConnection, statement: duckdb.Statement) -> bool:
    """A PIVOT that must first find its columns makes several statements of any that holds it.

    That statement is a query if it can stand as a subquery. DuckDB gives no tree for it, so its scope is all.
    """
    if statement.type.name != "MULTI":
        return statement.type == duckdb.StatementType.SELECT
    text = statement.query.encode()
    ends = [at for at, _ in duckdb.tokenize(statement.query) if text[at : at + 1] == b";"]
    try:
        engine.extract_statements(f"from (from ({text[: min(ends, default=len(text))].decode()}\n))")
    except duckdb.ParserException:
        return False
    return True


def _streams(snapshot: Snapshot, tree: dict[str, Any]) -> dict[str, Callable[[], pa.RecordBatchReader]]:
    runs = list_runs(snapshot)
    names = [run.name for run in runs]
    spans = {table: spans_of(scope_of(tree, table), names) for table in (*tables.ROW_TABLES, "steps")}
    steps = spans.pop("steps")
    picked = [run for run in runs if run.name in steps] or runs
    return {
        "runs": tables.runs_table(runs).to_reader,
        **{table: functools.partial(tables.row_stream, snapshot, table, spans[table]) for table in spans},
        "steps": functools.partial(tables.step_stream, snapshot, picked, steps),
    }
