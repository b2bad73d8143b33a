"""Gaussian-process regression on a few centres (Rasmussen and Williams 2006, section 8.3)."""

import numpy as np
from scipy import linalg

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import kernel

JITTER = 1e-6  # On a diagonal, so that centres which nearly coincide leave it invertible.
_RIDGES = np.geomspace(1e-4, 1e5, 19)  # Noise over signal: from nearly interpolating to nearly no fit.


def thinning(count: int, most: int) -> slice:
    """At most this many of `count` rows, evenly spread."""
    return slice(None, None, 1 + (count - 1) // most)


def kernel_scale(relevance: Array) -> Array:
    """For standardised columns, so that a typical distance is Matérn's length, however many they are."""
    return np.asarray(relevance * np.sqrt(3 / np.square(relevance).sum()))


def similarity(points: Array, centres: Array) -> Array:
    """[points, centres]. Wendland's (1995) kernel, of so high a power that it is nearly Matérn's 3/2."""
    products = points @ centres.T
    _wendland(products, np.square(points).sum(axis=1), np.square(centres).sum(axis=1))
    return np.asarray(products)


@kernel
def _wendland(products: Array, of_points: Array, of_centres: Array) -> None:
    """(1 − r/32)³² (1 + r), in place. Five squarings are far quicker than an exponential."""
    for i in range(len(products)):
        row = products[i]
        own = of_points[i]
        for j in range(len(row)):
            distance = np.sqrt(abs(own + of_centres[j] - 2 * row[j]))
            power = 1 - distance * (1 / 32)
            power = 0.5 * (power + abs(power))  # Its positive part, without a branch.
            for _ in range(5):
                power *= power
            row[j] = power * (1 + distance)


@kernel
def spread_out(points: Array, weights: Array, draws: Array) -> tuple[Array, Array]:
    """The places of distinct points, one for each of the uniform `draws`, and the weight nearest to each.

    As in k-means++, a point is the likelier the further it is from those already chosen.
    """
    columns = np.ascontiguousarray(points.T)
    distances = np.full(len(points), 1e100)
    nearest = np.zeros(len(points), np.int64)
    chosen = np.zeros(len(draws), np.int64)
    squares = np.empty(len(points))
    count = 0
    for draw in draws:
        odds = np.cumsum(distances)
        if odds[-1] == 0:
            break
        place = np.searchsorted(odds, draw * odds[-1], side="right")
        squares[:] = 0
        for column in columns:
            here = column[place]
            for i in range(len(points)):
                squares[i] += (column[i] - here) ** 2
        for i in range(len(points)):
            distance = np.sqrt(squares[i])
            if distance < distances[i]:
                distances[i] = distance
                nearest[i] = count
        chosen[count] = place
        count += 1
    return chosen[:count], np.bincount(nearest, weights)


class Smoother:
    """Regresses any outputs on the same inputs, each with the ridge that predicts left-out steps best.

    The marginal likelihood would be cheaper, but it takes noise that varies with the state for signal.
    A row stands for `counts` steps, which together have its weight. The rows `judges` are left out in turn.
    """

    def __init__(self, inputs: Array, weights: Array, counts: Array, centres: Array, judges: slice) -> None:
        self.centres = centres
        self.features = similarity(inputs, centres)
        self.weights = weights
        rooted = self.features * np.sqrt(weights)[:, None]
        prior = similarity(centres, centres) + JITTER * np.eye(len(centres))
        # Along these axes the data and the prior are both diagonal, so every ridge costs one division.
        strengths, self._axes = linalg.eigh(rooted.T @ rooted, prior)
        self._strengths = np.maximum(strengths, 0)[:, None]
        self._judges = judges
        self._rotated = self.features[judges] @ self._axes
        leverages = (weights / counts)[judges, None] * (self._rotated**2 @ (1 / (self._strengths + _RIDGES)))
        self._inflation = weights[judges, None] / np.maximum(1 - leverages, JITTER) ** 2

    def fit(self, outputs: Array) -> Array:
        """From [rows, outputs] to coefficients [centres, outputs]."""
        moments = self.moments(outputs)
        return self.solve(moments, np.array(list(map(self.ridge, outputs.T, moments.T, strict=True))))

    def moments(self, outputs: Array) -> Array:
        return np.asarray(self._axes.T @ (self.features.T @ (outputs * self.weights[:, None])))

    def ridge(self, output: Array, moments: Array) -> float:
        """For one output. Allen's (1974) PRESS gives each left-out error from the fit to all rows."""
        errors = output[self._judges, None] - self._rotated @ (moments[:, None] / (self._strengths + _RIDGES))
        return float(_RIDGES[np.sum(self._inflation * errors**2, axis=0).argmin()])

    def solve(self, moments: Array, ridges: Array | float) -> Array:
        return np.asarray(self._axes @ (moments / (self._strengths + ridges)))
