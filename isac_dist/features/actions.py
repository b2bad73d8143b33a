"""Features of an observation and a discrete action together, for action values."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from isac_dist.core.arrays import Array
from isac_dist.core.references import takes
from isac_dist.core.spaces import Space
from isac_dist.features.base import Context, Matrix, rows_of
from isac_dist.features.catalogue import make_features, own_function


class ActionFeatures(NamedTuple):
    """`function(observations, actions, times)` gives CSR rows; an action is its `Space.index`."""

    size: int
    function: Callable[[Array, Array, Array], Matrix]


def action_features(source: Any, context: Context, space: Space) -> ActionFeatures:
    """Each action in turn has its own copy of the features, unless a user's function takes `action`."""
    own = own_function(source)
    if own and takes(own, "action"):
        return _joint(own, context, space)
    state = make_features(source, context)
    size = state.size * int(space.levels.prod())

    def function(observations: Array, actions: Array, times: Array) -> Matrix:
        rows = rows_of(state.function(observations, times))
        columns = rows.indices + np.repeat(actions * state.size, np.diff(rows.indptr))
        return sparse.csr_array((rows.data, columns, rows.indptr), (len(actions), size))

    return ActionFeatures(size, function)


def _joint(own: Callable[..., Any], context: Context, space: Space) -> ActionFeatures:
    each = [
        make_features(functools.partial(own, action=space.plain(row)), context) for row in space.all_rows()
    ]

    def function(observations: Array, actions: Array, times: Array) -> Matrix:
        places = [np.flatnonzero(actions == action) for action in range(len(each))]
        blocks = [
            rows_of(features.function(observations[rows], times[rows]))
            for features, rows in zip(each, places, strict=True)
            if len(rows)
        ]
        return sparse.vstack(blocks, format="csr")[np.argsort(np.concatenate(places))]

    return ActionFeatures(each[0].size, function)
