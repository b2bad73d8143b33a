"""A normal distribution for each quantity in an action, cut off at the bounds and rounded if it is whole."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_ndtr

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Decisions
from isac_dist.core.spaces import MAX_EXACT, Space
from isac_dist.core.streams import normal

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
# A whole number's interval that is narrower than this, in deviations, has its density for its probability, to
# one part in ten million. A difference of two tails would be less exact.
_NARROW = 0.0011
_LOG_DEVIATIONS = -30, 100  # Beyond these, rounded draws are all the same, or all at the bounds.
_WIDEST_BOUND = 2**31 - 1  # Gymnasium writes "unbounded" as the largest number of a whole dtype.


class Gaussian:
    """A draw beyond a bound becomes the bound, which therefore has the whole tail's probability.

    The mean is the network's output plus the middle of the bounds. Its own parameters are the
    logarithms of the deviations, which start at half the bounds' distance, or at 1 without bounds.
    A whole number is a rounded draw, so it has the probability of the interval of one around it.
    """

    def __init__(self, space: Space) -> None:
        self._columns = np.flatnonzero(~space.categorical)
        self._whole = space.whole[self._columns]
        self.width = len(self._columns)
        bounds = np.array([space.low, space.high])[:, self._columns]
        self._low, self._high = np.where(self._whole, bounds.clip(-MAX_EXACT, MAX_EXACT), bounds)
        bounded = (np.abs(bounds) < np.where(self._whole, _WIDEST_BOUND, np.inf)).all(axis=0)
        low, high = np.where(bounded, bounds, [[-1], [1]])
        self._middle = np.clip((low + high) / 2, self._low, self._high)
        self.shared = np.log(np.where(high > low, (high - low) / 2, 1))
        self.draw: Callable[..., None] = draw_gaussian
        self.constants = self._middle, self._low, self._high, self._whole, self._columns

    def log_probs(self, outputs: Array, decisions: Decisions) -> tuple[Array, Array]:
        means = outputs[:, : self.width] + self._middle
        log_deviation = outputs[:, self.width :]
        actions = decisions.actions
        if actions.shape[1] > self.width:
            actions = actions[:, self._columns]
        side = (actions <= self._low) * 1.0 - (actions >= self._high)
        at_bound = (actions <= self._low) | (actions >= self._high)
        if rounds := self._whole.any():
            actions = actions + 0.5 * side * self._whole  # Where the draws that round to a bound begin.
            # Once a whole number is certain, its scores vanish, and learners may try any parameters at all.
            means = np.where(self._whole, means.clip(-2 * MAX_EXACT, 2 * MAX_EXACT), means)
            log_deviation = np.where(self._whole, log_deviation.clip(*_LOG_DEVIATIONS), log_deviation)
        precision = np.exp(-log_deviation)
        z = (actions - means) * precision
        log_probs = -0.5 * z * z - _LOG_ROOT_TWO_PI
        tail = log_ndtr(side[at_bound] * z[at_bound])
        slope = z.copy()  # −∂ log p / ∂z
        slope[at_bound] = -side[at_bound] * np.exp(np.minimum(log_probs[at_bound] - tail, 100))
        log_probs -= log_deviation
        log_probs[at_bound] = tail
        widening = slope * z - ~at_bound  # ∂ log p / ∂ log deviation
        if rounds:
            cells = self._whole & ~at_bound & (precision > _NARROW)
            log_probs[cells], slope[cells], widening[cells] = _interval(z[cells], precision[cells] / 2)
            certain = self._whole & (self._low == self._high)
            log_probs[:, certain] = widening[:, certain] = 0
        total = sum(log_probs.T[1:], log_probs[:, 0])  # In one order, however many rows there are.
        return total, np.hstack([slope * precision, widening])

    def mode(self, outputs: Array, masks: Array) -> Array:
        means = outputs[:, : self.width] + self._middle
        return np.asarray(np.clip(np.where(self._whole, np.rint(means), means), self._low, self._high))


def _interval(z: Array, half: Array) -> tuple[Array, Array, Array]:
    """log p, −∂ log p / ∂z and ∂ log p / ∂ log deviation, for p = Φ(z + half) − Φ(z − half).

    It is mirrored into the lower tail, where Φ keeps its precision.
    """
    upper, lower = half - np.abs(z), -half - np.abs(z)
    below = log_ndtr(upper)
    log_probs = below + np.log(np.maximum(-np.expm1(log_ndtr(lower) - below), 1e-300))
    # The density at each end, over p. In far tails, rounding could lift it past its bound.
    at_upper, at_lower = (
        np.exp(np.minimum(-0.5 * end * end - _LOG_ROOT_TWO_PI - log_probs, np.log(1 + 1 / half - lower)))
        for end in (upper, lower)
    )
    return log_probs, np.sign(z) * (at_upper - at_lower), lower * at_lower - upper * at_upper


def draw_gaussian(
    constants: tuple[Array, ...], outputs: Array, actions: Array, i: int, mask: Array, stream: Array
) -> None:
    middle, low, high, whole, columns = constants
    for j in range(len(middle)):
        value = outputs[j] + middle[j] + np.exp(outputs[len(middle) + j]) * normal(stream)
        actions[i, columns[j]] = min(max(np.rint(value) if whole[j] else value, low[j]), high[j])
