"""Tables for people and JSON for programs."""

import contextlib
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from isac_dist.reporting.wording import cell

if TYPE_CHECKING:
    import pyarrow as pa

ROWS_SHOWN = 200


def print_json(document: Any) -> None:
    print(_json(document))


def print_result(result: dict[str, Any], sentence: str, as_json: bool) -> None:
    print(_json(result) if as_json else sentence.format(**result))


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


def print_batches(batches: pa.RecordBatchReader, form: str, rows_shown: int | None = ROWS_SHOWN) -> None:
    """The forms "json" and "csv" are streamed whole; a "table" shows the first rows."""
    names = batches.schema.names
    filled = filter(len, batches)
    # Waiting for the first batch lets most failing queries fail before anything is printed.
    ready = itertools.chain(list(itertools.islice(filled, 1)), filled)
    if form == "json":
        opening = "["
        keys = _distinct(names)
        for batch in ready:
            sys.stdout.write(
                opening + _json([dict(zip(keys, row, strict=True)) for row in _rows(batch)])[1:-1]
            )
            opening = ","
        print("]" if opening == "," else "[]")
    elif form == "csv":
        from isac_dist.storage.exchange.spreadsheet import write_csv

        write_csv(sys.stdout.buffer, names, map(_flat, ready))
    else:
        parts = (batch[start : start + 256] for batch in ready for start in range(0, len(batch), 256))
        rows = (row for part in parts for row in _rows(part))
        print_table(names, itertools.islice(rows, rows_shown))
        if next(rows, None):
            print(f"These are the first {rows_shown} rows; --csv or --json gives them all.", file=sys.stderr)


def _json(document: Any, ascii_only: bool = True) -> str:
    """Standard JSON, which in ASCII survives any encoding of stdout. A number that is not finite is null."""
    return to_json(
        document, inf_nan_mode="null", bytes_mode="base64", fallback=str, ensure_ascii=ascii_only
    ).decode()


def _distinct(names: list[str]) -> list[str]:
    return [f"{name}_{n}" if (n := names[:i].count(name)) else name for i, name in enumerate(names)]


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(*map(_values, batch.columns), strict=True)


def _values(column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    return list(map(_plain, values)) if "decimal" in str(column.type) else values


def _plain(value: Any) -> Any:
    """DuckDB gives sums of integers, and numbers such as 1.5, as decimals, which would print as text."""
    match value:
        case Decimal():
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {key: _plain(item) for key, item in value.items()}
    return value


def _flat(batch: pa.RecordBatch) -> pa.RecordBatch:
    """For CSV: a list or a structure becomes JSON, and whatever else Arrow cannot write, text."""
    import pyarrow as pa

    def text(value: Any) -> str | None:
        return value if value is None or isinstance(value, str) else _json(value, ascii_only=False).strip('"')

    def flat(column: pa.Array) -> pa.Array:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        simple = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_string
        if any(test(kind) for test in (*simple, pa.types.is_decimal)):
            return column
        return pa.array(map(text, _values(column)), pa.string())

    return pa.record_batch(list(map(flat, batch.columns)), names=batch.schema.names)


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Whatever a simulator prints, from Python or from C, must stay out of the command's result."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
