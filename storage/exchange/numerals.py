"""Numbers as people and spreadsheets write them."""

import contextlib
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from isac_dist.storage.exchange.log import Place, cell_error

_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n"), 0.0),
    **dict.fromkeys(("", "na", "n/a", "#n/a", "<na>", "null", "none", "nan", "-"), None),
}
_OTHER = {".": ",", ",": "."}
_SIGNS = str.maketrans({"−": "-", "–": "-"} | dict.fromkeys("$€£¥"))
_GROUPS = r"[1-9]\d{{0,2}}(?:[{}\s'’]\d{{3}})+"
_NUMBER = {
    mark: re.compile(
        rf"(?P<sign>[-+]?)\s*(?P<whole>{_GROUPS.format(other)}|\d*)(?:[{mark}](?P<fraction>\d*))?"
        r"(?:e(?P<exponent>[-+]?\d{1,4}))?\s*(?P<percent>%?)"
    )
    for mark, other in _OTHER.items()
}


def decimal_mark(columns: Sequence[tuple[str, pa.Array]], place: Place, delimiter: str) -> str:
    """One for the whole file. 1,234 and 1.234 prove nothing, but 0,5 and 1.25 do."""
    commas = _first_match(columns, ",")
    if not commas and delimiter != ";":
        return "."
    proofs = {
        mark: _first_match(
            columns, rf"[{mark}](\d{{1,2}}|\d{{4,}})(\D|$)|(^|[^\d.,])0?[{mark}]\d|\d{{4}}[{mark}]"
        )
        for mark in ".,"
    }
    if proofs["."] and proofs[","]:
        (name, row, text) = proofs[","]
        other = proofs["."][2]
        raise cell_error(place(row), name, f"{text!r} has a decimal comma, but {other!r} a decimal point")
    if not (proofs["."] or proofs[","]) and (doubt := commas or _first_match(columns, r"\.")):
        name, row, text = doubt
        raise cell_error(
            place(row), name, f"{text!r} can be read in two ways: say --decimal . or --decimal ,"
        )
    return "," if proofs[","] else "."


def is_numeral(text: str) -> bool:
    """Whether it is a number in digits, with either decimal mark."""
    for mark in _OTHER:
        with contextlib.suppress(ValueError):
            _number(text, mark)
            return any(map(str.isdigit, text))
    return False


def is_prose(texts: pa.Array) -> bool:
    """Whether a column holds words and no number. Words such as yes, no and n/a alone do not count."""
    if any(map(is_numeral, texts.drop_null()[:1].to_pylist())) or is_vector(texts):
        return False
    distinct = texts.drop_null().unique().to_pylist()
    return not any(map(is_numeral, distinct)) and any(text.lower() not in _WORDS for text in distinct)


def is_vector(texts: pa.Array) -> bool:
    return bool(pc.any(pc.starts_with(texts, "[")).as_py())


def parse_vectors(name: str, texts: pa.Array, place: Place) -> pa.Array:
    """Cells such as [1.5, 2], as JSON writes them, or [1.5 2.], as NumPy does."""
    lists = pc.split_pattern_regex(pc.utf8_trim(texts, "[] "), r"[\s,\[\]]+")
    rows = pc.list_parent_indices(lists)
    values = parse_numbers(name, lists.flatten(), lambda item: place(rows[item].as_py()), ".")
    return pa.LargeListArray.from_arrays(lists.offsets, values, mask=lists.is_null())


def parse_numbers(name: str, texts: pa.Array, place: Place, mark: str, advice: str = "") -> pa.Array:
    if mark == "." or not pc.any(pc.match_substring(texts, ".")).as_py():
        pointed = texts if mark == "." else pc.replace_substring(texts, ",", ".")
        with contextlib.suppress(pa.ArrowInvalid):
            floats = pointed.cast(pa.float64())
            # Integers beyond 2⁵³ would lose their last digits.
            if (pc.max(pc.abs(floats)).as_py() or 0) >= 2**53:
                with contextlib.suppress(pa.ArrowInvalid):
                    return pointed.cast(pa.int64())
            return floats
    distinct = texts.dictionary_encode()
    values = []
    for text in distinct.dictionary.to_pylist():
        try:
            values.append(_number(text, mark))
        except ValueError:
            row = pc.index(texts, text).as_py()
            raise cell_error(place(row), name, f"{text[:60]!r} is not a number{advice}") from None
    return pa.array(values, pa.float64()).take(distinct.indices)


def _number(text: str, mark: str) -> float | None:
    text = text.lower().translate(_SIGNS).removeprefix("=").strip("'\"").strip()
    if text in _WORDS:
        return _WORDS[text]
    if text.endswith("-") or (text.startswith("(") and text.endswith(")")):  # As accountants write a loss.
        text = "-" + text.removesuffix("-").strip("() ")
    match = _NUMBER[mark].fullmatch(text)
    if not match or not (match["whole"] or match["fraction"]):
        raise ValueError(text)
    whole = re.sub(r"\D", "", match["whole"])
    exponent = int(match["exponent"] or 0) - 2 * len(match["percent"])
    return float(f"{match['sign']}{whole}.{match['fraction'] or 0}e{exponent}")


def _first_match(columns: Sequence[tuple[str, pa.Array]], pattern: str) -> tuple[str, int, str] | None:
    for name, texts in columns:
        if (row := pc.index(pc.match_substring_regex(texts, pattern), True).as_py()) >= 0:
            return name, row, texts[row].as_py()
    return None
