"""A log as every reader gives it: a row a step, in any order, not yet checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc

from isac_dist.arrays import Array
from isac_dist.errors import InputError
from isac_dist.storage.exchange.facts import Facts
from isac_dist.storage.exchange.roles import LABELS, VECTORS

BYTES_A_NUMBER = 40
"""About what an import needs at its peak."""

Place = Callable[[int], str]
"""Names a row as its file's user would find it."""


@dataclass(frozen=True)
class Log:
    source: str
    labels: Mapping[str, pa.Array]
    """The columns of LABELS, as text or whole numbers."""
    numbers: Mapping[str, Array]
    """The other roles, each [rows, width], with NaN for an empty cell."""
    names: Mapping[str, Sequence[str]]
    """What the file calls each role's columns."""
    place: Place
    facts: Facts | None

    def __len__(self) -> int:
        return len(self.labels["episode"])

    def refuse(self, bad: Array, role: str, reason: str, rows: Array | None = None) -> None:
        """Raise for the first flagged cell, if any. `rows` gives the log's row for each row of flags."""
        if not bad.any():
            return
        at, column = np.unravel_index(bad.argmax(), (len(bad), bad.size // len(bad)))
        row, names = int(at if rows is None else rows[at]), self.names[role]
        value = float(self.numbers[role][row, column]) if role in self.numbers else np.nan
        empty = "it has no number" if role in self.numbers else "it is empty"
        found = empty if np.isnan(value) else f"it holds {value:.10g}"
        raise cell_error(self.place(row), names[min(int(column), len(names) - 1)], f"{found}, but {reason}")


def cell_error(place: str, column: str, reason: str) -> InputError:
    return InputError(f"{place}, column {column!r}: {reason}")


def require_room(numbers: float, source: object) -> None:
    needed, memory = numbers * BYTES_A_NUMBER, psutil.virtual_memory().total
    if needed > memory:
        raise InputError(
            f"importing {source} would take about {needed / 1e9:,.0f} GB of memory, and this machine has "
            f"{memory / 1e9:,.0f}. Split it by episode, or move the run from store to store."
        )


def log_of(
    source: str, columns: Mapping[str, Sequence[tuple[str, pa.Array]]], place: Place, facts: Facts | None
) -> Log:
    """From each role's named Arrow columns."""
    labels = {role: _labels(*columns[role][0], place) for role in LABELS if role in columns}
    if not len(labels["episode"]):
        raise InputError(f"{source} has no steps")
    numbers = {}
    for role in columns.keys() - labels.keys():
        parts = [matrix(name, column, place) for name, column in columns[role]]
        numbers[role] = parts[0] if len(parts) == 1 else np.hstack(parts)
        if numbers[role].shape[1] != 1 and role not in VECTORS:
            raise cell_error(place(0), columns[role][0][0], f"{role} must be one number")
    names = {role: [name for name, _ in named] for role, named in columns.items()}
    return Log(source, labels, numbers, names, place, facts)


def matrix(name: str, column: pa.Array, place: Place) -> Array:
    """Numbers, lists of them or structures of these as [rows, width]. A null is NaN."""
    column = _bare(column)
    kind = column.type
    if pa.types.is_struct(kind) and kind.num_fields:
        return np.hstack([matrix(name, part, place) for part in column.flatten()])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return _unlisted(name, column, place)
    if (
        pa.types.is_null(kind)
        or pa.types.is_decimal(kind)
        or (pa.types.is_boolean(kind) and column.null_count)
    ):
        column = column.cast(pa.float64())
    if not any(
        test(column.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    ):
        raise cell_error(place(0), name, f"it holds {kind}, but must hold numbers")
    return np.asarray(column.to_numpy(zero_copy_only=False))[:, None]


def _unlisted(name: str, lists: pa.Array, place: Place) -> Array:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    present = np.flatnonzero(lengths)
    if not len(present):
        return np.full((len(lists), 1), np.nan)
    width = int(lengths[present[0]])
    if len(odd := present[lengths[present] != width]):
        raise cell_error(place(odd[0]), name, f"it holds {lengths[odd[0]]} numbers, but earlier rows {width}")
    rows = matrix(name, lists.flatten(), lambda item: place(present[item // width])).reshape(len(present), -1)
    if len(present) == len(lists):
        return rows
    filled = np.full((len(lists), rows.shape[1]), np.nan)
    filled[present] = rows
    return filled


def _labels(name: str, column: pa.Array, place: Place) -> pa.Array:
    column = _bare(column)
    if pa.types.is_integer(column.type):
        return column
    if pa.types.is_fixed_size_binary(column.type):  # A UUID.
        return pa.array([label and label.hex() for label in column.to_pylist()], pa.string())
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException:
        raise cell_error(place(0), name, f"it holds {column.type}, but must hold numbers or text") from None


def _bare(column: pa.Array) -> pa.Array:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
