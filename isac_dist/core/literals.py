"""Plain Python values as JSON that keeps their types, so that a resumed run gets the arguments it had."""

from pathlib import Path
from typing import Any

import numpy as np

from isac_dist.core.errors import InputError

MAX_DEPTH = 32


def to_json(value: Any, depth: int = 0) -> Any:
    """JSON's own types stand for themselves; every other one becomes {"type": content}."""
    if depth > MAX_DEPTH:
        raise InputError(f"a simulator argument is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return {kind: [value.dtype.name, to_json(value.tolist(), depth + 1)]}
    if type(value) is float and not np.isfinite(value):
        return {"float": repr(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (list, tuple):
        items = [to_json(item, depth + 1) for item in value]
        return items if type(value) is list else {"tuple": items}
    if type(value) is dict:
        return {"dict": [[to_json(key, depth + 1), to_json(item, depth + 1)] for key, item in value.items()]}
    if isinstance(value, Path):
        return {"path": str(value)}
    raise InputError(
        f"a simulator argument of type {type(value).__name__} cannot be stored. Use numbers, text, None, "
        "lists, tuples, dicts, paths or arrays, or build the simulator yourself and pass the object."
    )


def from_json(stored: Any) -> Any:
    if isinstance(stored, list):
        return [from_json(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    ((kind, content),) = stored.items()
    content = from_json(content)
    if kind in ("array", "scalar"):
        array = np.array(content[1], content[0])
        return array if kind == "array" else array[()]
    return {"float": float, "tuple": tuple, "dict": dict, "path": Path}[kind](content)
