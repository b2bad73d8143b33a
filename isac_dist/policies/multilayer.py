"""A small network of tanh layers."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array, typical
from isac_dist.core.monomials import Terms, steady_product, term
from isac_dist.policies.networks import Outputs


class Multilayer:
    """The parameters are each input's centre and its scale, then each layer's weights and biases.

    Weights are outputs × inputs, row by row. No gradient reaches the centres and scales: a learner sets
    them from the episodes that it has seen.
    """

    def __init__(self, terms: Terms, hidden: list[int], width: int) -> None:
        self._terms = terms
        self._sizes = np.array([len(terms.levels), *hidden, width])
        self._shapes = [(b, a) for a, b in itertools.pairwise(self._sizes.tolist())]
        self.fixed = 2 * len(terms.levels)
        self.size = self.fixed + sum(b * (a + 1) for b, a in self._shapes)
        self.footprint = int(self._sizes.sum())
        self.row: Callable[..., None] = multilayer_row

    def initial(self, seed: int) -> Array:
        parameters = np.zeros(self.size)
        rng = np.random.default_rng(seed)
        parameters[self.fixed // 2 : self.fixed] = 1
        for weights, biases in self._layers(parameters)[:-1]:
            weights[:] = rng.normal(size=weights.shape) / math.sqrt(weights.shape[1])
            biases[:] = rng.normal(size=biases.shape) / 2
        return parameters

    def calibrated(self, parameters: Array, observations: Array) -> Array:
        if self._layers(parameters)[-1][0].any():
            return parameters
        centre, spread = typical(self._terms(observations))
        is_number = np.isnan(self._terms.levels)
        return np.concatenate([centre * is_number, np.where(is_number, spread, 1), parameters[self.fixed :]])

    def rescaled(self, parameters: Array, centre: Array, spread: Array) -> Array:
        is_number = np.isnan(self._terms.levels)
        columns = self._terms.factors[:, 0]
        scaling = centre[columns] * is_number, np.where(is_number, spread[columns], 1)
        return np.concatenate([*scaling, parameters[self.fixed :]])

    def amplified(self, parameters: Array, gains: Array) -> Array:
        parameters = parameters.copy()
        weights, biases = self._layers(parameters)[-1]
        weights *= gains[:, None]
        biases *= gains
        return parameters

    def constants(self, parameters: Array) -> Any:
        return *self._terms, self._sizes, parameters, np.empty((2, self._sizes.max()))

    def forward(self, parameters: Array, observations: Array) -> Outputs:
        return self.onward(parameters, self.inputs(parameters, observations))

    def inputs(self, parameters: Array, observations: Array) -> Array:
        centre, scale = parameters[: self.fixed].reshape(2, -1)
        return np.asarray((self._terms(observations) - centre) / scale)

    def onward(self, parameters: Array, standardised: Array) -> Outputs:
        """From the result of `inputs`."""
        layers = self._layers(parameters)
        inputs = [standardised]
        for weights, biases in layers[:-1]:
            inputs.append(np.tanh(steady_product(inputs[-1], weights) + biases))

        def pull(slopes: Array) -> Array:
            gradient = np.zeros(self.size)
            for depth, (to_weights, to_biases) in reversed(list(enumerate(self._layers(gradient)))):
                to_weights[:] = slopes.T @ inputs[depth]
                to_biases[:] = slopes.sum(axis=0)
                if depth:
                    slopes = (slopes @ layers[depth][0]) * (1 - inputs[depth] ** 2)
            return gradient

        def push(direction: Array) -> Array:
            change = np.empty(0)
            for depth, (of_weights, of_biases) in enumerate(self._layers(direction)):
                carried = (change * (1 - inputs[depth] ** 2)) @ layers[depth][0].T if depth else 0
                change = inputs[depth] @ of_weights.T + of_biases + carried
            return change

        return Outputs(steady_product(inputs[-1], layers[-1][0]) + layers[-1][1], pull, push)

    def _layers(self, vector: Array) -> list[tuple[Array, Array]]:
        """Views of each layer's weights and biases."""
        layers = []
        start = self.fixed
        for outputs, inputs in self._shapes:
            middle = start + outputs * inputs
            layers.append((vector[start:middle].reshape(outputs, inputs), vector[middle : middle + outputs]))
            start = middle + outputs
        return layers


def multilayer_row(constants: tuple[Array, ...], observations: Array, i: int, outputs: Array) -> None:
    factors, levels, centre, scale, sizes, parameters, values = constants
    for k in range(sizes[0]):
        value = term(factors, levels, centre, scale, observations, i, k)
        values[0, k] = (value - parameters[k]) / parameters[sizes[0] + k]
    start = 2 * sizes[0]
    for depth in range(len(sizes) - 1):
        before, after = sizes[depth], sizes[depth + 1]
        for j in range(after):
            total = parameters[start + after * before + j]
            for k in range(before):
                total += parameters[start + j * before + k] * values[depth % 2, k]
            if depth == len(sizes) - 2:
                outputs[j] = total
            else:
                values[1 - depth % 2, j] = math.tanh(total)
        start += after * (before + 1)
