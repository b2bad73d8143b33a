"""The policies that play, which explore more than the one that is reported."""

import numpy as np
from scipy.special import log_softmax

from isac_dist.core.arrays import Array
from isac_dist.learners.auto.geometry import Geometry
from isac_dist.learners.auto.sample import WeightedSteps

_EXPLORATION = 0.25  # The explorer's divergence from the playing policy, for each step.
_FARTHEST = 0.5  # Of the initial policy's, whose episodes would tell little of the states that now matter.
_SCOUT_PAIRS = 4
_CHEAP = 0.4
_LARGEST_HOLD = 4.0
_HOLDING_STEPS = 30_000
_CONVICTION = 3.0
_CURIOSITY = 4.0


def explorer(sample: WeightedSteps, parameters: Array, initial: Array) -> Array:
    """A policy on the way back to the initial one, so that no action stops being tried.

    A table instead takes each action with an added chance that falls as one over its tries.
    """
    if sample.policy.is_table:
        tries = sample.tries()
        now, at_first = (log_softmax(logits.reshape(tries.shape), axis=1) for logits in (parameters, initial))
        prior = at_first - at_first.max(axis=1, keepdims=True)
        return np.asarray(np.logaddexp(now, prior + np.log(_CURIOSITY / (1 + tries))).ravel())
    decisions, shares, _ = sample.thinned(sample.weigh(sample.log_probs(parameters)).steps)
    log_probs = sample.policy.log_probs(parameters, decisions)

    def divergence(way: float) -> float:
        change = sample.policy.log_probs(parameters + way * (initial - parameters), decisions) - log_probs
        return float(-shares @ np.clip(change, -50, 50))

    near, far, wanted = 0.0, 1.0, min(_EXPLORATION, _FARTHEST * divergence(1.0))
    for _ in range(7):
        middle = (near + far) / 2
        near, far = (middle, far) if divergence(middle) < wanted else (near, middle)
    return np.asarray(parameters + near * (initial - parameters))


def scouts(sample: WeightedSteps, parameters: Array, shape: Geometry, rng: np.random.Generator) -> Array:
    """Opposite pairs of random policies nearby, for as long as every episode has earned the same.

    Noise in single actions averages out, while a changed policy goes somewhere new.
    """
    decisions, shares, _ = sample.thinned(np.full(sample.episodes.steps, 1 / sample.episodes.steps))
    push = sample.policy.linearise(parameters, decisions).push
    ways = [shape.direction(z) for z in rng.normal(size=(_SCOUT_PAIRS, len(parameters)))]
    ways = [way / max(np.sqrt(shares @ push(way) ** 2), 1e-300) for way in ways]
    return np.array(
        [parameters + sign * np.clip(way, -shape.reach, shape.reach) for way in ways for sign in (1, -1)]
    )


def keep_open(sample: WeightedSteps, logits: Array, initial: Array) -> Array:
    """Beside a state's favourite, a table loses confidence in an action only as that action is tried."""
    tries = sample.tries()
    moved = (logits - initial).reshape(tries.shape)
    moved = np.maximum(moved - moved.max(axis=1, keepdims=True), -_CONVICTION * np.log(2 + tries))
    return np.asarray(initial + moved.ravel())


def hold_noise(held: Array, move: Array, correlations: Array, steps: int) -> tuple[Array, Array]:
    """For a move of the log deviations: the playing policy's, and how far they then lie above the reported.

    A Gaussian's mean is learned from its noise, so the playing policy keeps noise that is cheap: noise
    whose score has a small correlation with the advantages. This fades as the run grows long.
    """
    cheap = _CHEAP * min(_HOLDING_STEPS / steps, 1.0) ** 0.25
    share = np.minimum(cheap / np.maximum(np.abs(correlations), 1e-300), 1)
    kept = np.where(move < 0, share * move, np.minimum(move, held))
    return move - kept, np.minimum(held - kept, _LARGEST_HOLD)
