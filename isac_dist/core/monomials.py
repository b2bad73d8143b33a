"""Products of an observation's columns, and indicators of its categories: inputs to policies and critics."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import kernel
from isac_dist.core.errors import InputError
from isac_dist.core.spaces import Space

MAX_TERMS = 20_000


class Terms(NamedTuple):
    """Term j is the product of (x − centre) / scale over the columns `factors[j]`, −1 standing for none.

    Where `levels[j]` is a number, the term is instead 1 if its first column equals that number, else 0.
    """

    factors: Array
    levels: Array
    centre: Array
    scale: Array

    def __call__(self, observations: Array) -> Array:
        """[n, columns] to [n, terms]."""
        return expand(*self, observations)


def count_products(columns: int, degree: int) -> int:
    return math.comb(columns + degree, degree) - 1


def products(columns: list[int], degree: int) -> list[tuple[int, ...]]:
    """Every product of one to `degree` of the columns."""
    if (count := count_products(len(columns), degree)) > MAX_TERMS:
        raise InputError(f"degree {degree} gives {count:,} terms; the limit is {MAX_TERMS:,}")
    return [
        factors
        for order in range(1, degree + 1)
        for factors in itertools.combinations_with_replacement(columns, order)
    ]


def make_terms(
    products: list[tuple[int, ...]], indicators: list[tuple[int, int]], centre: Array, scale: Array
) -> Terms:
    """The given products of columns, followed by indicators of (column, value)."""
    rows = [*products, *((column,) for column, _ in indicators)]
    factors = np.full((len(rows), max(1, *map(len, rows))), -1)
    for term, row in enumerate(rows):
        factors[term, : len(row)] = row
    levels = np.array([np.nan] * len(products) + [value for _, value in indicators])
    return Terms(factors, levels, centre.astype(float), scale.astype(float))


def unscaled_terms(space: Space, products: list[tuple[int, ...]], indicators: list[tuple[int, int]]) -> Terms:
    return make_terms(products, indicators, np.zeros(space.width), np.ones(space.width))


def categories(space: Space) -> list[tuple[int, int]]:
    """Each value of each categorical column, as (column, value)."""
    return [
        (column, value)
        for column in np.flatnonzero(space.categorical).tolist()
        for value in range(int(space.low[column]), int(space.high[column]) + 1)
    ]


@kernel
def expand(factors: Array, levels: Array, centre: Array, scale: Array, rows: Array) -> Array:
    terms = np.ones((len(rows), len(levels)))
    for start in range(0, len(rows), 256):  # A block of rows stays in the cache while every term visits it.
        stop = min(start + 256, len(rows))
        for j in range(len(levels)):
            level = levels[j]
            for place in range(factors.shape[1]):
                column = factors[j, place]
                if column < 0:
                    break
                if math.isnan(level):
                    middle = centre[column]
                    reciprocal = 1 / scale[column]
                    for i in range(start, stop):
                        terms[i, j] *= (rows[i, column] - middle) * reciprocal
                else:
                    for i in range(start, stop):
                        terms[i, j] = rows[i, column] == level
    return terms


@kernel
def term(factors: Array, levels: Array, centre: Array, scale: Array, rows: Array, i: int, j: int) -> float:
    """One entry of `expand`, for a sampler, which then allocates nothing."""
    value = 1.0
    for place in range(factors.shape[1]):
        column = factors[j, place]
        if column < 0:
            break
        if math.isnan(levels[j]):
            value *= (rows[i, column] - centre[column]) * (1 / scale[column])
        else:
            value = 1.0 * (rows[i, column] == levels[j])
    return value


@kernel
def steady_product(inputs: Array, weights: Array) -> Array:
    """inputs @ weights.T. Unlike BLAS, it rounds a row the same way whatever rows stand beside it."""
    outputs = np.zeros((len(inputs), len(weights)))
    if len(weights) < 8:
        for j in range(len(weights)):
            for i in range(len(inputs)):
                total = 0.0
                for k in range(inputs.shape[1]):
                    total += inputs[i, k] * weights[j, k]
                outputs[i, j] = total
        return outputs
    # The same sums in the same order, with the loop that vectorises innermost.
    transposed = np.ascontiguousarray(weights.T)
    for i in range(len(inputs)):
        row = outputs[i]
        for k in range(inputs.shape[1]):
            value = inputs[i, k]
            line = transposed[k]
            for j in range(len(row)):
                row[j] += value * line[j]
    return outputs
