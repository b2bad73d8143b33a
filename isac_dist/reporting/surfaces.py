"""The objective along each varied number, and against the level of each constraint, from stored episodes."""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, stretches
from isac_dist.core.episodes import FIRST_CHECK
from isac_dist.core.formulas import Constraint
from isac_dist.core.measures import Totals
from isac_dist.core.variables import Variable, Variables
from isac_dist.evaluation.settings import SettingsEvidence
from isac_dist.learners.auto.search.moves import around
from isac_dist.offpolicy.surface.surrogate import Surrogate
from isac_dist.offpolicy.surface.values import WIDENING, Smoothed
from isac_dist.options.settings import Options
from isac_dist.storage.store.reader import RunReader

MOST_CURVES = 12
NEARLY = 0.02
"""What may be lost and still be nearly as good: a share of the value, or of the gain if that is more."""

_CLEARLY = 2.0  # Standard errors by which settings must miss a constraint, to be drawn as missing it.
_POINTS = 61
_CANDIDATES = 6000
_FEWEST_EPISODES = 5  # Of a learned policy, to be a point of a trade-off.


class Curve(NamedTuple):
    """The other numbers are held at the result's. Values are rewards."""

    label: str
    variable: Variable
    numbers: Array
    values: Array
    margins: Array
    is_feasible: Array
    is_nearly_as_good: Array
    result: float


class TradeOff(NamedTuple):
    """The best value that each slack allows."""

    constraint: Constraint
    slacks: Array
    values: Array


def surfaces(reader: RunReader, options: Options, result: Array) -> tuple[list[Curve], list[TradeOff]]:
    if not options.vary:
        return [], _among_policies(reader, options)
    evidence = SettingsEvidence([reader], options)
    if not evidence.episodes:
        return [], []
    cube = evidence.cube
    smoothed = Smoothed(cube, evidence.tries, result[None])
    objective, *slacks = map(smoothed.surrogate, evidence.totals.goals(options.objective, options.conditions))
    best = cube.points(result)
    value, before = objective.means(cube.points(np.array([result, options.baseline or result])))
    floor = value - NEARLY * max(abs(value), value - before)
    variables = Variables(options.vary)
    curves = []
    for place, (label, variable) in enumerate(zip(variables.labels, variables.columns, strict=True)):
        numbers = np.union1d(np.linspace(*variable.ends, _POINTS), result[place])
        numbers = np.unique(numbers.round()) if variable.is_whole else numbers
        points = cube.points(np.where(np.arange(cube.size) == place, numbers[:, None], result[: cube.size]))
        belief = objective.belief(points)
        is_feasible = _all_met(points, slacks, -_CLEARLY)
        # Its doubt must be small too, or all that is unknown would pass for good.
        is_good = _all_met(points, slacks, 0.0) & (objective.means(points, best, 1.0) >= floor)
        margins = WIDENING * belief.deviations
        curves.append(
            Curve(label, variable, numbers, belief.means, margins, is_feasible, is_good, result[place])
        )
    kept = sorted(np.argsort([-np.ptp(curve.values) for curve in curves], kind="stable")[:MOST_CURVES])

    points = np.vstack([best, around(cube, best, _CANDIDATES * bool(slacks), np.random.default_rng(0))])
    table = np.column_stack([objective.means(points, best, 1.0), *(slack.means(points) for slack in slacks)])
    spreads = np.array([slack.scale for slack in slacks])
    return [curves[place] for place in kept], _trade_offs(table, options.conditions, spreads)


def _all_met(points: Array, slacks: list[Surrogate], caution: float) -> Array:
    met = (slack.bounds(points, caution) >= 0 for slack in slacks)
    return np.asarray(np.all([np.ones(len(points), bool), *met], axis=0))


def _among_policies(reader: RunReader, options: Options) -> list[TradeOff]:
    """From the policies that a learner tried, at its various prices."""
    if not options.constraints:
        return []
    parts = [(part.policies, Totals.of(part, options.gamma)) for part in reader.stretches(range(FIRST_CHECK))]
    if not parts:
        return []
    measures = Totals.join([totals for _, totals in parts]).goals(options.objective, options.conditions)
    rows = [
        [own.samples(own.tangent()).mean() for own in (measure.part(slice(*ends)) for measure in measures)]
        for ends in stretches(np.concatenate([policies for policies, _ in parts]))
        if ends[1] - ends[0] >= _FEWEST_EPISODES
    ]
    return _trade_offs(np.array(rows), options.conditions, np.full(len(measures) - 1, np.inf)) if rows else []


def _trade_offs(table: Array, conditions: list[Constraint], reaches: Array) -> list[TradeOff]:
    """The rows of `table` hold the objective and each slack. The other constraints stay as they are."""
    table = table[np.isfinite(table).all(axis=1)]
    found = []
    for place, constraint in enumerate(conditions, 1):
        rows = table[(np.delete(table, [0, place], axis=1) >= 0).all(axis=1)]
        rows = rows[np.argsort(-rows[:, place], kind="stable")]
        rows = rows[rows[:, 0] >= np.maximum.accumulate(rows[:, 0])]
        rows = rows[
            np.abs(rows[:, place]) <= max(reaches[place - 1], np.abs(rows[:, place]).min(initial=np.inf))
        ]
        if len(rows) > 1:
            found.append(TradeOff(constraint, rows[:, place], rows[:, 0]))
    return found
