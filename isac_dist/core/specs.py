"""The `name:number,number` form in which users choose a policy or features."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

from isac_dist.core.errors import InputError, nearest


def build[T](spec: str, builders: Mapping[str, Callable[..., T]], what: str, *context: Any) -> T:
    """Call the builder that `spec` names with `context`, then with the numbers after the colon."""
    name, _, rest = spec.strip().lower().partition(":")
    if name not in builders:
        raise InputError(f"unknown {what} {name!r}.{nearest(name, builders)}")
    try:
        numbers = [float(word) for word in rest.split(",") if rest]
        inspect.signature(builders[name]).bind(*context, *numbers)
    except ValueError, TypeError:
        raise InputError(f"the {what} {name!r} cannot take {rest!r} after its colon") from None
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"the numbers in the {what} {spec!r} must be finite")
    return builders[name](*context, *numbers)


def whole(number: float, what: str, most: int) -> int:
    if number != int(number) or not 1 <= number <= most:
        raise InputError(f"{what} must be a whole number from 1 to {most:,}, not {number:g}")
    return int(number)
