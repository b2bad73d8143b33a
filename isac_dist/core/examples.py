"""Spaces for values that come without one: a number, or a sequence or mapping of numbers.

The first such value is kept as an example, so that a stored row can be given back in its form.
"""

from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from isac_dist.core import literals
from isac_dist.core.description import SpaceDescription
from isac_dist.core.errors import InputError
from isac_dist.core.spaces import MAX_DEPTH, MAX_WIDTH, Space, leaf_description


def example_of(value: Any, what: str) -> Any:
    """As JSON."""
    return literals.to_json(_plain(value, what, 0))


def space_of_example(example: Any) -> Space:
    """Every number is real and unbounded, since one that is whole at first may not stay so."""
    space = Space(_described(literals.from_json(example)))
    if space.width > MAX_WIDTH:
        raise InputError(f"a space must hold 1 to {MAX_WIDTH:,} numbers, not {space.width:,}")
    return space


def in_form_of(form: Any, numbers: Iterator[float]) -> Any:
    """`form` is an example as `literals` reads it. A whole number is an int again if the example's was."""
    if isinstance(form, dict):
        return {key: in_form_of(part, numbers) for key, part in form.items()}
    if isinstance(form, list | tuple):
        return type(form)([in_form_of(part, numbers) for part in form])
    if isinstance(form, np.ndarray):
        return np.fromiter(numbers, form.dtype, form.size).reshape(form.shape)
    number = next(numbers)
    return int(number) if type(form) is int and number % 1 == 0 else number


def _plain(value: Any, what: str, depth: int) -> Any:
    if isinstance(value, Real | np.bool_):
        return int(value) if isinstance(value, Integral | np.bool_) else float(value)
    if isinstance(value, np.ndarray) and value.size and value.dtype.kind in "biuf":
        return np.array(value)
    if depth < MAX_DEPTH and isinstance(value, Mapping) and value and set(map(type, value)) <= {str, int}:
        return {key: _plain(part, what, depth + 1) for key, part in value.items()}
    if depth < MAX_DEPTH and isinstance(value, list | tuple) and value:
        parts = [_plain(part, what, depth + 1) for part in value]
        return parts if isinstance(value, list) else tuple(parts)
    raise InputError(f"{what} must be a number, or a sequence or mapping of numbers, not {value!r:.60}")


def _described(form: Any) -> SpaceDescription:
    if isinstance(form, dict):
        return {"type": "dict", "keys": list(form), "parts": [_described(part) for part in form.values()]}
    if isinstance(form, list | tuple) and not all(isinstance(part, int | float) for part in form):
        return {"type": "tuple", "parts": [_described(part) for part in form]}
    unbounded = np.full(np.shape(form), np.inf)
    return leaf_description("box", "float64", -unbounded, unbounded)
