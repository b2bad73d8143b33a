"""What stored steps can vouch for: the actions that were taken near each anchor.

A critic that no trial will correct must keep to those (Fujimoto, Meger and Precup, 2019).
"""

import numpy as np
from scipy.spatial.distance import cdist

from isac_dist.core.arrays import Array
from isac_dist.core.spaces import Space
from isac_dist.learners.auto.critics.base import Critic, Outlook
from isac_dist.learners.auto.critics.kernels import thinning
from isac_dist.learners.auto.transitions import DistinctSteps

_ROWS = 6000  # Of the steps, which bounds the time.
_RAMP = 0.1  # Of a quantity's deviation: about this far past its neighbours', an action is unknown.


class Support:
    """An anchor's neighbours are the nearest √steps, and any that are as near."""

    def __init__(self, critic: Critic, steps: DistinctSteps, done: Space) -> None:
        few = thinning(len(steps.counts), _ROWS)
        actions, counts = steps.actions[few].astype(float), steps.counts[few]
        distances = cdist(
            critic.anchors.observations / critic.spread, steps.observations[few] / critic.spread
        )
        reach = np.quantile(distances, counts.sum() ** -0.5, axis=1, weights=counts, method="inverted_cdf")
        is_near = distances <= reach[:, None]
        self._is_choice = done.categorical
        self._taken = [actions[near] for near in is_near]
        self._low, self._high = (
            np.array([end(taken, axis=0) for taken in self._taken]) for end in (np.min, np.max)
        )
        self._ramps = _RAMP * actions.std(axis=0) + 1e-9

    def trespass(self, actions: Array, outlook: Outlook) -> Array:
        """For `actions` [n, k, width]: 0 among the neighbours', and else about all the steps ahead."""
        beyond = np.maximum(self._low[:, None] - actions, actions - self._high[:, None]).clip(0)
        unknown = np.log1p(beyond / self._ramps).sum(axis=2)  # It never levels off, so a search finds back.
        for column in np.flatnonzero(self._is_choice):
            for row, own, taken in zip(unknown, actions, self._taken, strict=True):
                row[~np.isin(own[:, column], taken[:, column])] += 1
        return np.asarray(outlook.foresight.steps * unknown)
