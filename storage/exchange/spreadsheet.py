"""Writing CSV in which text stays text, even in a spreadsheet."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

# What a spreadsheet takes for a formula. A cell that begins with an apostrophe gets a second one.
_FORMULA = r"[=+\-@\t\r']"


def write_csv(sink: Any, names: list[str], batches: Iterable[pa.RecordBatch]) -> None:
    """The columns must be flat."""
    header = _guarded(pa.array(names, pa.string())).to_pylist()
    quoted = ['"' + name.replace('"', '""') + '"' if set(name) & set(',"\r\n') else name for name in header]
    sink.write(f"{','.join(quoted)}\n".encode())
    for batch in batches:
        columns = [_guarded(column) if _is_text(column) else column for column in batch.columns]
        pyarrow.csv.write_csv(
            pa.record_batch(columns, names), sink, pyarrow.csv.WriteOptions(include_header=False)
        )


def as_written(texts: pa.Array) -> pa.Array:
    """Without the apostrophes that `write_csv` adds."""
    return pc.replace_substring_regex(texts, rf"^'({_FORMULA})", r"\1")


def _guarded(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts.cast(pa.string()), rf"^({_FORMULA})", r"'\1")


def _is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_dictionary(column.type) or column.type in (pa.string(), pa.large_string()))
