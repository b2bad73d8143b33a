"""How a network's outputs become a distribution over actions."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from scipy.special import log_softmax

from isac_dist.core.arrays import Array, offsets_of
from isac_dist.core.compiling import kernel
from isac_dist.core.episodes import Decisions
from isac_dist.core.spaces import Space
from isac_dist.core.streams import uniform


class Distribution(Protocol):
    width: int
    """How many outputs it takes from the network."""
    shared: Array
    """The starting values of its own parameters, which follow the network's outputs in every row."""
    draw: Callable[[Any, Array, Array, int, Array, Array], None]
    """A compilable `draw(constants, outputs, actions, i, mask, stream)`, for one row of outputs."""
    constants: Any

    def log_probs(self, outputs: Array, decisions: Decisions) -> tuple[Array, Array]:
        """Log-probabilities [n], and their derivatives with respect to the outputs [n, outputs]."""

    def mode(self, outputs: Array, masks: Array) -> Array:
        """The likeliest values of the columns that it draws."""


class Softmax:
    """An independent softmax for each categorical column of an action. Masked choices have probability 0."""

    def __init__(self, space: Space) -> None:
        self._edges = offsets_of(space.levels)
        self._low = space.low[space.categorical].astype(np.int64)
        self.width = int(self._edges[-1])
        self.shared = np.zeros(0)
        self.draw: Callable[..., None] = draw_softmax
        self.constants = self._edges, self._low, np.flatnonzero(space.categorical)

    def log_probs(self, outputs: Array, decisions: Decisions) -> tuple[Array, Array]:
        return _softmax_log_probs(_masked(outputs, decisions.masks), decisions.actions, *self.constants)

    def alternatives(
        self, outputs: Array, masks: Array, actions: Array
    ) -> tuple[Array, Callable[[Array], Array]]:
        """The log-probabilities of `actions` [n, k, width], and a map from their weights to the slopes."""
        groups = np.split(_masked(outputs, masks), self._edges[1:-1], axis=1)
        every = np.hstack([log_softmax(group, axis=1) for group in groups])
        cells = actions + (self._edges[:-1] - self._low) + self.width * np.arange(len(outputs))[:, None, None]

        def slopes(weights: Array) -> Array:
            taken = np.bincount(cells.ravel(), np.repeat(weights, cells.shape[2]), every.size)
            return np.asarray(taken.reshape(every.shape) - np.exp(every) * weights.sum(axis=1)[:, None])

        return every.ravel()[cells].sum(axis=2), slopes

    def mode(self, outputs: Array, masks: Array) -> Array:
        groups = np.split(_masked(outputs, masks), self._edges[1:-1], axis=1)
        return np.asarray(np.stack([group.argmax(axis=1) for group in groups], axis=1) + self._low)


def _masked(outputs: Array, masks: Array) -> Array:
    return np.where(masks, outputs, -np.inf) if masks.shape[1] else outputs


@kernel
def _softmax_log_probs(
    logits: Array, actions: Array, edges: Array, low: Array, columns: Array
) -> tuple[Array, Array]:
    log_probs = np.zeros(len(logits))
    slopes = np.empty(logits.shape)
    for column in range(len(low)):
        start, stop = edges[column], edges[column + 1]
        for i in range(len(logits)):
            peak = -np.inf
            total = 0.0
            for j in range(start, stop):
                peak = max(peak, logits[i, j])
            for j in range(start, stop):
                slopes[i, j] = math.exp(logits[i, j] - peak)
                total += slopes[i, j]
            for j in range(start, stop):
                slopes[i, j] /= -total
            taken = start + int(actions[i, columns[column]]) - low[column]
            slopes[i, taken] += 1.0
            log_probs[i] += logits[i, taken] - peak - math.log(total)
    return log_probs, slopes


def draw_softmax(
    constants: tuple[Array, ...], outputs: Array, actions: Array, i: int, mask: Array, stream: Array
) -> None:
    edges, low, columns = constants
    for j in range(len(mask)):
        if not mask[j]:
            outputs[j] = -np.inf
    for column in range(len(low)):
        start, stop = edges[column], edges[column + 1]
        peak = -np.inf
        total = 0.0
        for j in range(start, stop):
            peak = max(peak, outputs[j])
        for j in range(start, stop):
            total += math.exp(outputs[j] - peak)
            outputs[j] = total
        threshold = uniform(stream)
        action = low[column]
        for j in range(start, stop - 1):
            action += outputs[j] / total <= threshold
        actions[i, columns[column]] = action
