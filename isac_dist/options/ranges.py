"""`--vary NAME=LOW..HIGH` and values by name, from text, TOML or Python."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from isac_dist.core.errors import InputError
from isac_dist.core.variables import Variable
from isac_dist.options.parsing import arguments, literal, numbers

MAX_CHOICES = 1000
_MAX_WHOLE = 2**53  # Up to here, a parameter holds every whole number.
_NEXT_NAME = re.compile(r",(?=\s*[^\W\d]\w*\s*=)")


def ranges(given: Any) -> dict[str, dict[str, Any]]:
    """A mapping from names to (low, high), a list of choices or text; or texts such as s=0..150."""
    if not isinstance(given, Mapping):
        texts = given if isinstance(given, list | tuple) else [given]
        pairs = [part.partition("=") for text in texts for part in _NEXT_NAME.split(str(text))]
        given = {name.strip(): text for name, equals, text in pairs if equals}
        if len(given) < len(pairs):
            raise InputError("each must be NAME=LOW..HIGH or NAME=a,b,c, and no name may come twice")
    for name in given:
        if not (isinstance(name, str) and name.isidentifier()):
            raise InputError(f"{name!r} is not a keyword's name")
    return {name: _range(name, spec) for name, spec in given.items()}


def values(given: Any) -> dict[str, Any]:
    """A mapping, or text such as s=25,S=90,levels=[1,2]."""
    return arguments(_NEXT_NAME.split(given) if isinstance(given, str) else given)


def several_values(given: Any) -> list[dict[str, Any]]:
    return [values(one) for one in (given if isinstance(given, list | tuple) else [given])]


def start(given: Any) -> list[float] | dict[str, Any]:
    """Values by name, or all the numbers."""
    is_named = isinstance(given, Mapping) or (isinstance(given, str) and re.match(r"\s*\w+\s*=", given))
    return values(given) if is_named and not str(given).lower().endswith(".npy") else numbers(given)


def baseline(given: Any) -> list[float] | dict[str, Any]:
    if callable(given) or (isinstance(given, str) and ".py:" in given):
        raise InputError(
            "it takes values; to compare with another rule, use `isac evaluate --baseline --fresh`"
        )
    return start(given)


def _range(name: str, spec: Any) -> dict[str, Any]:
    match spec:
        case str() if ".." in spec and "," not in spec:
            return _interval(name, [literal(end.strip()) for end in spec.split("..")])
        case str():
            return _choices(name, [literal(choice.strip()) for choice in spec.split(",")])
        case tuple():
            return _interval(name, list(spec))
        case range() if spec.step == 1:
            return _interval(name, [spec.start, spec.stop - 1])
        case list() | range():
            return _choices(name, list(spec[: MAX_CHOICES + 1]))
        case {"choices": list()} | {"low": _, "high": _} if set(spec) <= set(Variable._fields[1:]):
            # As a store holds it.
            return {**spec, **_range(name, spec.get("choices") or (spec.get("low"), spec.get("high")))}
    raise InputError(f"give {name} a range, as (low, high), or a list of choices")


def _interval(name: str, ends: list[Any]) -> dict[str, Any]:
    if len(ends) != 2 or not all(isinstance(end, Real) and abs(end) < math.inf for end in ends):  # type: ignore[operator]
        raise InputError(f"the range of {name} must be two finite numbers; choices are a list, or a,b,c")
    low, high = map(int if all(isinstance(end, Integral) for end in ends) else float, ends)
    if not low < high:
        raise InputError(f"the range of {name}, {low}..{high}, is empty: its first number must be the lower")
    if type(low) is int and max(-low, high) > _MAX_WHOLE:
        raise InputError(f"the whole numbers of {name} may reach {_MAX_WHOLE:,}")
    return {"low": low, "high": high}


def _choices(name: str, choices: list[Any]) -> dict[str, Any]:
    choices = [
        choice.item() if hasattr(choice, "item") and not choice.shape else choice for choice in choices
    ]
    for choice in choices:
        is_plain = choice is None or type(choice) in (bool, int, str)
        if choice == "" or not (is_plain or (type(choice) is float and math.isfinite(choice))):
            raise InputError(
                f"a choice of {name} must be a number, a text, true, false or None, not {choice!r:.40}"
            )
    if not 2 <= len(set(choices)) == len(choices) <= MAX_CHOICES:
        raise InputError(f"{name} needs a range, as LOW..HIGH, or 2 to {MAX_CHOICES:,} different choices")
    return {"choices": choices}
