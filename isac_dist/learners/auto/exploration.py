"""The policies that play, which explore more than the one that is reported."""

import numpy as np

from isac_dist.arrays import Array
from isac_dist.learners.auto.sample import Sample

_EXPLORATION = 0.2  # The explorer's divergence from the playing policy, for each step.
_CHEAP = 0.12
_LARGEST_HOLD = 4.0
_HOLDING_STEPS = 30_000


def explorer(sample: Sample, parameters: Array, initial: Array) -> Array:
    """A policy on the way back to the initial one, so that no action stops being tried."""
    weights = sample.weigh(sample.log_probs(parameters))
    near, far = 0.0, 1.0
    for _ in range(7):
        middle = (near + far) / 2
        change = sample.log_probs(parameters + middle * (initial - parameters)) - weights.log_probs
        near, far = (
            (middle, far) if -weights.steps @ np.clip(change, -50, 50) < _EXPLORATION else (near, middle)
        )
    return np.asarray(parameters + near * (initial - parameters))


def hold_noise(held: Array, move: Array, correlations: Array, steps: int) -> Array:
    """How much larger than the reported policy's the playing one's log deviations are, after a move.

    A Gaussian's mean is learned from its noise, so the playing policy keeps noise that is cheap: noise
    whose score has a small correlation with the advantages. This fades as the run grows long.
    """
    fading = min(_HOLDING_STEPS / steps, 1.0)
    share = np.minimum(_CHEAP * fading / np.maximum(np.abs(correlations), 1e-300), 1)
    return np.asarray(np.clip(held - move * np.where(move < 0, share, 1), 0, _LARGEST_HOLD * fading))
