"""The functions of a state from which the smooth critic builds values."""

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.learners.auto.critics.kernels import JITTER, kernel_scale, similarity
from isac_dist.learners.auto.settings import Settings

_MOST_PAIRED = 12  # Of more columns it takes only the squares: 78 products is what the anchors can pin down.


class ValueBasis:
    """Kernels around the first anchors, a constant, and a quadratic."""

    def __init__(self, anchors: Array, visits: Array, relevance: Array, settings: Settings) -> None:
        """`anchors` are encoded states."""
        self._relevance = relevance
        self._scale = kernel_scale(relevance)
        self._centres = anchors[: settings.value_centres] * self._scale
        main = np.flatnonzero(relevance == 1)
        self._pairs = (
            main[np.array(np.triu_indices(len(main)))] if len(main) <= _MOST_PAIRED else (main, main)
        )
        self.at_anchors = self(anchors)

        count = len(self._centres)
        penalty = settings.polynomial_ridge * np.eye(self.at_anchors.shape[1])
        penalty[:count, :count] = settings.value_ridge * similarity(self._centres, self._centres)
        penalty[count, count] = 0  # Adding a constant to all rewards must change nothing.
        penalty += JITTER * np.eye(len(penalty))
        # The ridge fades as the steps grow. Rare states count for more than their share of them, since a
        # better policy may go there.
        weighted = self.at_anchors.T * np.sqrt(visits * visits.mean())
        self.projection = np.linalg.solve(weighted @ self.at_anchors + penalty, weighted)
        """From a value at each anchor to weights."""

    def __call__(self, states: Array) -> Array:
        first, second = self._pairs
        kernels = similarity(states * self._scale, self._centres)
        products = states[:, first] * states[:, second] / 4
        return np.hstack([kernels, np.ones((len(states), 1)), states * self._relevance, products])
