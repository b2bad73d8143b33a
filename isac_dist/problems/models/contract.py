"""What a model is given, and what it gives back."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from isac_dist.core.errors import InputError
from isac_dist.core.references import keywords_of

OURS = ("rng", "seed", "decide", "record")


def taken(function: Callable[..., Any], arguments: Mapping[str, Any]) -> list[str]:
    """Those of OURS that it takes and the user has not given. `record=False` is a maker's own switch."""
    own = keywords_of(function)
    return [name for name in OURS if name in own and name not in arguments and type(own[name]) is not bool]


def supplies(names: list[str], seed: int, decide: Any, record: Any) -> dict[str, Any]:
    offered = {"rng": np.random.default_rng(seed), "seed": seed, "decide": decide, "record": record}
    return {name: offered[name] for name in names}


def add_metrics(totals: dict[str, float], metrics: Mapping[str, Any]) -> None:
    for name, value in metrics.items():
        try:
            totals[name] = totals.get(name, 0.0) + float(value + 0)  # Adding refuses text such as "3".
        except TypeError, OverflowError:
            raise InputError(f"the metric {name} must be one number, not {value!r:.60}") from None


def returned_metrics(result: Any) -> dict[str, Any] | None:
    """None if this is not what a model returns. Entries of a mapping that are not numbers are no metrics."""
    if result is None:
        return {}
    if isinstance(result, Mapping):
        return {str(name): value for name, value in result.items() if _is_number(value)}
    return {"result": result} if _is_number(result) else None


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) or (isinstance(value, np.ndarray) and not value.ndim)
