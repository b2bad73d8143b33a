"""Logs in CSV, with whatever delimiter, titles and blank rows people leave in them."""

import csv
import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.storage.exchange.cells import FileTable, log_of
from isac_dist.storage.exchange.facts import Facts
from isac_dist.storage.exchange.log import Log, require_room, without_blanks
from isac_dist.storage.exchange.roles import LABELS, Hints, Names, find_roles, likeness
from isac_dist.storage.exchange.spreadsheet import as_written

MAX_TITLE_ROWS = 100
MAX_ROW_BYTES = 2**22

_DELIMITERS = ",;\t| "
_BYTES_A_CELL = 5


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    rows: int
    """Those of the file up to and with the header."""
    lines: int


def facts_file(path: Path) -> Path:
    """Where an export keeps the spaces, for which CSV has no room."""
    return path.with_name(f"{path.name}.json")


def read_csv(path: Path, opening: str, hints: Hints) -> Log:
    """`opening` is the file's first MAX_ROW_BYTES characters."""
    require_room(path.stat().st_size / _BYTES_A_CELL, path)
    header = _find_header(path, opening, hints.columns)
    roles = find_roles(header.names, hints.columns, path)
    texts, rows = _read_cells(path, header, sorted({*itertools.chain(*roles.values())}), hints.encoding)
    labels = {i for role in LABELS for i in roles.get(role, ())}

    def column(i: int) -> pa.Array:
        if i not in labels:
            return texts[i]
        return pc.replace_substring_regex(
            pc.utf8_normalize(as_written(texts[i]), "NFC"), r"^(\d+)[.,]0$", r"\1"
        )

    def place(row: int) -> str:
        return f"{path}, row {rows[row]}"

    facts = _facts(facts_file(path))
    return log_of(FileTable(str(path), header.names, roles, column, place, facts, header.delimiter), hints)


def _facts(file: Path) -> Facts | None:
    """A file of that name may also be another program's."""
    text = file.read_bytes() if file.is_file() else b""
    return Facts.parse(text, file) if b'"last_observations"' in text else None


def _find_header(path: Path, opening: str, renamed: Names) -> _Header:
    """The first row that names the most roles, under the delimiter that lets it."""
    lines = opening.split("\n")[:MAX_TITLE_ROWS]
    candidates = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter)
        try:
            for row, cells in enumerate(reader, 1):
                names = [cell.strip() for cell in cells]
                candidates.append(_Header(names, delimiter, row, reader.line_num))
                if likeness(names, renamed) >= 5:
                    break
        except csv.Error:
            continue  # With this delimiter a cell is too long.
    if not any(any(candidate.names) for candidate in candidates):
        raise InputError(f"{path} has no header")
    return max(
        candidates, key=lambda h: (likeness(h.names, renamed), h.delimiter != " " and len(h.names) > 1)
    )


def _read_cells(
    path: Path, header: _Header, wanted: list[int], encoding: str
) -> tuple[dict[int, pa.Array], Array]:
    """The wanted columns as trimmed text, null where empty, and each row's number in a spreadsheet."""
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number - header.lines] = row.text
        return "skip"

    names = [str(i) for i in range(len(header.names))]
    reading = {"skip_rows": header.lines, "column_names": names, "encoding": encoding, "use_threads": False}
    parsing = {"delimiter": header.delimiter, "newlines_in_values": True, "ignore_empty_lines": False}
    types = {names[i]: pa.large_string() for i in wanted}
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(block_size=MAX_ROW_BYTES, **reading),
            pyarrow.csv.ParseOptions(invalid_row_handler=set_aside, **parsing),
            pyarrow.csv.ConvertOptions(include_columns=list(types), column_types=types),
        )
    except (pa.ArrowInvalid, UnicodeError) as error:
        if "empty" in str(error).lower() or "Could not skip" in str(error):
            raise InputError(f"{path} has no steps") from None
        hint = " Save it as UTF-8, or give its --encoding." if "UTF8" in str(error) else ""
        raise InputError(f"{path} cannot be read as CSV: {str(error)[:200]}.{hint}") from None
    rows = np.arange(1, len(table) + len(ragged) + 1)
    rows = np.concatenate([np.delete(rows, [row - 1 for row in ragged]), np.array(list(ragged), int)])
    mended = [_mend(text, header, f"{path}, row {row + header.rows}") for row, text in ragged.items()]
    texts = {
        i: _trimmed(pa.concat_arrays([*column.chunks, pa.array([row[i] for row in mended], column.type)]))
        for i, column in zip(wanted, table.columns, strict=True)
    }
    kept = _holds_a_step(texts, header)
    return {i: column.filter(kept) for i, column in texts.items()}, rows[np.asarray(kept)] + header.rows


def _mend(text: str, header: _Header, place: str) -> list[str]:
    """A row may leave out empty cells at its end, or have more of them than the header."""
    try:
        cells = (
            [] if text.startswith(("#", "```")) else next(csv.reader([text], delimiter=header.delimiter), [])
        )
    except csv.Error as error:
        raise InputError(f"{place} cannot be read: {error}") from None
    if any(cell.strip() for cell in cells[len(header.names) :]):
        raise InputError(f"{place} has {len(cells)} cells, but the header {len(header.names)}")
    return cells + [""] * (len(header.names) - len(cells))


def _trimmed(texts: pa.Array) -> pa.Array:
    return without_blanks(pc.utf8_trim(texts, ' \t\r\n\x1a\xa0\u200b\u202f\ufeff"'))


def _holds_a_step(texts: dict[int, pa.Array], header: _Header) -> pa.Array:
    """Blank rows do not, nor the further headers of files that were joined."""
    cells = (pc.not_equal(column, header.names[i]).fill_null(False) for i, column in texts.items())
    return functools.reduce(pc.or_, cells)
