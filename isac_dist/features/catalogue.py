"""Features by name, or from a user's function of one observation and, if it takes one, of `t`."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from isac_dist.core import specs
from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError, describe
from isac_dist.core.references import is_reference, is_users_fault, resolve, takes
from isac_dist.core.spaces import Space
from isac_dist.features import families
from isac_dist.features.base import Context, Features, Matrix, side_by_side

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
_TABULATED = 16_384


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


def custom_features(function: Callable[..., Any], space: Space) -> Features:
    timed = takes(function, "t")
    read = space.reader()

    def each(observations: Array, times: Array) -> Array:
        try:
            rows = [
                np.ravel(function(read(observations, i), **({"t": t} if timed else {})))
                for i, t in enumerate(times.tolist())
            ]
            matrix = np.array(rows, float)
        except (Exception, SystemExit) as error:
            if not is_users_fault(error):
                raise
            raise InputError(f"the features failed: {describe(error)}") from error
        if not np.isfinite(matrix).all():
            bad = observations[(~np.isfinite(matrix)).any(axis=1).argmax()]
            raise InputError(f"the features of the observation {bad} are not finite")
        return matrix

    if timed or (space.count or np.inf) > _TABULATED:
        probe = np.clip(np.ones((1, space.width)), space.low, space.high).astype(space.dtype)
        return Features(each(probe, np.zeros(1, int)).shape[1], each)
    rows = space.all_rows()
    table: Matrix = each(rows, np.zeros(len(rows), int))
    table = sparse.csr_array(table) if np.count_nonzero(table) < table.size / 2 else table
    return Features(table.shape[1], lambda observations, _: table[space.index(observations)])
