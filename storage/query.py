"""Users' SQL, answered by a DuckDB that can see the store's tables and nothing else."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import duckdb
import pyarrow as pa

from isac_dist.errors import InputError
from isac_dist.storage import tables
from isac_dist.storage.database import Database
from isac_dist.storage.reader import list_runs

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

    def __init__(self, start: Callable[[], pa.RecordBatchReader]) -> None:
        self._start = start

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._start().__arrow_c_stream__(requested_schema)


@contextlib.contextmanager
def run_query(database: Database, sql: str) -> Iterator[pa.RecordBatchReader]:
    with duckdb.connect(config=_SEALED) as engine:
        try:
            statements = engine.extract_statements(sql)
            if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
                raise InputError("give one SELECT statement; a query cannot change the store")
            runs = list_runs(database)
            names = [run.name for run in runs]
            engine.register("runs", tables.runs_table(database))
            for table in ("policies", "iterations", "episodes"):
                engine.register(
                    table, _Rescannable(functools.partial(tables.row_stream, database, table, names))
                )
            engine.register("steps", _Rescannable(lambda: tables.step_stream(database, runs)))
            yield engine.sql(sql).to_arrow_reader(65_536)
        except (duckdb.Error, pa.ArrowException) as error:
            raise InputError(f"the query failed: {error}") from None
