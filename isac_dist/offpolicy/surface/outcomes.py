"""What each try says of a figure that is not a plain mean.

The formula of one try's totals is biased, and one episode has no tail. So the formula is replaced by its
tangent at smoothed statistics, and a tail begins as many smoothed deviations above the mean as it does
at the tries that matter.
"""

import math
from collections.abc import Callable

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.measures import Measure
from isac_dist.core.tails import Tail
from isac_dist.offpolicy.surface.tries import Tries

_TELLING = 8  # Independent episodes that a tail should hold. Until it does, a milder one stands in for it.
_BLUR = 1.0  # About as in Silverman's rule for a kernel's width.
_LEAST_SCALE = 0.1  # Of the mean size of a residual.
_NEIGHBOURS = 0.5  # The share of the episodes, the nearest, that place a tail.


def rough_outcomes(tries: Tries, measure: Measure) -> Array:
    """By one tangent for all, at the median, to which a first surrogate can be fitted."""
    plain = tries.means(measure.plain[tries.places])
    if not (formula := measure.formula):
        return plain
    columns = tries.means(measure.columns[tries.places])
    with np.errstate(all="ignore"):
        centre = np.median(columns, axis=0)
        return np.asarray(plain + formula.value(centre) + (columns - centre) @ formula.slopes(centre))


def local_outcomes(
    tries: Tries, measure: Measure, smooth: Callable[[Array], Array], distances: Array
) -> Array:
    """`smooth` takes a row for each try. `distances` are theirs from the settings that matter most."""
    formula = measure.formula
    assert formula
    episodes = np.nan_to_num(measure.columns[tries.places], nan=0, posinf=1e100, neginf=-1e100)
    columns = tries.means(episodes)
    centres = smooth(columns)
    for place, tail in enumerate(formula.tails, len(formula.names)):
        residuals = episodes[:, place] - centres[:, place].repeat(tries.counts)
        sizes = tries.means(np.abs(residuals))
        scales = smooth(sizes[:, None])[:, 0].clip(_LEAST_SCALE * sizes.mean() or 1.0)
        columns[:, place] += scales * _beyond_the_mean(
            tail, tries, residuals / scales.repeat(tries.counts), distances
        )
    if formula.tails:
        centres = smooth(columns)
    with np.errstate(all="ignore"):
        changes = np.sum(formula.slopes(centres) * (columns - centres), axis=1)
        return np.asarray(tries.means(measure.plain[tries.places]) + formula.value(centres) + changes)


def _beyond_the_mean(tail: Tail, tries: Tries, residuals: Array, distances: Array) -> Array:
    """For each try, by how much its pseudo-values exceed its values."""
    milder, stretch = tail.milder(_TELLING / tries.independent)
    nearest = np.argsort(distances.repeat(tries.counts), kind="stable")[
        : math.ceil(_NEIGHBOURS * len(residuals))
    ]
    cut = milder.cut(residuals[nearest], np.full(len(nearest), 1 / len(nearest)))
    # A quantile's pseudo-value is a step, which would hide how two tries on one luck differ.
    blur = _BLUR * residuals[nearest].std() * tries.independent**-0.2 * (tail.kind == "quantile")
    return stretch * tries.means(milder.pseudo_values(residuals, cut, blur) - residuals)
