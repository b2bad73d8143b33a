"""From a table's columns to a log: each cell becomes a label, a time, a category or numbers."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import MAX_EPISODE_STEPS
from isac_dist.core.errors import InputError
from isac_dist.storage.exchange import categories, clock, numerals, rllib
from isac_dist.storage.exchange.facts import Category, Facts
from isac_dist.storage.exchange.log import (
    Column,
    Log,
    Place,
    bare,
    cell_error,
    is_list,
    is_text,
    matrix,
    without_blanks,
)
from isac_dist.storage.exchange.roles import LABELS, VECTORS, Hints, Roles


class FileTable(NamedTuple):
    """What a reader found in its file."""

    source: str
    header: Sequence[str]
    roles: Roles
    column: Callable[[int], pa.Array]
    """By its place in the header. Only those with a role are asked for."""
    place: Place
    facts: Facts | None = None
    delimiter: str = ","


def log_of(table: FileTable, hints: Hints) -> Log:
    source = table.source
    place = table.place
    columns = {
        role: [part for i in places for part in _parts(Column(table.header[i], bare(table.column(i))), place)]
        for role, places in table.roles.items()
    }
    if "metrics" in columns:
        columns["metrics"] = [field for column in columns["metrics"] for field in _fields(column)]
    if not len(columns["action"][0].values):
        raise InputError(f"{source} has no steps")
    if from_rllib := rllib.is_recording(table.header):
        rllib.require_unpickled(columns, source)
    if "t" in columns and clock.holds_dates(columns["t"][0]):
        columns["time"] = columns.pop("t")
    names = {role: [part.name for part in parts] for role, parts in columns.items()}
    labels = {role: _labels(columns.pop(role)[0], place) for role in LABELS if role in columns}
    if "time" in columns:
        columns["time"] = clock.as_numbers(columns["time"], place)
    coded = categories.encode(columns, hints.categories, place)
    texts = [part for parts in columns.values() for part in parts if _holds_numerals(part)]
    mark = hints.decimal or numerals.decimal_mark(texts, place, table.delimiter)
    blocks = {role: [_numbers(role, part, place, mark) for part in parts] for role, parts in columns.items()}
    numbers = {role: parts[0] if len(parts) == 1 else np.hstack(parts) for role, parts in blocks.items()}
    for role in numbers.keys() - {*VECTORS, "time"}:
        if numbers[role].shape[1] != 1:
            raise cell_error(place(0), names[role][0], f"{role} must be one number")
    found = [
        Category(
            role=code.role,
            entry=sum(block.shape[1] for block in blocks[code.role][: code.part]),
            column=names[code.role][code.part],
            values=code.values,
            stated=code.stated,
        )
        for code in coded
    ]
    used = {i for places in table.roles.values() for i in places}
    unused = [name for i, name in enumerate(table.header) if name and i not in used and not from_rllib]
    log = Log(source, labels, numbers, names, place, table.facts, found, unused, from_rllib)
    # No count of steps is so large. It is seconds since 1970, say, or a date such as 20240331.
    return log.with_t_as_time() if "t" in numbers and (numbers["t"] > MAX_EPISODE_STEPS).all() else log


def _parts(column: Column, place: Place) -> Iterator[Column]:
    """A structure or a list with text in it becomes a column for each of its entries."""
    name, values = column
    if not _nests_text(values.type):
        yield column
    elif pa.types.is_struct(values.type):
        for field, part in zip(values.type, values.flatten(), strict=True):
            yield from _parts(Column(f"{name}.{field.name}", bare(part)), place)
    else:
        lengths = pc.list_value_length(values)
        width = pc.max(lengths).as_py() or 1
        if (row := pc.index(pc.less(lengths, width), True).as_py()) >= 0:
            raise cell_error(place(row), name, f"it holds {lengths[row]} entries, but another row {width}")
        for i in range(width):
            yield from _parts(Column(f"{name}.{i}", bare(pc.list_element(values, i))), place)


def _fields(column: Column) -> list[Column]:
    """A structure of metrics names each."""
    if not pa.types.is_struct(column.values.type):
        return [column]
    return list(map(Column, column.values.type.names, column.values.flatten(), strict=True))


def _nests_text(kind: pa.DataType) -> bool:
    inner = [kind.field(i).type for i in range(kind.num_fields)]
    nested = pa.types.is_struct(kind) or is_list(kind)
    return nested and any(
        is_text(part) or pa.types.is_dictionary(part) or _nests_text(part) for part in inner
    )


def _holds_numerals(column: Column) -> bool:
    return is_text(column.values.type) and not numerals.is_vector(column.values)


def _numbers(role: str, column: Column, place: Place, mark: str) -> Array:
    name, values = column
    if _holds_numerals(column):
        advice = f". If the column holds categories, list them: --categories {name}=A,B,C"
        values = numerals.parse_numbers(name, values, place, mark, advice if role in categories.ROLES else "")
    elif is_text(values.type):
        values = numerals.parse_vectors(name, values, place)
    return matrix(name, values, place)


def _labels(column: Column, place: Place) -> pa.Array:
    name, values = column
    if pa.types.is_integer(values.type):
        return values
    if pa.types.is_fixed_size_binary(values.type):  # A UUID.
        return pa.array([label and label.hex() for label in values.to_pylist()], pa.string())
    try:
        texts = without_blanks(values.cast(pa.large_string()))
    except pa.ArrowException:
        raise cell_error(place(0), name, f"it holds {values.type}, but must hold numbers or text") from None
    categories.warn_of_lookalikes(name, texts)
    return texts
