"""When more simulation would not pay: the run has twice grown by half, and gained next to nothing."""

import math
from collections.abc import Callable

import numpy as np

from isac_dist.arrays import Array
from isac_dist.episodes import Episodes
from isac_dist.learners.base import State

_GROWTH = 1.5
_TOLERANCE = 0.0007
_LEAST_STEPS, _LEAST_EPISODES = 5000, 100
_PATIENT_STEPS = 100_000  # Beyond this, growing by half costs enough that a larger gain is asked of it.
_FEATURELESS_STEPS = 1_000_000


def start(parameters: Array) -> State:
    return {
        "mark": parameters,
        "mark_totals": np.zeros(2),
        "mark_returns": np.full(3, np.nan),
        "idle": np.array(0),
    }


def review(
    state: State, episodes: Episodes, returns: Array, gain_over: Callable[[Array], float]
) -> tuple[State, str | None]:
    """The changes to the state, and the reason to stop if there is one."""
    steps, count = int(state["steps"]), int(state["episodes"])
    if steps < _GROWTH * state["mark_totals"][0]:
        return {}, None
    returns = returns[episodes.numbers >= state["mark_totals"][1]]
    first, before, variance = state["mark_returns"]
    first = returns.mean() if math.isnan(first) else first
    scale = max(abs(returns.mean() - first), returns.std())
    tolerance = _TOLERANCE * scale * max(steps / _PATIENT_STEPS, 1) ** 0.5
    measured = returns.mean() - before - 2 * math.sqrt(variance + returns.var() / len(returns))
    gain = max(gain_over(state["mark"]), measured, 0.0)
    enough = steps >= (_LEAST_STEPS if scale else _FEATURELESS_STEPS) and count >= _LEAST_EPISODES
    idle = (int(state["idle"]) + 1) * (gain <= tolerance)
    changes = {
        "mark": state["playing"],
        "mark_totals": np.array([steps, count]),
        "mark_returns": np.array([first, returns.mean(), returns.var() / len(returns)]),
        "idle": np.array(idle),
    }
    if idle < 2 or not enough:
        return changes, None
    if not scale:
        return (
            changes,
            f"every episode in {steps:,} steps has earned the same, so there is nothing to learn from",
        )
    recent = steps - int(state["mark_totals"][0])
    return (
        changes,
        f"more simulation would not pay: the last {recent:,} steps gained about {gain:.2g} an episode",
    )
