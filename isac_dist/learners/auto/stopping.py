"""When more simulation would not pay: the run has twice grown by half, and gained next to nothing."""

import math
from collections.abc import Callable

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.learners.base import State

_GROWTH = 1.5
_TOLERANCE = 0.0007
_LEAST_STEPS = 5000
_LEAST_EPISODES = 150  # Of the newest ones' length, so that a fifth more can check the result.
_PATIENT_STEPS = 100_000  # Beyond this, growing by half costs enough that a larger gain is asked of it.
# It waits for this many steps while fewer than so many episodes have earned more or less than the rest.
_FEATURELESS_STEPS, _LEAST_EXCEPTIONS = 1_000_000, 10
_KEPT_RETURNS = 1000


def start(parameters: Array) -> State:
    return {
        "mark": parameters,
        "mark_steps": np.array(0),
        "mark_returns": np.full(3, np.nan),
        "since_mark": np.zeros(0),
        "idle": np.array(0),
        "told": np.array(False),
    }


def review(
    state: State,
    played: Array,
    returns: Array,
    length: float,
    gain_over: Callable[[Array], float],
    trusted: bool,
) -> tuple[State, str | None]:
    """The changes to the state, and the reason to stop if there is one.

    `returns` are the window's, and `played` are those of the newest batch without its explorer's.
    `length` is that batch's mean.
    The word of a critic that is not `trusted` ends no run before _PATIENT_STEPS.
    """
    steps, recent = int(state["steps"]), np.append(state["since_mark"], played)[-_KEPT_RETURNS:]
    if steps < _GROWTH * state["mark_steps"]:
        return {"since_mark": recent}, None
    first, before, variance = state["mark_returns"]
    mean, new_variance = recent.mean(), recent.var() / len(recent)
    first = mean if math.isnan(first) else first
    tolerance = _TOLERANCE * max(abs(mean - first), recent.std()) * max(steps / _PATIENT_STEPS, 1)
    # The critic's estimate is the finer one, and the real returns bound it.
    gain, margin = gain_over(state["mark"]), 2 * math.sqrt(variance + new_variance)
    gain = max(float(np.fmin(np.fmax(gain, mean - before - margin), mean - before + margin)), 0.0)
    idle = (int(state["idle"]) + 1) * (gain <= tolerance)
    told = state["told"] or np.count_nonzero(returns != np.median(returns)) >= _LEAST_EXCEPTIONS
    changes = {
        "mark": state["playing"],
        "mark_steps": state["steps"],
        "mark_returns": np.array([first, mean, new_variance]),
        "since_mark": np.zeros(0),
        "idle": np.array(idle),
        "told": np.array(told),
    }
    least = _LEAST_STEPS if trusted or margin <= tolerance else _PATIENT_STEPS
    if idle < 2 or steps < max(least if told else _FEATURELESS_STEPS, _LEAST_EPISODES * length):
        return changes, None
    if not told:
        return (
            changes,
            f"in {steps:,} steps nearly every episode earned the same, so there is nothing to learn from",
        )
    last = steps - int(state["mark_steps"])
    return (
        changes,
        f"more simulation would not pay: the last {last:,} steps gained about {gain:.2g} an episode",
    )
