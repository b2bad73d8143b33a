"""Observations and actions as numbers without units, for the smooth critic."""

import numpy as np

from isac_dist.core.arrays import Array, typical
from isac_dist.core.monomials import unscaled_terms
from isac_dist.core.spaces import Space

_FEW_CHOICES = 16
_NORMAL_RATIO = 1.25  # A normal's standard deviation over its mean absolute one, which outliers move less.


class Encoding:
    """The chosen `columns`, then an indicator for each of a few choices, whose order may mean nothing.

    Numbers are standardised by the later half of the rows, and so follow the policy as it narrows.
    """

    def __init__(self, space: Space, rows: Array, columns: Array) -> None:
        levels = space.high - space.low + 1
        indicators = [
            (column, int(space.low[column]) + place)
            for column in columns.tolist()
            if space.categorical[column] and 2 < levels[column] <= _FEW_CHOICES
            for place in range(int(levels[column]))
        ]
        self.columns = columns
        numbers: list[tuple[int, ...]] = [(column,) for column in columns.tolist()]
        self._terms = unscaled_terms(space, numbers, indicators[: 2 * _FEW_CHOICES])
        terms = self._terms(rows)
        later = terms[len(terms) // 2 :]
        self.centre = later.mean(axis=0)
        recent, overall = (np.abs(part - self.centre).mean(axis=0) for part in (later, terms))
        spread = _NORMAL_RATIO * np.where(np.ptp(later, axis=0) > 0, recent, overall)
        self.spread = np.where((np.ptp(terms, axis=0) > 0) & np.isnan(self._terms.levels), spread, 1)

    def __call__(self, rows: Array) -> Array:
        return np.asarray((self._terms(rows) - self.centre) / self.spread)


def telling_columns(observations: Array, rewards: Array, most: int) -> Array:
    """All, or else the `most` that correlate best with the reward or its size (Fan and Lv, 2008)."""
    if observations.shape[1] <= most:
        return np.arange(observations.shape[1])
    columns, paid = map(_standardised, (observations, rewards[:, None]))
    correlations = np.hstack(
        [_standardised(x).T @ np.hstack([paid, abs(paid)]) for x in (columns, abs(columns))]
    )
    return np.sort(np.argsort(-np.abs(correlations).max(axis=1), kind="stable")[:most])


def _standardised(rows: Array) -> Array:
    centre, spread = typical(rows)
    return np.asarray((rows - centre) / spread)
