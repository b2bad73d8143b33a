"""Constraints for a critic: what each step pays towards them, and the prices at which it is to count."""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, run_sums
from isac_dist.core.episodes import Episodes
from isac_dist.core.formulas import Formula
from isac_dist.core.measures import Tangent, Totals
from isac_dist.learners.auto.settings import LARGEST, Settings
from isac_dist.options.settings import Options


def payments(episodes: Episodes, options: Options, weights: Array | None = None) -> tuple[Array, Array]:
    """[steps, quantities] towards the objective and each slack, and each one's constant for an episode.

    A formula that is not linear pays its tangent, at the means under these weights.
    """
    totals = Totals.of(episodes, options.gamma)
    even = np.full(len(episodes), 1 / len(episodes))

    def of(formula: Formula) -> tuple[Array, float]:
        tangent = Tangent(formula, totals.table(formula), even if weights is None else weights)
        if not np.isfinite(tangent.constant):  # The policy has yet to sell anything, say.
            tangent = Tangent(formula, totals.table(formula), even)
        return tangent.shares(episodes, options.gamma), tangent.constant

    objective = options.objective
    shares, constant = of(objective) if objective and not objective.is_linear else (np.zeros(1), 0.0)
    parts = [(episodes.rewards + shares, constant), *(of(c.slack) for c in options.conditions)]
    columns, constants = zip(*parts, strict=True)
    return np.nan_to_num(np.column_stack(columns)).clip(-LARGEST, LARGEST), np.nan_to_num(constants)


class Prices(NamedTuple):
    """Lagrange multipliers. Each is sought as a root is by Rprop (Riedmiller and Braun, 1993)."""

    amounts: Array
    """Of the objective, for a unit of each constraint's slack. 0 until the episodes have given it a scale."""
    strides: Array
    """The last change of each one's logarithm that a clear miss would have made, with its sign."""

    def rewards(self, paid: Array) -> Array:
        return np.asarray(paid[:, 0] + paid[:, 1:] @ self.amounts) if len(self.amounts) else paid[:, 0]

    def scaled(self, episodes: Episodes, paid: Array) -> Prices:
        """A first price makes the slack vary as much as the objective does."""
        spreads = run_sums(paid, episodes.offsets).std(axis=0) + paid.std(axis=0)
        first = np.divide(spreads[0] or 1, spreads[1:], out=np.zeros(len(spreads) - 1), where=spreads[1:] > 0)
        if not len(self.amounts):
            return Prices(first, np.zeros(len(first)))
        return self._replace(amounts=np.where(self.amounts > 0, self.amounts, first))

    def corrected(self, misses: Array, settings: Settings) -> Prices:
        """`misses` run from −1, for a constraint that was clearly met, to 1."""
        factors = np.where(misses * self.strides < 0, *settings.striding)
        sizes = np.where(self.strides, factors * np.abs(self.strides), np.inf).clip(*settings.strides)
        return Prices(self.amounts * np.exp(sizes * misses), np.copysign(sizes, misses))
