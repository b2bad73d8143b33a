"""The last word belongs to real returns: an update after which they clearly drop is taken back."""

import math

import numpy as np
from scipy.special import stdtrit

from isac_dist.core.arrays import Array
from isac_dist.learners.base import State

_LEVEL = 0.03
_CONCESSION = 0.3  # Each setback lowers the bar by this share of the drop, since it may have been luck.


def start(parameters: Array) -> State:
    return {"accepted": parameters, "accepted_returns": np.array([-np.inf, 0.0, 0.0])}


def review(state: State, played: Array, returns: Array) -> tuple[State, bool]:
    """The changes to the state, and whether Student's t-test finds `played` worse than the last accepted."""
    if len(returns) < 2:
        return {}, False
    (mean, squares, count), new_squares = state["accepted_returns"], returns.var() * len(returns)
    if count:
        freedom = count + len(returns) - 2
        error = math.sqrt((squares + new_squares) / freedom * (1 / count + 1 / len(returns)))
        if (drop := mean - returns.mean()) > stdtrit(freedom, 1 - _LEVEL) * error:
            return {"accepted_returns": np.array([mean - _CONCESSION * drop, squares, count])}, True
    accepted = np.array([returns.mean(), new_squares, len(returns)])
    return {"accepted": played, "accepted_returns": accepted}, False
