"""Figures of some settings that have too few episodes of their own, from a surrogate."""

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.measures import Measure
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import MAX_TRIES, Surrogate
from isac_dist.offpolicy.surface.tries import Tries
from isac_dist.offpolicy.value.answer import Answer, too_few, too_thin

WIDENING = 3.0
"""Posterior deviations in a margin. A kernel is only roughly right, and 2 covered too seldom."""

_NEAR = 0.1  # In any number, as a share of its range: how far the nearest try may be from a reliable answer.


class Smoothed:
    """For one vector of `parameters`, or the two of a comparison, by the tries that are nearest to either."""

    def __init__(self, cube: Cube, tries: Tries, parameters: Array, most: int = MAX_TRIES) -> None:
        self._cube = cube
        self._points = cube.points(parameters)
        own = cube.features(cube.points(tries.parameters))
        distances = np.abs(own[:, None] - cube.features(self._points)).max(axis=2)
        self._tries = tries.part(np.sort(np.argsort(distances.min(axis=1), kind="stable")[:most]))
        self._count = self._tries.independent
        self._reason = too_few(self._count, self._count)
        if distances.min(axis=0).max() > _NEAR:
            self._reason = "no episode was played near these settings"

    def value(self, measure: Measure) -> Answer:
        """Of the first."""
        return self._answer(measure, np.eye(len(self._points))[0])

    def gain(self, measure: Measure) -> Answer:
        """Of the first over the second."""
        return self._answer(measure, np.array([1, -1]))

    def surrogate(self, measure: Measure) -> Surrogate:
        return Surrogate(self._cube, self._tries, measure, focus=self._points[0])

    def _answer(self, measure: Measure, signs: Array) -> Answer:
        belief = self.surrogate(measure).belief(self._points)
        error = float(np.sqrt(max(signs @ belief.covariance @ signs, 0)))
        reason = self._reason or too_thin(measure.formula, self._count)
        return Answer(float(signs @ belief.means), error, WIDENING * error, self._count, 0.0, reason)
