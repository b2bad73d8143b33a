"""How much of an amount's range matters. People give generous bounds, past which an order only overflows."""

import numpy as np

from isac_dist.core.arrays import Array, typical
from isac_dist.core.spaces import Space
from isac_dist.learners.auto.critics.encoding import telling_columns
from isac_dist.learners.auto.critics.polynomial import SparseQuadratic
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.transitions import DistinctSteps

_MOST_HALVINGS = 20
_KEPT = 0.99  # A halving that explains less than this share of the best is cutting an effect off.
_NEGLIGIBLE = 0.1  # An effect above a level, over that below it. For a straight line it is over 9.


def useful_bounds(steps: DistinctSteps, done: Space, settings: Settings) -> Array:
    """Upper bounds for an action's columns, above which the steps show that more does the same.

    Only that of an amount, which runs from zero, can be lower than the space's. Every update looks afresh.
    """
    bounds = done.high.copy()
    amounts = np.flatnonzero(~done.categorical & (done.low == 0) & np.isfinite(done.high))
    if not 0 < len(amounts) <= settings.inputs:
        return bounds
    seen = telling_columns(steps.observations, steps.rewards, settings.inputs)
    outputs = np.column_stack([steps.rewards, steps.following[:, seen]])
    outputs = outputs / typical(outputs)[1]

    def effect(column: int, actions: Array, rows: Array) -> float:
        """The variance of the outputs that is lost if the column is held at its mean."""
        inputs = np.hstack([actions[rows], steps.observations[rows][:, seen]])
        centre, spread = typical(inputs)
        inputs = (inputs - centre) / spread
        fitted = SparseQuadratic(inputs, outputs[rows], steps.counts[rows])
        held = inputs * (np.arange(inputs.shape[1]) != column)
        return float(np.sum((fitted(inputs) - fitted(held)) ** 2) / len(inputs))

    def levels(column: int) -> Array:
        """A range that is only a little too wide does no harm, so they begin at a quarter."""
        halvings = done.high[column] / 2.0 ** np.arange(2, _MOST_HALVINGS)
        return np.asarray(np.ceil(halvings) if done.whole[column] else halvings)

    for column in amounts.tolist():
        played = steps.actions[:, column]
        explained = 0.0
        for level in levels(column):
            above = played >= level
            if above.sum() < settings.saturation or np.sum((played > 0) & ~above) < 4:
                break
            capped = np.minimum(steps.actions, bounds)
            capped[:, column] = np.minimum(played, level)
            within = effect(column, capped, np.full(len(played), True))
            if within <= _KEPT * explained or effect(column, steps.actions, above) >= _NEGLIGIBLE * within:
                break
            explained = max(within, explained)
            bounds[column] = level
    return bounds
