"""The default learner's own network: tanh layers beside a linear map, in the units of the actions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.monomials import Terms, steady_product, term
from isac_dist.policies.multilayer import Multilayer, multilayer_row
from isac_dist.policies.networks import Outputs


class Flexible:
    """The parameters are a Multilayer's, then the linear map's weights: outputs × inputs, row by row.

    Both see the same standardised inputs. The linear map holds the many good rules that are straight, even
    beyond the states that were seen, and the layers hold the bends. Their sum is multiplied by `units`.
    """

    def __init__(self, terms: Terms, hidden: list[int], units: Array) -> None:
        self._terms = terms
        self._units = units
        self._layers = Multilayer(terms, hidden, len(units))
        self.fixed = self._layers.fixed
        self.size = self._layers.size + len(units) * len(terms.levels)
        self.footprint = self._layers.footprint + len(terms.levels)
        self.row: Callable[..., None] = _row

    def initial(self, seed: int) -> Array:
        return np.pad(self._layers.initial(seed), (0, self.size - self._layers.size))

    def calibrated(self, parameters: Array, observations: Array) -> Array:
        layers, linear = self._split(parameters)
        return (
            parameters if linear.any() else np.append(self._layers.calibrated(layers, observations), linear)
        )

    def rescaled(self, parameters: Array, centre: Array, spread: Array) -> Array:
        return self._layers.rescaled(parameters, centre, spread)

    def amplified(self, parameters: Array, gains: Array) -> Array:
        layers, linear = self._split(parameters)
        return np.append(self._layers.amplified(layers, gains), gains[:, None] * linear)

    def constants(self, parameters: Array) -> Any:
        layers, linear = self._split(parameters)
        return self._layers.constants(layers), linear, self._units

    def forward(self, parameters: Array, observations: Array) -> Outputs:
        layers, linear = self._split(parameters)
        inputs = self._layers.inputs(layers, observations)
        bends = self._layers.onward(layers, inputs)

        def pull(slopes: Array) -> Array:
            slopes = slopes * self._units
            return np.append(bends.pull(slopes), slopes.T @ inputs)

        def push(direction: Array) -> Array:
            of_layers, of_linear = self._split(direction)
            return np.asarray((bends.push(of_layers) + inputs @ of_linear.T) * self._units)

        return Outputs((bends.values + steady_product(inputs, linear)) * self._units, pull, push)

    def _split(self, vector: Array) -> tuple[Array, Array]:
        return vector[: self._layers.size], vector[self._layers.size :].reshape(len(self._units), -1)


def _row(constants: Any, observations: Array, i: int, outputs: Array) -> None:
    layers, linear, units = constants
    multilayer_row(layers, observations, i, outputs)
    factors, levels, centre, scale, _, parameters, _ = layers
    for k in range(len(levels)):
        value = term(factors, levels, centre, scale, observations, i, k)
        for j in range(len(units)):
            outputs[j] += linear[j, k] * (value - parameters[k]) / parameters[len(levels) + k]
    for j in range(len(units)):
        outputs[j] *= units[j]
