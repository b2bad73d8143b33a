"""The types in which an answer leaves DuckDB, so that no value is changed or lost on the way."""

from typing import Any

import duckdb
from duckdb import sqltypes

# Arrow gets these as DuckDB's own bytes, without their offset, or wrapped round to a negative number.
_LOST_IN_ARROW = ("bignum", "bit", "time with time zone", "uhugeint")
# Python's own types hold no infinity, no year past 9999, no nanosecond and no 24:00.
_LOST_IN_PYTHON = ("date", "time", "interval", "variant", "geometry")


def with_safe_types(answer: duckdb.DuckDBPyRelation, for_printing: bool) -> duckdb.DuckDBPyRelation:
    """Values that would be lost become text. The columns keep their order, but not their names."""
    lost = _LOST_IN_ARROW + (_LOST_IN_PYTHON if for_printing else ())
    if all(_safe(kind, lost) == kind for kind in answer.types):
        return answer
    return answer.project(", ".join(_column(i, kind, lost) for i, kind in enumerate(answer.types, 1)))


def _column(place: int, kind: sqltypes.DuckDBPyType, lost: tuple[str, ...]) -> str:
    safe = _safe(kind, lost)
    if safe == kind:
        return f"#{place}"
    if kind.id.startswith("timestamp"):  # ISO 8601 has a T where DuckDB has a space.
        return rf"regexp_replace(#{place}::varchar, '(\d) (\d)', '\1T\2')"
    return f"cast(#{place} as {safe})"


def _safe(kind: Any, lost: tuple[str, ...]) -> Any:
    """`lost` holds the beginnings of types' names."""
    if kind.id.startswith(lost):
        return sqltypes.VARCHAR
    if kind.id not in ("list", "array", "map", "struct", "tuple", "union"):
        return kind
    parts = [(name, part) for name, part in kind.children if isinstance(part, sqltypes.DuckDBPyType)]
    safe = {name: _safe(part, lost) for name, part in parts}
    if all(safe[name] == part for name, part in parts):
        return kind
    match kind.id:
        case "list" | "array":
            return duckdb.list_type(*safe.values())
        case "map":
            return duckdb.map_type(*safe.values())
        case "struct":
            return duckdb.struct_type(safe)
    return sqltypes.VARCHAR
