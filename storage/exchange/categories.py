"""Numbering the text in observations and actions."""

import logging
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from isac_dist.core.errors import InputError, nearest
from isac_dist.storage.exchange import numerals
from isac_dist.storage.exchange.log import Column, Place, cell_error, is_text, without_blanks
from isac_dist.storage.exchange.roles import Names

ROLES = ("observation", "action")
MAX_CATEGORIES = 10_000
"""They are kept in the run's description, which every command reads. More are ids or free text."""

_TOTALS = ("total", "totals", "grand total", "sum")

_log = logging.getLogger(__name__)


class Code(NamedTuple):
    role: str
    part: int
    """Which of the role's columns."""
    values: list[str]
    stated: bool


def encode(columns: dict[str, list[Column]], stated: Names, place: Place) -> list[Code]:
    """Replace each column of text by its categories' numbers, which a next observation shares."""
    known = [column.name for role in ROLES for column in columns.get(role, ())]
    known += [role for role in ROLES if len(columns.get(role, ())) == 1 and role not in known]
    if unknown := stated.keys() - known:
        name = min(unknown)
        raise InputError(
            f"--categories names {name!r}, which is no observation or action.{nearest(name, known)}"
        )
    codes = []
    for role in ROLES:
        parts = columns.get(role, [])
        following = columns.get(f"next_{role}", [])
        alike = [parts, following] if len(following) == len(parts) else [parts]
        for i, column in enumerate(parts):
            given = stated.get(column.name, stated.get(role))
            if given is None and not (is_text(column.values.type) and numerals.is_prose(column.values)):
                continue
            texts = [_texts(side[i], place) for side in alike]
            values = _found(texts, place) if given is None else _given(column.name, given)
            for side, text in zip(alike, texts, strict=True):
                side[i] = _numbered(text, values, place)
            codes.append(Code(role, i, values, given is not None))
    return codes


def warn_of_lookalikes(name: str, texts: pa.Array) -> None:
    """Texts that differ only in case, width, accents' encoding or outer spaces and stops are often slips."""
    distinct = texts.drop_null().unique()
    folded = pc.utf8_trim(pc.utf8_lower(pc.utf8_normalize(distinct, "NFKD")), " \t\r\n\0.")
    firsts = distinct.take(pc.index_in(folded, folded))
    if (at := pc.index(pc.not_equal(firsts, distinct), True).as_py()) >= 0:
        first, second = firsts[at].as_py(), distinct[at].as_py()
        _log.warning(f"In the column {name!r}, {first!r} and {second!r} look alike, but are kept apart.")


def _texts(column: Column, place: Place) -> Column:
    try:
        texts = column.values.cast(pa.large_string())
    except pa.ArrowException:
        raise cell_error(place(0), column.name, f"it holds {column.values.type}, not categories") from None
    return Column(column.name, without_blanks(texts))


def _found(columns: list[Column], place: Place) -> list[str]:
    """In the order of their code points, which depends on neither the rows' order nor the machine."""
    name = columns[0].name
    values = sorted(
        {_composed(text) for _, texts in columns for text in texts.drop_null().unique().to_pylist()}
    )
    if len(values) > MAX_CATEGORIES:
        reason = f"the column holds {len(values):,} different texts, and categories may be {MAX_CATEGORIES:,}"
        raise cell_error(place(0), name, reason)
    warn_of_lookalikes(name, pa.array(values, pa.large_string()))
    texts = columns[0].values
    last = texts[-1].as_py() or ""
    if last.casefold().rstrip(":") in _TOTALS and pc.index(texts, last).as_py() == len(texts) - 1:
        reason = f"{last!r} looks like a row of totals. Remove it, or list it with --categories"
        raise cell_error(place(len(texts) - 1), name, reason)
    return values


def _given(name: str, given: Sequence[str]) -> list[str]:
    values = list(map(_composed, given))
    if not 1 <= len(values) == len(set(values)) <= MAX_CATEGORIES:
        raise InputError(
            f"--categories must list each value of {name!r} once, and at most {MAX_CATEGORIES:,}"
        )
    return values


def _numbered(column: Column, values: list[str], place: Place) -> Column:
    name, texts = column
    numbers = {value: number for number, value in enumerate(values)}
    distinct = texts.dictionary_encode()
    found = []
    for text in distinct.dictionary.to_pylist():
        if (number := numbers.get(_composed(text))) is None:
            reason = f"{text[:60]!r} is not among its --categories.{nearest(text, values)}"
            raise cell_error(place(pc.index(texts, text).as_py()), name, reason)
        found.append(number)
    return Column(name, pa.array(found, pa.int64()).take(distinct.indices))


def _composed(text: str) -> str:
    """An accent may be stored with its letter or after it, and is the same text either way."""
    return unicodedata.normalize("NFC", text)
