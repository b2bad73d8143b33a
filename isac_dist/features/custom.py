"""Features from a user's function of one observation. It also gets `t` if it has a parameter of that name."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError, describe
from isac_dist.core.references import is_users_fault
from isac_dist.core.spaces import Space
from isac_dist.features.base import Features, Matrix

_TABULATED = 16_384


def takes(function: Callable[..., Any], name: str) -> bool:
    if not callable(function):
        raise InputError(f"expected a function, not a {type(function).__name__}")
    return name in inspect.signature(function).parameters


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
