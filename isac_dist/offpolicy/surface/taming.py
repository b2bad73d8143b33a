"""Slacks that explode, as waits do with too few servers, drawn in so that one kernel can fit them all.

Otherwise their size is taken for doubt or luck everywhere, also where the best settings are.
"""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.measures import Measure
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.outcomes import rough_outcomes
from isac_dist.offpolicy.surface.surrogate import Forecast, Surrogate
from isac_dist.offpolicy.surface.tries import Tries

_GOOD = 0.75  # The quantile of the outcomes above which none is changed. Nor is any above 0.
_REACH = 2.0  # In median distances from the pivot. Much less spoils the fit of a slack that is nearly linear.
_TYPICAL = 3  # So many tries, the nearest to the pivot, give the totals that others are shrunk towards.
_DEEPEST = 300.0  # Its exponential is finite.


class Warp(NamedTuple):
    """The identity down to its `reach` below the `pivot`, and from there on a logarithm."""

    pivot: float
    reach: float

    @classmethod
    def of(cls, outcomes: Array) -> Warp:
        pivot = min(float(np.quantile(outcomes, _GOOD)), 0.0)
        return cls(pivot, _REACH * float(np.median(np.abs(outcomes - pivot))) or 1.0)

    def __call__(self, values: Array) -> Array:
        depths = self._depths(values)
        return np.where(depths > 1, self.pivot - self.reach * (1 + np.log(depths)), values)

    def shrinkage(self, warped: Array) -> Array:
        """The share of its distance from the pivot that a value has kept."""
        depths = self._depths(warped).clip(None, _DEEPEST)
        return np.asarray(depths / np.exp(depths - 1))

    def _depths(self, values: Array) -> Array:
        return np.asarray(((self.pivot - values) / self.reach).clip(1))


def tamed_surrogate(
    cube: Cube,
    tries: Tries,
    measure: Measure,
    shape: Array,
    forecast: Forecast | None,
    focus: Array | None,
) -> Surrogate:
    """Of a slack. It is right about the sign, and near 0, but too mild where the constraint is far missed.

    A first fit to the warped outcomes says how far to shrink each try. To keep the warped outcomes
    themselves would also shrink a good setting's rare disasters, and flatter it.
    """
    outcomes = rough_outcomes(tries, measure)
    if not np.isfinite(outcomes).all():
        return Surrogate(cube, tries, measure, shape, forecast, focus)
    warp = Warp.of(outcomes)
    forecast = forecast and _warped(forecast, warp, cube.points(tries.parameters), outcomes)
    warped = Measure(_by_episode(warp(outcomes), tries, measure), None, measure.columns)
    first = Surrogate(cube, tries, warped, shape, forecast, focus)

    shares = _by_episode(warp.shrinkage(first.means(first.points)), tries, measure)
    typical = tries.part(np.argsort(np.abs(outcomes - warp.pivot), kind="stable")[:_TYPICAL]).places
    centre = np.median(measure.columns[typical], axis=0)
    level = np.median(measure.plain[typical]) if measure.formula else warp.pivot
    shrunk = measure._replace(
        plain=level + shares * (measure.plain - level),
        columns=centre + shares[:, None] * (measure.columns - centre),
    )
    return Surrogate(cube, tries, shrunk, first.shape, forecast, focus)


def _warped(forecast: Forecast, warp: Warp, points: Array, outcomes: Array) -> Forecast:
    """A forecast's level may be far off, so it is first moved to that of the outcomes."""
    shift = np.median(outcomes - forecast(points))
    return lambda others: warp(forecast(others) + shift)


def _by_episode(values: Array, tries: Tries, measure: Measure) -> Array:
    """From one for each try to a row of the measure's table."""
    rows = np.ones(len(measure.plain))
    rows[tries.places] = values.repeat(tries.counts)
    return rows
