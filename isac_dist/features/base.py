"""What features are, and their two forms of matrix."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from isac_dist.core.arrays import Array
from isac_dist.core.spaces import Space

type Matrix = Any
"""[rows, features]: a NumPy array, or a SciPy CSR array if most entries are zero."""


class Features(NamedTuple):
    """`function(observations, times)`. Each row's result must not depend on the other rows."""

    size: int
    function: Callable[[Array, Array], Matrix]
    parts: tuple[int, ...] = ()
    """The size of each family, where there are several."""


class Context(NamedTuple):
    """What features may know: the space, the time limit, and a typical centre and spread of each column."""

    space: Space
    time_limit: int | None
    centre: Array
    spread: Array

    @classmethod
    def unscaled(cls, space: Space, time_limit: int | None) -> Context:
        """For before there is any data."""
        return cls(space, time_limit, np.zeros(space.width), np.ones(space.width))


def rows_of(matrix: Matrix) -> Matrix:
    """The same matrix in CSR form."""
    if sparse.issparse(matrix):
        return matrix
    return sparse_rows(np.broadcast_to(np.arange(matrix.shape[1]), matrix.shape), matrix, matrix.shape[1])


def side_by_side(blocks: list[Matrix]) -> Matrix:
    if not any(map(sparse.issparse, blocks)):
        return np.hstack(blocks)
    return sparse.hstack([rows_of(block) for block in blocks], format="csr")


def sparse_rows(columns: Array, values: Array, size: int) -> Matrix:
    """From the same number of entries in every row."""
    count, entries = columns.shape
    return sparse.csr_array((values.ravel(), columns.ravel(), np.arange(count + 1) * entries), (count, size))
