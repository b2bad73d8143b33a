"""`cvar` and `quantile` as means of pseudo-values, so that whatever estimates a mean estimates them too."""

import math
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array

KINDS = ("cvar", "quantile")

_MILDEST = 0.25  # The largest share of the episodes that may stand in for a thinner tail.


class Cut(NamedTuple):
    """Where a tail begins."""

    quantile: float
    share: float
    """Of the values that are no greater."""
    sparsity: float
    """One over their density there."""


class Tail(NamedTuple):
    """The `level` quantile, or the mean of what lies above it."""

    kind: str
    level: float

    @property
    def rarity(self) -> float:
        """The share of the episodes that tell anything about it."""
        return 1 - self.level if self.kind == "cvar" else min(self.level, 1 - self.level)

    def cut(self, values: Array, weights: Array) -> Cut:
        """The weights sum to 1. The density is over Woodruff's (1952) interval for the quantile."""
        reach = 2 * math.sqrt(self.level * (1 - self.level) * (weights @ weights))
        levels = np.clip([self.level - reach, self.level, self.level + reach], 0, 1)
        low, middle, high = np.quantile(values, levels, weights=weights, method="inverted_cdf")
        return Cut(middle, float(weights @ (values <= middle)), (high - low) / np.ptp(levels))

    def pseudo_values(self, values: Array, cut: Cut, blur: Array | float = 0.0) -> Array:
        """Rockafellar and Uryasev's (2000), or Bahadur's (1966). Or their means, over a normal `blur`."""
        from scipy.special import ndtr

        excess = values - cut.quantile
        distances = (excess / np.where(blur, blur, 1)).clip(-40, 40)
        above = np.where(blur, ndtr(distances), excess > 0)
        if self.kind == "quantile":
            return np.asarray(cut.quantile + (cut.share - 1 + above) * cut.sparsity)
        density = np.exp(-(distances**2) / 2) / math.sqrt(2 * math.pi)
        return np.asarray(cut.quantile + (excess * above + blur * density) / (1 - self.level))

    def milder(self, rarity: float) -> tuple[Tail, float]:
        """One that so many episodes show, and how many times further from the mean this one lies.

        That is as in a logistic distribution, whose tails are between a normal's and an exponential's.
        """
        rarity = min(rarity, _MILDEST)
        if rarity <= self.rarity:
            return self, 1.0
        other = self._replace(level=1 - rarity if self.level > 0.5 else rarity)
        return other, self._logistic() / other._logistic()

    def _logistic(self) -> float:
        below, above = self.level, 1 - self.level
        if self.kind == "quantile":
            return math.log(below / above)
        return -(below * math.log(below) + above * math.log(above)) / above
