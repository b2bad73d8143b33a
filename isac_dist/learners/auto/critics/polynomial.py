"""Sparse quadratic regression: the few squares and products that explain each output."""

import math

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import kernel
from isac_dist.learners.auto.critics.kernels import thinning

_MOST_PAIRED = 50  # Of more inputs, only lines and squares are tried.
_MOST_TERMS = 80
_WORK = 1e9  # Rows × terms². It takes fewer rows where there are many terms.


class SparseQuadratic:
    """Forward selection, under the risk inflation criterion of Foster and George (1994).

    Unless it is `selecting`, it is each output's mean.
    """

    def __init__(self, inputs: Array, outputs: Array, weights: Array, selecting: bool = True) -> None:
        width = inputs.shape[1]
        pairs = np.column_stack(np.triu_indices(width + 1 if selecting else 1))
        if width > _MOST_PAIRED:
            pairs = pairs[(pairs[:, 0] == 0) | (pairs[:, 0] == pairs[:, 1])]
        rows = thinning(len(inputs), int(_WORK / len(pairs) ** 2))
        root = np.sqrt(weights[rows])[:, None]
        terms = _products(inputs[rows], pairs) * root
        targets = outputs[rows] * root
        # A line has fewer rivals than a product, so it needs less evidence.
        prices = 2 * np.log(np.where(pairs[:, 0] == 0, width + 1, len(pairs))) + 2
        gram = terms.T @ terms
        coefficients = np.zeros((len(pairs), outputs.shape[1]))
        for j, target in enumerate(targets.T):
            moments = target @ terms
            chosen = _select(gram, moments, target @ target, weights[rows].sum(), prices)
            coefficients[chosen, j] = np.linalg.solve(gram[np.ix_(chosen, chosen)], moments[chosen])
        used = coefficients.any(axis=1)
        self._pairs = pairs[used]
        self._coefficients = coefficients[used]
        uses = np.zeros((width + 1, outputs.shape[1]), bool)
        for factors in self._pairs.T:
            np.logical_or.at(uses, factors, self._coefficients != 0)
        self.uses = uses[1:]
        """[inputs, outputs]: whether the one helps to explain the other."""

    def __call__(self, inputs: Array) -> Array:
        return np.asarray(_products(inputs, self._pairs) @ self._coefficients)


def _products(inputs: Array, pairs: Array) -> Array:
    """Factor 0 is the constant."""
    factors = np.vstack([np.ones(len(inputs)), inputs.T])
    return np.asarray(factors[pairs[:, 0]] * factors[pairs[:, 1]]).T


def _select(gram: Array, moments: Array, squares: float, count: float, prices: Array) -> Array:
    """Term 0, and then always the term whose gain in likelihood most exceeds its price.

    It goes on past a loss, since a quadratic may fit well only when it is whole, and keeps the best start.
    """
    most = max(min(len(gram), int(0.7 * count), _MOST_TERMS), 1)
    chosen = np.zeros(most, np.int64)
    profits = np.append(0, np.full(most - 1, -np.inf))
    remainders = np.diag(gram).copy(), moments.copy()
    _add_terms(gram, *remainders, squares, count, prices, np.empty((most, len(gram))), chosen, profits)
    return chosen[: profits.argmax() + 1]


@kernel
def _add_terms(
    gram: Array,
    lengths: Array,
    moments: Array,
    squares: float,
    count: float,
    prices: Array,
    basis: Array,
    chosen: Array,
    profits: Array,
) -> None:
    """`basis` grows as a Cholesky factor does, and so keeps each term's part that the chosen ones lack.

    Expressions of whole arrays would take far longer to compile than these loops.
    """
    floor = 1e-12 * squares  # What is left below this is rounding.
    for step in range(len(chosen) - 1):
        term = chosen[step]
        line = basis[step]
        for j in range(len(gram)):
            line[j] = gram[term, j]
        for earlier in range(step):
            overlap = basis[earlier, term]
            for j in range(len(gram)):
                line[j] -= overlap * basis[earlier, j]
        length = math.sqrt(lengths[term])
        explained = moments[term] / length
        squares -= explained**2
        for j in range(len(gram)):
            line[j] /= length
            moments[j] -= explained * line[j]
            lengths[j] -= line[j] ** 2
        for j in range(len(gram)):
            if squares > 2 * floor and lengths[j] > 1e-6 * gram[j, j]:
                left = max(squares - moments[j] ** 2 / lengths[j], floor)
                profit = profits[step] + (count - step - 2) * np.log(squares / left) - prices[j]
                if profit > profits[step + 1]:
                    profits[step + 1] = profit
                    chosen[step + 1] = j
        if profits[step + 1] == -np.inf:
            break
