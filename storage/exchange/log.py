"""A log as every reader gives it: a row a step, in any order, not yet checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc

from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError, nearest
from isac_dist.storage.exchange.facts import Category, Facts

BYTES_A_NUMBER = 40
"""About what an import needs at its peak."""

Place = Callable[[int], str]
"""Names a row as its file's user would find it."""


class Column(NamedTuple):
    name: str
    values: pa.Array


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
    categories: Sequence[Category] = ()
    unused: Sequence[str] = ()
    """The file's columns that have no role, and might be meant for one."""
    from_rllib: bool = False

    def __len__(self) -> int:
        return len(self.numbers["action"])

    def with_t_as_time(self) -> Log:
        """For a `t` that is a clock's reading, and no count of an episode's steps."""
        numbers = {"time" if role == "t" else role: values for role, values in self.numbers.items()}
        return replace(self, numbers=numbers, names={**self.names, "time": self.names["t"]})

    def flags(self, role: str) -> Array:
        """An empty cell is false."""
        values = self.numbers[role]
        self.refuse((values != 0) & (values != 1) & ~np.isnan(values), role, "a flag is true or false")
        return np.asarray(values == 1)

    def offer_unused(self) -> str:
        return nearest("", self.unused)

    def refuse(self, bad: Array, role: str, reason: str, rows: Array | None = None) -> None:
        """Raise for the first flagged cell, if any. `rows` gives the log's row for each row of flags."""
        if not bad.any():
            return
        at, column = np.unravel_index(bad.argmax(), (len(bad), bad.size // len(bad)))
        row = int(at if rows is None else rows[at])
        names = self.names[role]
        value = float(self.numbers[role][row, column]) if role in self.numbers else np.nan
        texts = [c.values for c in self.categories if role.endswith(c.role) and c.entry == column]
        if role == "time":  # A date has become a rank, which would mean nothing to the user.
            found = ""
        elif np.isnan(value):
            found = "it has no number, but " if role in self.numbers and not texts else "it is empty, but "
        else:
            found = f"it holds {texts[0][int(value)]!r}, but " if texts else f"it holds {value:.10g}, but "
        raise cell_error(self.place(row), names[min(int(column), len(names) - 1)], found + reason)


def cell_error(place: str, column: str, reason: str) -> InputError:
    return InputError(f"{place}, column {column!r}: {reason}")


def require_room(numbers: float, source: object) -> None:
    needed = numbers * BYTES_A_NUMBER
    memory = psutil.virtual_memory().total
    if needed > memory:
        raise InputError(
            f"importing {source} would take about {needed / 1e9:,.0f} GB of memory, and this machine has "
            f"{memory / 1e9:,.0f}. Split it by episode, or move the run from store to store."
        )


def matrix(name: str, column: pa.Array, place: Place) -> Array:
    """Numbers, lists of them or structures of these as [rows, width]. A null is NaN."""
    column = bare(column)
    kind = column.type
    if pa.types.is_struct(kind) and kind.num_fields:
        return np.hstack([matrix(name, part, place) for part in column.flatten()])
    if is_list(kind):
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


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def without_blanks(texts: pa.Array) -> pa.Array:
    """An empty text is an empty cell."""
    return pc.if_else(pc.equal(texts, ""), None, texts)


def bare(column: pa.Array) -> pa.Array:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    if pa.types.is_dictionary(column.type):
        return bare(column.dictionary).take(column.indices)
    return column.cast(pa.large_string()) if is_text(column.type) else column
