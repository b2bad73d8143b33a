"""Differentiable maps from observations to the outputs that a distribution takes."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.monomials import Terms, steady_product, term
from isac_dist.core.spaces import Space


class Outputs(NamedTuple):
    """A network's values [n, outputs], with products of their Jacobian."""

    values: Array
    pull: Callable[[Array], Array]  # [n, outputs] to [parameters]
    push: Callable[[Array], Array]  # [parameters] to [n, outputs]


class Network(Protocol):
    size: int
    fixed: int
    footprint: int
    """How many numbers `forward` holds for each row."""
    row: Callable[[Any, Array, int, Array], None]
    """A compilable `row(constants, observations, i, outputs)`, which fills the front of `outputs`."""

    def initial(self, seed: int) -> Array: ...

    def calibrated(self, parameters: Array, observations: Array) -> Array: ...

    def rescaled(self, parameters: Array, centre: Array, spread: Array) -> Array: ...

    def amplified(self, parameters: Array, gains: Array) -> Array:
        """Parameters that multiply each output by its gain, if there are any."""

    def constants(self, parameters: Array) -> Any: ...

    def forward(self, parameters: Array, observations: Array) -> Outputs: ...


class _FromZero:
    size: int
    fixed = 0

    def initial(self, seed: int) -> Array:
        return np.zeros(self.size)

    def calibrated(self, parameters: Array, observations: Array) -> Array:
        return parameters

    def rescaled(self, parameters: Array, centre: Array, spread: Array) -> Array:
        return parameters


class Table(_FromZero):
    """A row of outputs for each observation of a finite space."""

    def __init__(self, space: Space, states: int, width: int) -> None:
        self._space = space
        self._width = width
        self.size = states * width
        self.footprint = width + 1
        self.row: Callable[..., None] = _table_row

    def amplified(self, parameters: Array, gains: Array) -> Array:
        return np.ravel(parameters.reshape(-1, self._width) * gains)

    def constants(self, parameters: Array) -> Any:
        return parameters.reshape(-1, self._width), self._space.low.astype(np.int64), self._space.levels

    def forward(self, parameters: Array, observations: Array) -> Outputs:
        states = self._space.index(observations)

        def pull(slopes: Array) -> Array:
            cells = states[:, None] * self._width + np.arange(self._width)
            return np.bincount(cells.ravel(), slopes.ravel(), self.size)

        def look_up(vector: Array) -> Array:
            return np.asarray(vector.reshape(-1, self._width)[states])

        return Outputs(look_up(parameters), pull, look_up)


def _table_row(constants: tuple[Array, Array, Array], observations: Array, i: int, outputs: Array) -> None:
    table, low, levels = constants
    state = 0
    for column in range(len(levels)):
        level = min(max(observations[i, column] - low[column], 0), levels[column] - 1)
        state = state * levels[column] + level
    for j in range(table.shape[1]):
        outputs[j] = table[state, j]


class Threshold(_FromZero):
    """The logits (0, slope · (s − θ)) of the paper's Eq. 22."""

    size, footprint = 1, 2

    def __init__(self, slope: float) -> None:
        self._slope = slope
        self.row: Callable[..., None] = _threshold_row

    def amplified(self, parameters: Array, gains: Array) -> Array:
        return parameters

    def constants(self, parameters: Array) -> Any:
        return self._slope, float(parameters[0])

    def forward(self, parameters: Array, observations: Array) -> Outputs:
        values = np.zeros((len(observations), 2))
        values[:, 1] = self._slope * (observations[:, 0].astype(float) - parameters[0])
        derivative = np.array([0.0, -self._slope])
        return Outputs(
            values,
            lambda slopes: np.array([slopes.sum(axis=0) @ derivative]),
            lambda direction: np.broadcast_to(derivative * direction[0], values.shape),
        )


def _threshold_row(constants: tuple[float, float], observations: Array, i: int, outputs: Array) -> None:
    slope, threshold = constants
    outputs[0], outputs[1] = 0.0, slope * (observations[i, 0] - threshold)


class Linear(_FromZero):
    """Weighted sums of terms. The parameters are outputs × terms, row by row."""

    def __init__(self, terms: Terms, width: int) -> None:
        self._terms = terms
        self._width = width
        self.size = width * len(terms.levels)
        self.footprint = width + len(terms.levels)
        self.row: Callable[..., None] = _linear_row

    def amplified(self, parameters: Array, gains: Array) -> Array:
        return np.ravel(gains[:, None] * parameters.reshape(self._width, -1))

    def constants(self, parameters: Array) -> Any:
        return *self._terms, parameters.reshape(self._width, -1)

    def forward(self, parameters: Array, observations: Array) -> Outputs:
        inputs = self._terms(observations)
        return Outputs(
            steady_product(inputs, parameters.reshape(self._width, -1)),
            lambda slopes: (slopes.T @ inputs).ravel(),
            lambda direction: inputs @ direction.reshape(self._width, -1).T,
        )


def _linear_row(constants: tuple[Array, ...], observations: Array, i: int, outputs: Array) -> None:
    factors, levels, centre, scale, weights = constants
    for j in range(len(weights)):
        outputs[j] = 0.0
    for k in range(len(levels)):
        value = term(factors, levels, centre, scale, observations, i, k)
        for j in range(len(weights)):
            outputs[j] += value * weights[j, k]
