"""Tables for people and JSON for programs."""

import contextlib
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_SHOWN = 200


def print_json(document: Any) -> None:
    print(_json(document))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns, numbers to the right. Nothing is cut to fit, and no text is taken for markup."""
    rows = list(rows)
    cells = [list(map(cell, row)) for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(type(row[i]) in (int, float) for row in rows) for i in range(len(header))]
    for row in cells:
        padded = (
            text.rjust(w) if right else text.ljust(w)
            for text, w, right in zip(row, widths, numeric, strict=True)
        )
        print("  ".join(padded).rstrip())


def print_batches(batches: "pa.RecordBatchReader", as_json: bool) -> None:
    """JSON is streamed whole; a table shows the first rows."""
    names = batches.schema.names
    if as_json:
        opening = "["
        for batch in filter(len, batches):
            sys.stdout.write(
                opening + _json(_plain(batch).rename_columns(_distinct(names)).to_pylist())[1:-1]
            )
            opening = ","
        print("]" if opening == "," else "[]")
        return
    rows: list[Sequence[Any]] = []
    for batch in batches:
        rows += zip(*(column.to_pylist() for column in _plain(batch[: _ROWS_SHOWN + 1]).columns), strict=True)
        if len(rows) > _ROWS_SHOWN:
            print(f"These are the first {_ROWS_SHOWN} rows; --json gives them all.", file=sys.stderr)
            break
    print_table(names, rows[:_ROWS_SHOWN])


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e6 or abs(value) >= 1e15 else f"{value:.0f}"
    if isinstance(value, list):
        more = f", … ({len(value):,} numbers)" if len(value) > 12 else ""
        return f"[{', '.join(map(cell, value[: 6 if more else 12]))}{more}]"
    # Control characters in stored text would otherwise be commands to the terminal.
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _json(document: Any) -> str:
    """Standard JSON: a number that is not finite becomes null."""
    return to_json(document, inf_nan_mode="null", bytes_mode="base64", fallback=str).decode()


def _distinct(names: list[str]) -> list[str]:
    return [f"{name}_{n}" if (n := names[:i].count(name)) else name for i, name in enumerate(names)]


def _plain(batch: "pa.RecordBatch") -> "pa.RecordBatch":
    """DuckDB gives sums of integers as decimals, which would print as text."""
    import pyarrow as pa

    def plain(column: pa.Array) -> pa.Array:
        if not pa.types.is_decimal(column.type):
            return column
        with contextlib.suppress(pa.ArrowInvalid):
            if column.type.scale == 0:
                return column.cast(pa.int64())
        return column.cast(pa.float64())

    return pa.record_batch(list(map(plain, batch.columns)), names=batch.schema.names)
