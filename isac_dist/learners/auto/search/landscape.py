"""The surrogates of the objective and of each constraint's slack, and what they make of any settings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.measures import Measure
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import Belief, Forecast, Surrogate
from isac_dist.offpolicy.surface.taming import tamed_surrogate
from isac_dist.offpolicy.surface.tries import Tries

_PENALTY = 300.0  # For a missed constraint, in the spreads of both. It outweighs any likely multiplier.


class Landscape(NamedTuple):
    objective: Surrogate
    slacks: list[Surrogate]

    @classmethod
    def fitted(
        cls,
        cube: Cube,
        tries: Tries,
        measures: list[Measure],
        shapes: Array,
        incumbent: Array,
        forecasts: list[Forecast] | None = None,
    ) -> Landscape:
        """Under a constraint or a tangent, the values around the `incumbent` point matter most."""
        focus = incumbent if len(measures) > 1 or measures[0].formula else None
        helped: Sequence[Forecast | None] = forecasts if forecasts else [None] * len(measures)
        objective, *slacks = zip(measures, np.split(shapes, len(measures)), helped, strict=True)
        return cls(
            Surrogate(cube, tries, *objective, focus),
            [tamed_surrogate(cube, tries, *slack, focus) for slack in slacks],
        )

    @property
    def shapes(self) -> Array:
        return np.concatenate([surrogate.shape for surrogate in (self.objective, *self.slacks)])

    @property
    def penalties(self) -> Array:
        return penalties(self.objective.scale, np.array([slack.scale for slack in self.slacks]))

    def beliefs(self, points: Array, luck: Array | None = None, repeats: int = 1) -> list[Belief]:
        return [surrogate.belief(points, luck, repeats) for surrogate in (self.objective, *self.slacks)]

    def widest_margin(self, points: Array) -> float:
        """The most standard errors by which any of them meets all the constraints, or 0."""
        margins = np.full(len(points), np.inf)
        for slack in self.slacks:
            belief = slack.belief(points)
            margins = np.minimum(margins, belief.means / (belief.deviations + 1e-300))
        return max(float(margins.max()), 0.0)

    def holds_its_own(self, point: Array, rival: Array) -> bool:
        """Whether it is feasible as far as is known, with no margin, and the rival earns no more."""
        objective, *slacks = self.beliefs(np.array([point, rival]))
        return bool(objective.means[0] >= objective.means[1] and all(slack.means[0] >= 0 for slack in slacks))

    def merits(self, points: Array, incumbent: Array, wariness: float, margin: float) -> Array:
        """Any point that meets the constraints by the margin beats any that clearly does not."""
        merits = self.objective.means(points, incumbent, wariness)
        for penalty, slack in zip(self.penalties, self.slacks, strict=True):
            merits += penalty * slack.bounds(points, margin).clip(None, 0)
        return merits


def penalties(objective_spread: float, slack_spreads: Array) -> Array:
    return np.asarray(_PENALTY * objective_spread / slack_spreads)
