"""Dates and times, which serve only to put an episode's steps in order."""

import re
from collections.abc import Callable
from datetime import datetime, time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from isac_dist.core.arrays import Array
from isac_dist.storage.exchange import numerals
from isac_dist.storage.exchange.log import Column, Place, cell_error, is_text

IN_ROW_ORDER = "If the rows are in order already, say --column t= to ignore the time"

_DATE_THEN_CLOCK = re.compile(r"(?P<date>.*?)[\sT,]*(?P<clock>\d{1,2}:\d\d.*)?", re.DOTALL)
_CLOCK = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[AP]M)?\s*(?:UTC|GMT)?"
    r"\s*(?P<zone>Z|[-+]\d\d:?(?:\d\d)?)?"
)
# With every separator made a space. A whole column must be in one of them.
_DATE_FORMS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %m", "%b %Y", "%B %Y"),
)

Reading = Callable[[str], datetime]


def holds_dates(column: Column) -> bool:
    """Rather than counts of steps. Its first value decides."""
    values = column.values.drop_null()[:1]
    if not (is_text(values.type) and len(values)):
        return bool(pa.types.is_temporal(values.type))
    text = values[0].as_py()
    return not numerals.is_numeral(text) and any(_read([text], reading) for reading in _readings(True))


def as_numbers(columns: list[Column], place: Place) -> list[Column]:
    """Dates become their ranks. Only a later column may hold bare times of day, which repeat."""
    return [
        Column(column.name, _ranks(column, place, i > 0)) if holds_dates(column) else column
        for i, column in enumerate(columns)
    ]


def _ranks(column: Column, place: Place, within_day: bool) -> pa.Array:
    name, values = column
    if not is_text(values.type):
        return pa.array(pc.rank(values, tiebreaker="dense").to_numpy(), mask=np.asarray(values.is_null()))
    distinct = values.dictionary_encode()
    texts = distinct.dictionary.to_pylist()

    def refuse(at: int, reason: str) -> Exception:
        row = pc.index(values, texts[at]).as_py()
        advice = f"Write dates as 2024-03-31 or 2024-03-31 17:45. {IN_ROW_ORDER}"
        return cell_error(place(row), name, f"{texts[at][:60]!r} {reason}. {advice}")

    attempts = [_read(texts, datetime.fromisoformat)]
    if len(attempts[0]) < len(texts):
        attempts += [_read(texts, reading) for reading in _readings(within_day)]
    if not (whole := [moments for moments in attempts if len(moments) == len(texts)]):
        raise refuse(max(map(len, attempts)), "is not a date, or not in the form of those before it")
    zoned = [moment.tzinfo is not None for moment in whole[0]]
    if any(zoned) and not all(zoned):
        raise refuse(zoned.index(False), "has no time zone, and others have one")
    ranks, *others = map(_dense_ranks, whole)
    for other in others:
        if (differs := other != ranks).any():
            raise refuse(int(differs.argmax()), "can be read in two ways, which order the steps differently")
    return pa.array(ranks).take(distinct.indices)


def _read(texts: list[str], reading: Reading) -> list[datetime]:
    """As many as can be read, from the first."""
    moments = []
    for text in texts:
        try:
            moments.append(reading(text))
        except ValueError:
            break
    return moments


def _readings(within_day: bool) -> list[Reading]:
    return [datetime.fromisoformat, *map(_in_form, (*_DATE_FORMS, "") if within_day else _DATE_FORMS)]


def _in_form(form: str) -> Reading:
    days: dict[str, datetime] = {}

    def reading(text: str) -> datetime:
        parts = _DATE_THEN_CLOCK.fullmatch(text.strip())
        assert parts is not None
        if (date := parts["date"]) not in days:
            days[date] = datetime.strptime(re.sub(r"[-/.,\s]+", " ", date).strip(), form)
        return datetime.combine(days[date], _time_of_day(parts["clock"] or "0:00"))

    return reading


def _time_of_day(text: str) -> time:
    if not (clock := _CLOCK.fullmatch(text.upper())):
        raise ValueError(text)
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "PM" else 0)
    return time.fromisoformat(f"{hour:02}:{clock['minute']}:{clock['second'] or '00'}{clock['zone'] or ''}")


def _dense_ranks(moments: list[datetime]) -> Array:
    ranks = {moment: rank for rank, moment in enumerate(sorted(set(moments)))}
    return np.array([ranks[moment] for moment in moments])
