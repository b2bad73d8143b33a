"""A normal distribution for each column of a Box action, cut off at the bounds."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_ndtr

from isac_dist.arrays import Array
from isac_dist.episodes import Decisions
from isac_dist.spaces import Space
from isac_dist.streams import normal

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


class Gaussian:
    """A draw beyond a bound becomes the bound, which therefore has the whole tail's probability.

    The mean is the network's output plus the middle of the bounds. Its own parameters are the
    logarithms of the deviations, which start at half the bounds' distance, or at 1 without bounds.
    """

    def __init__(self, space: Space) -> None:
        self._low, self._high, self.width = space.low, space.high, space.width
        bounded = np.isfinite(space.low) & np.isfinite(space.high)
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        self._middle = np.clip((low + high) / 2, space.low, space.high)
        self.shared = np.log(np.where(high > low, (high - low) / 2, 1))
        self.draw: Callable[..., None] = _draw
        self.constants = self._middle, self._low, self._high

    def log_probs(self, outputs: Array, decisions: Decisions) -> tuple[Array, Array]:
        log_deviation, actions = outputs[:, self.width :], decisions.actions
        precision = np.exp(-log_deviation)
        z = (actions - (outputs[:, : self.width] + self._middle)) * precision
        log_probs = -0.5 * z * z - _LOG_ROOT_TWO_PI
        side = (actions <= self._low) * 1.0 - (actions >= self._high)
        at_bound = (actions <= self._low) | (actions >= self._high)
        tail = log_ndtr(side[at_bound] * z[at_bound])
        slope = z.copy()  # −∂ log p / ∂z
        slope[at_bound] = -side[at_bound] * np.exp(np.minimum(log_probs[at_bound] - tail, 700))
        log_probs -= log_deviation
        log_probs[at_bound] = tail
        total = sum(log_probs.T[1:], log_probs[:, 0])  # In one order, however many rows there are.
        return total, np.hstack([slope * precision, slope * z - ~at_bound])

    def mode(self, outputs: Array, masks: Array) -> Array:
        return np.asarray(np.clip(outputs[:, : self.width] + self._middle, self._low, self._high))


def _draw(
    constants: tuple[Array, ...], outputs: Array, actions: Array, i: int, mask: Array, stream: Array
) -> None:
    middle, low, high = constants
    for j in range(len(middle)):
        value = outputs[j] + middle[j] + np.exp(outputs[len(middle) + j]) * normal(stream)
        actions[i, j] = min(max(value, low[j]), high[j])
