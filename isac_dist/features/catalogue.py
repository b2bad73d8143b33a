"""Features by name."""

import re
from collections.abc import Callable
from typing import Any

from isac_dist.core import specs
from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.core.references import is_reference, resolve
from isac_dist.features import families
from isac_dist.features.base import Context, Features, Matrix, side_by_side
from isac_dist.features.custom import custom_features

MAX_FEATURES = 4096

BUILT_IN: dict[str, Callable[..., Features]] = {
    "polynomial": families.polynomial,
    "powers": families.powers,
    "one-hot": families.one_hot,
    "tiles": families.tiles,
    "radial": families.radial,
    "fourier": families.fourier,
    "time": families.time,
}

_PLUS = re.compile(r"\+(?=\s*[\w-]+(?::[\d.,\s]*)?(?:\+|$))")  # Not one inside a file's path.


def own_function(source: Any) -> Callable[..., Any] | None:
    """The user's function, if that is what `source` is or names."""
    if not isinstance(source, str):
        return source  # type: ignore[no-any-return]
    named = (
        is_reference(source) and not _PLUS.search(source) and source.partition(":")[0].lower() not in BUILT_IN
    )
    return resolve(source) if named else None


def make_features(source: Any, context: Context) -> Features:
    """A user's function, or the families that a text joins with plus signs, side by side."""
    parts = [
        custom_features(own, context.space)
        if (own := own_function(part))
        else specs.build(part, BUILT_IN, "features", context)
        for part in (_PLUS.split(source) if isinstance(source, str) else [source])
    ]
    size = sum(part.size for part in parts)
    if size > MAX_FEATURES:
        raise InputError(f"the features number {size:,}; the limit is {MAX_FEATURES:,}")

    def function(observations: Array, times: Array) -> Matrix:
        return side_by_side([part.function(observations, times) for part in parts])

    return parts[0] if len(parts) == 1 else Features(size, function, tuple(part.size for part in parts))
