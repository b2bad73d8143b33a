"""Logs in JSON Lines, an object a step, or in one JSON list of such objects."""

import io
import itertools
import json
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from isac_dist.core.errors import InputError
from isac_dist.storage.exchange import columnar
from isac_dist.storage.exchange.log import Log, require_room
from isac_dist.storage.exchange.roles import Hints

_BYTES_A_NUMBER = 10  # With its key.
_OPENING = re.compile(r'\s*(\{\s*"|\[\s*\{)')


def is_json(opening: str) -> bool:
    return bool(_OPENING.match(opening))


def read_json(path: Path, file: io.TextIOWrapper, hints: Hints) -> Log:
    """A key that an object lacks is an empty cell."""
    require_room(path.stat().st_size / _BYTES_A_NUMBER, path)
    columns: dict[str, list[Any]] = {}
    lines = array("q")
    unit, records = _records(path, file)
    for line, record in records:
        if not isinstance(record, dict):
            raise InputError(f'{path}, {unit} {line} is not an object such as {{"action": 1, "reward": 2}}')
        if not record.keys() <= columns.keys():
            columns |= {key: [None] * len(lines) for key in record if key not in columns}
            require_room(len(columns) * len(lines), path)
        for key, column in columns.items():
            column.append(record.get(key))
        lines.append(line)
    if not lines:
        raise InputError(f"{path} has no steps")
    table = pa.table({key: _column(columns.pop(key)) for key in list(columns)})
    return columnar.read_table(table, hints, str(path), lambda row: f"{path}, {unit} {lines[row]}")


def _records(path: Path, file: io.TextIOWrapper) -> tuple[str, Iterator[tuple[int, Any]]]:
    """What a place in the file is called, and each value with its place."""
    texts = (text.lstrip("\ufeff").rstrip("\x1a") for text in file)
    filled = ((line, text) for line, text in enumerate(texts, 1) if text.strip())
    head = list(itertools.islice(filled, 1))
    if head and head[0][1].lstrip().startswith("["):
        line, text = head[0]
        return "item", enumerate(_parsed(text + "".join(texts), path, line), 1)
    return "line", (
        (line, _parsed(text.rstrip(), path, line)) for line, text in itertools.chain(head, filled)
    )


def _parsed(text: str, path: Path, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{path}, line {line + error.lineno - 1}"
        raise InputError(
            f"{place} is not JSON: {error.msg}, at column {error.colno}. Each line must hold one object."
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}, line {line} cannot be read: {error}") from None


def _column(values: list[Any]) -> pa.Array:
    """Values of several types become text, which is then read as a CSV file's cells are."""
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError:
        texts = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
        return pa.array(texts, pa.large_string())
