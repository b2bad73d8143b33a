"""The built-in families of features. Each takes a Context, then the numbers after the colon in its name."""

import numpy as np

from isac_dist.core import specs
from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.core.monomials import make_terms, products, steady_product
from isac_dist.features.base import Context, Features, Matrix, sparse_rows

JOINT_STATES = 1024


def _monomials(rows: list[tuple[int, ...]], centre: Array, scale: Array) -> Features:
    terms = make_terms(rows, [], centre, scale)
    return Features(len(rows), lambda observations, _: terms(observations))


def polynomial(context: Context, degree: float = 2) -> Features:
    rows = products(list(range(context.space.width)), specs.whole(degree, "a polynomial's degree", 10))
    return _monomials([(), *rows], context.centre, context.spread)


def powers(context: Context, *exponents: float) -> Features:
    """x, x², … xⁿ of each column for one number n, or the listed powers for several. No constant."""
    orders = [specs.whole(exponent, "a power", 10) for exponent in exponents or (3,)]
    if len(orders) == 1:
        orders = list(range(1, orders[0] + 1))
    rows = [(column,) * order for column in range(context.space.width) for order in dict.fromkeys(orders)]
    return _monomials(rows, np.zeros_like(context.centre), np.abs(context.centre) + context.spread)


def one_hot(context: Context) -> Features:
    """One for each combination of the categorical columns if those are few, else for each column's values."""
    space = context.space
    if not space.categorical.any():
        raise InputError("one-hot features need discrete observations; try polynomial")
    joint = len(space.levels) == 1 or np.prod(space.levels, dtype=float) <= JOINT_STATES
    size = int(space.levels.prod() if joint else space.levels.sum())
    shift = np.cumsum(space.levels) - space.levels - space.low[space.categorical].astype(np.int64)

    def function(observations: Array, times: Array) -> Matrix:
        if joint:
            columns = space.index(observations)[:, None]
        else:
            columns = observations[:, space.categorical].astype(np.int64) + shift
        return sparse_rows(columns, np.ones(columns.shape), size)

    return Features(size, function)


def time(context: Context, knots: float = 8) -> Features:
    """Triangles spread evenly up to the time limit: any function of time that is linear between them."""
    if context.time_limit is None:
        raise InputError("time features need a simulator with a time limit")
    count = min(specs.whole(knots, "the number of time features", 1000), context.time_limit)
    spacing = max(context.time_limit - 1, 1) / max(count - 1, 1)

    def function(observations: Array, times: Array) -> Matrix:
        return np.maximum(1 - np.abs(times[:, None] / spacing - np.arange(count)), 0)

    return Features(count, function)


def tiles(context: Context, tilings: float = 4, bins: float = 6) -> Features:
    """Shifted grids over all the columns together if their cells are few, else over each column alone."""
    layers = specs.whole(tilings, "the number of tilings", 64)
    side = specs.whole(bins, "the number of bins", 1000) + 1
    width = context.space.width
    joint = layers * float(side) ** min(width, 64) <= 2 * JOINT_STATES
    cells = side**width if joint else side * width
    shifts = np.outer(np.arange(layers), 2 * np.arange(width) + 1) / layers % 1

    def function(observations: Array, times: Array) -> Matrix:
        places = (_in_unit_cube(context, observations)[:, None, :] * (side - 1) + shifts).astype(np.int64)
        places = (places @ side ** np.arange(width))[..., None] if joint else places + side * np.arange(width)
        columns = (places + cells * np.arange(layers)[:, None]).reshape(len(observations), -1)
        return sparse_rows(columns, np.ones(columns.shape), layers * cells)

    return Features(layers * cells, function)


def radial(context: Context, count: float = 64) -> Features:
    """A constant, and Gaussian bumps at evenly spread centres, as wide as the gaps between them."""
    from scipy.stats import qmc

    size = specs.whole(count, "the number of radial features", 4095)
    width = context.space.width
    centres = qmc.Halton(width, rng=0).random(size)
    variance = max(width / 6, 1) * size ** (-2 / width)

    def function(observations: Array, times: Array) -> Matrix:
        points = _in_unit_cube(context, observations)
        squares = sum((points[:, j, None] - centres[:, j]) ** 2 for j in range(width))
        return np.column_stack([np.ones(len(points)), np.exp(-squares / (2 * variance))])

    return Features(size + 1, function)


def fourier(context: Context, count: float = 64, bandwidth: float = 1.0) -> Features:
    """A constant, and cosines of random frequency, whose length scale is `bandwidth` typical distances."""
    size = specs.whole(count, "the number of Fourier features", 4095)
    width = context.space.width
    if bandwidth <= 0:
        raise InputError("the bandwidth of Fourier features must be positive")
    rng = np.random.default_rng(0)
    frequencies = rng.normal(size=(size + 1, width)) / (bandwidth * np.sqrt(width))
    phases = rng.uniform(0, 2 * np.pi, size + 1)
    frequencies[0], phases[0] = 0, 0

    def function(observations: Array, times: Array) -> Matrix:
        return np.cos(steady_product((observations - context.centre) / context.spread, frequencies) + phases)

    return Features(size + 1, function)


def _in_unit_cube(context: Context, observations: Array) -> Array:
    """By the bounds where they are near the data; otherwise by a curve that has room for any outlier."""
    space = context.space
    bounded = (space.high - space.low <= 30 * context.spread) | space.categorical
    low = np.where(bounded, space.low, 0)
    span = np.where(bounded & (space.high > space.low), space.high - space.low, 1)
    z = (observations - context.centre) / (2 * context.spread)
    squashed = 0.5 + 0.5 * z / (1 + np.abs(z))
    return np.asarray(np.where(bounded, np.clip((observations - low) / span, 0, 1), squashed))
