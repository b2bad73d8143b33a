"""The value of some settings: from their own episodes if there are enough, and otherwise from a surrogate."""

import math

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.objective import Objective
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import MAX_TRIES, Surrogate, tangent
from isac_dist.offpolicy.surface.tries import Tries
from isac_dist.offpolicy.value import doubt
from isac_dist.offpolicy.value.answer import Answer, too_few
from isac_dist.offpolicy.value.background import rare_variance

_WIDENING = 3.0  # Posterior deviations in a margin. A kernel is only roughly right, and 2 covered too seldom.
_NEAR = 0.1  # In any number, as a share of its range: how far the nearest try may be from a reliable answer.


def own_value(outcomes: Array, objective: Objective | None, nearby: Array | None = None) -> Answer:
    """From `outcomes_of` independent episodes. Those `nearby` may show rare returns that these lack."""
    means = outcomes[:, 1:].mean(axis=0)

    def returns_of(rows: Array) -> Array:
        return np.asarray(
            rows[:, 0] + (tangent(objective, rows[:, 1:], means) if objective and len(means) else 0)
        )

    returns = returns_of(outcomes)
    if not np.isfinite(returns).all():
        return Answer.unknown("the objective is not a number at these episodes' means")
    count = len(returns)
    others = returns if nearby is None else np.append(returns, returns_of(nearby))
    missed = max(rare_variance(others) - rare_variance(returns), 0.0) / count
    influence = (returns - returns.mean()) / count
    margin = doubt.margin(influence, missed, count, float(returns.std()) or abs(returns[0]))
    reason = too_few(count, count) or doubt.sameness_doubt(others)
    return Answer(
        float(returns.mean()), math.sqrt(influence @ influence + missed), margin, count, 0.0, reason
    )


def smoothed_value(cube: Cube, tries: Tries, objective: Objective | None, parameters: Array) -> Answer:
    point = cube.points(parameters[None])
    distances = np.abs(cube.features(cube.points(tries.parameters)) - cube.features(point)).max(axis=1)
    tries = tries.part(np.sort(np.argsort(distances, kind="stable")[:MAX_TRIES]))
    surrogate = Surrogate(cube, tries, objective)
    belief = surrogate.belief(point)
    error = math.sqrt(max(belief.covariance[0, 0], 0))
    independent = int(tries.counts[np.unique(tries.lucks, return_index=True)[1]].sum())
    reason = too_few(independent, independent)
    if distances.min() > _NEAR:
        reason = "no episode was played near these settings"
    return Answer(float(belief.means[0]), error, _WIDENING * error, independent, 0.0, reason)
