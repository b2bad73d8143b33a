"""Options whose values come in several forms, turned into one. NumPy is imported only when it is needed."""

import ast
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from isac_dist.core.errors import InputError

MAX_POLICIES = 10**6
MAX_CONSTRAINTS = 20


class Form(NamedTuple):
    """Marks an option that the CLI takes as text, and whose type alone cannot check it."""

    metavar: str
    parse: Callable[[Any], Any] = lambda value: value
    repeats: bool = False
    flag: str | None = None
    """If it is not the option's name."""


def numbers(given: Any) -> list[float]:
    """A vector from numbers separated by commas, a .npy file, a number, or a sequence of them."""
    import numpy as np

    try:
        if isinstance(given, str | Path) and Path(given).suffix.lower() == ".npy":
            given = np.load(given, allow_pickle=False)
        elif isinstance(given, str):
            given = given.strip("[]() ").split(",")
        vector = np.array(given, float).ravel()
    except OSError as error:
        raise InputError(f"cannot read {given}: {error.strerror}") from None
    except TypeError, ValueError, EOFError:
        raise InputError("expected numbers separated by commas, or a .npy file of numbers") from None
    if not np.isfinite(vector).all():
        raise InputError("every number must be finite")
    return list(vector.tolist())


def vectors(given: Any) -> list[list[float]]:
    """Several vectors from a list of them, or one from anything that `numbers` takes."""
    import numpy as np

    is_list = isinstance(given, list | tuple | range) or np.ndim(given) > 0
    if is_list and any(isinstance(item, str | Path) or np.ndim(item) for item in given):
        listed = [numbers(item) for item in given]
    else:
        listed = [numbers(given)]
    if len(listed) > MAX_POLICIES:
        raise InputError(f"there may be at most {MAX_POLICIES:,} policies")
    return listed


def arguments(given: Any) -> dict[str, Any]:
    """A mapping, or a list of KEY=VALUE in which each value is a `literal`."""
    if isinstance(given, Mapping) and all(isinstance(key, str) for key in given):
        return dict(given)
    if not isinstance(given, list | tuple):
        raise InputError("expected a dictionary of keywords, or a list of KEY=VALUE")
    parsed = {}
    for item in given:
        key, equals, text = (part.strip() for part in str(item).partition("="))
        if not equals or not key:
            raise InputError("each must be KEY=VALUE")
        parsed[key] = literal(text)
    return parsed


def literal(text: str) -> Any:
    """A Python literal, true, false, or else the text itself."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
    except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        return text


def texts(given: Any) -> list[str]:
    """One constraint or several. An empty one is none, by which a command line drops those of a source."""
    several = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str) for text in several):
        raise InputError('each must be a text, such as "sold / demand >= 0.95"')
    if len(several) > MAX_CONSTRAINTS:
        raise InputError(f"there may be at most {MAX_CONSTRAINTS}")
    return list(dict.fromkeys(filter(None, map(str.strip, several))))


def paths(given: Any) -> list[str]:
    """One path or several, made absolute."""
    several = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(path, str | os.PathLike) for path in several):
        raise InputError("expected the paths of files or folders")
    return [str(Path(path).expanduser().absolute()) for path in several]


def failure_rule(given: Any) -> str | float:
    """What to do with an episode that fails: stop, skip, or end it with this reward."""
    if isinstance(given, str) and given.strip().lower() in ("stop", "skip"):
        return given.strip().lower()
    try:
        (reward,) = numbers(given)
    except ValueError:
        raise InputError("expected stop, skip, or the reward with which a failed episode ends") from None
    return reward
