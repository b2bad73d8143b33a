"""Basis functions for critics, of the observation and of the time."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from isac_dist import specs
from isac_dist.arrays import Array
from isac_dist.errors import InputError
from isac_dist.monomials import count_products, make_terms, products
from isac_dist.spaces import Space

MAX_FEATURES = 4096
_JOINT_STATES = 1024

Matrix: TypeAlias = Any
"""[rows, features]: a NumPy array, or a SciPy CSR array if most entries are zero."""


class Features(NamedTuple):
    """`function(observations, times)`. Each row's result must not depend on the other rows."""

    size: int
    function: Callable[[Array, Array], Matrix]


class Context(NamedTuple):
    """What features may know: the space, the time limit, and a typical centre and spread of each column."""

    space: Space
    time_limit: int | None
    centre: Array
    spread: Array


def typical(observations: Array) -> tuple[Array, Array]:
    """A centre and a spread for each column, which make features indifferent to units."""
    spread = observations.std(axis=0, dtype=float)
    return observations.mean(axis=0, dtype=float), np.where(spread > 0, spread, 1.0)


def default_features(space: Space, time_limit: int | None) -> str:
    parts = []
    if space.categorical.any() and space.levels.sum() <= _JOINT_STATES:
        parts.append("one-hot")
    if not parts or not space.categorical.all():
        degree = next((d for d in (3, 2) if count_products(space.width, d) < 40), 1)
        parts.append(f"polynomial:{degree}")
    return "+".join(parts + ["time"] * (time_limit is not None))


def make_features(spec: str, context: Context) -> Features:
    """The families that `spec` joins with plus signs, side by side."""
    parts = [specs.build(part, BUILT_IN, "features", context) for part in spec.split("+")]
    size = sum(part.size for part in parts)
    if size > MAX_FEATURES:
        raise InputError(f"the features {spec!r} number {size:,}; the limit is {MAX_FEATURES:,}")

    def function(observations: Array, times: Array) -> Matrix:
        blocks = [part.function(observations, times) for part in parts]
        if not any(map(sparse.issparse, blocks)):
            return np.hstack(blocks)
        return sparse.hstack([rows_of(block) for block in blocks], format="csr")

    return parts[0] if len(parts) == 1 else Features(size, function)


def rows_of(matrix: Matrix) -> Matrix:
    """The same matrix in CSR form."""
    if sparse.issparse(matrix):
        return matrix
    return _sparse(np.broadcast_to(np.arange(matrix.shape[1]), matrix.shape), matrix, matrix.shape[1])


def _sparse(columns: Array, values: Array, size: int) -> Matrix:
    """From the same number of entries in every row."""
    count, entries = columns.shape
    return sparse.csr_array((values.ravel(), columns.ravel(), np.arange(count + 1) * entries), (count, size))


def _monomials(rows: list[tuple[int, ...]], centre: Array, scale: Array) -> Features:
    terms = make_terms(rows, [], centre, scale)
    return Features(len(rows), lambda observations, _: terms(observations))


def _polynomial(context: Context, degree: float = 2) -> Features:
    rows = products(list(range(context.space.width)), specs.whole(degree, "a polynomial's degree", 10))
    return _monomials([(), *rows], context.centre, context.spread)


def _powers(context: Context, *exponents: float) -> Features:
    """x, x², … xⁿ of each column for one number n, or the listed powers for several. No constant."""
    orders = [specs.whole(exponent, "a power", 10) for exponent in exponents or (3,)]
    if len(orders) == 1:
        orders = list(range(1, orders[0] + 1))
    rows = [(column,) * order for column in range(context.space.width) for order in dict.fromkeys(orders)]
    return _monomials(rows, np.zeros_like(context.centre), np.abs(context.centre) + context.spread)


def _one_hot(context: Context) -> Features:
    """One for each combination of the categorical columns if those are few, else for each column's values."""
    space = context.space
    if not space.categorical.any():
        raise InputError("one-hot features need discrete observations; try polynomial")
    joint = len(space.levels) == 1 or np.prod(space.levels, dtype=float) <= _JOINT_STATES
    size = int(space.levels.prod() if joint else space.levels.sum())
    shift = np.cumsum(space.levels) - space.levels - space.low[space.categorical].astype(np.int64)

    def function(observations: Array, times: Array) -> Matrix:
        if joint:
            columns = space.index(observations)[:, None]
        else:
            columns = observations[:, space.categorical].astype(np.int64) + shift
        return _sparse(columns, np.ones(columns.shape), size)

    return Features(size, function)


def _time(context: Context, knots: float = 8) -> Features:
    """Triangles spread evenly up to the time limit: any function of time that is linear between them."""
    if context.time_limit is None:
        raise InputError("time features need a simulator with a time limit")
    count = min(specs.whole(knots, "the number of time features", 1000), context.time_limit)
    spacing = max(context.time_limit - 1, 1) / max(count - 1, 1)

    def function(observations: Array, times: Array) -> Matrix:
        return np.maximum(1 - np.abs(times[:, None] / spacing - np.arange(count)), 0)

    return Features(count, function)


BUILT_IN: dict[str, Callable[..., Features]] = {
    "polynomial": _polynomial,
    "powers": _powers,
    "one-hot": _one_hot,
    "time": _time,
}
