"""Whether a log's probabilities agree with the actions that it shows.

If p is the true probability of each action, then for any policy q the ratio q(a)/p(a) averages at most one,
and the actions, weighted by it, look like q's own. Each test takes another q.
"""

import math

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.offpolicy.sample import Sample
from isac_dist.offpolicy.target import Target

_SURE = 5.0  # Standard errors. Chance passes this about once in a million tests.
_ROUNDING = 0.05  # The relative error of a probability of 0.1 that was logged to two decimals.
_LARGEST_LOG_RATIO = 100.0  # Squares of larger ratios could overflow.
_STRETCHES = 8  # Of a continuous action: few enough that each holds many rows.
_SINGLY = 32  # Up to this many parameters are tested one by one.


def contradiction(sample: Sample) -> str | None:
    """Takes for q a policy that always takes one action, or stays within one stretch of a single number."""
    space = sample.action_space
    episodes = sample.episodes
    if space.count is not None:
        actions, cells = np.unique(episodes.actions, axis=0, return_inverse=True)
        sizes = np.ones(len(actions))
    elif space.width == 1 and episodes.actions.dtype.kind == "f":
        actions, cells, sizes = _stretches(episodes.actions[:, 0].astype(float))
    else:
        return None
    cells = cells.ravel()
    steps = episodes.steps
    ratios = np.exp(np.minimum(-episodes.log_probs, _LARGEST_LOG_RATIO)) / sizes[cells]
    means = np.bincount(cells, ratios) / steps
    errors = np.sqrt(np.maximum(np.bincount(cells, ratios**2) / steps - means**2, 0) / steps)
    worst = int((means - _SURE * errors).argmax())
    if means[worst] - _SURE * errors[worst] <= 1 + _ROUNDING:
        return None
    share = np.mean(cells == worst)
    shown = actions[worst].squeeze().round(6).tolist()
    taken = f"the action {shown}" if space.count else f"an action from {shown[0]:g} to {shown[1]:g}"
    return (
        f"the logged probabilities contradict the actions: {share:.0%} of the steps take {taken}, "
        f"where their {'probabilities' if space.count else 'densities'} allow {share / means[worst]:.0%}"
    )


def imbalance(target: Target) -> str | None:
    """Takes the target for q. Under its own actions each of its scores ∇ log q(a) has a mean of zero."""
    ratios = np.exp(np.minimum(target.log_ratios, _LARGEST_LOG_RATIO))
    if _is_off(ratios - 1, 1.0):
        return (
            f"the steps' ratios average {ratios.mean():.2g}, not 1: the logged probabilities contradict "
            "the actions, or the log could not hold all that this policy does"
        )
    choices = target.sample.choices
    size = target.policy.size
    with np.errstate(all="ignore"):
        scores = target.policy.linearise(target.parameters, choices.decisions)
        directions = np.eye(min(size, _SINGLY))
        tested = slice(None)
        if size > _SINGLY:  # Every second step points out a direction, and the others test it.
            pointing = np.bincount(choices.index[::2], ratios[::2], len(choices))
            directions = scores.pull(pointing)[None]
            tested = slice(1, None, 2)
        for direction in directions:
            slopes = np.nan_to_num(scores.push(direction))[choices.index][tested]
            if _is_off(ratios[tested] * slopes, math.sqrt(np.mean(ratios[tested] * slopes**2))):
                return (
                    "the logged probabilities (or densities) contradict the actions: weighted by them, the "
                    "actions are not spread as this policy's own would be"
                )
    return None


def _is_off(terms: Array, scale: float) -> bool:
    """Whether the terms' mean is farther from zero than chance and rounding explain."""
    return bool(abs(terms.mean()) > _SURE * terms.std() / math.sqrt(len(terms)) + _ROUNDING * scale)


def _stretches(actions: Array) -> tuple[Array, Array, Array]:
    """The ends of each stretch, each action's stretch, and each stretch's length.

    The lowest and the highest action may be bounds, which have a probability and no density. They share one
    more stretch, of infinite length, which no test can fail.
    """
    inner = (actions > actions.min()) & (actions < actions.max())
    levels = np.linspace(0, 1, _STRETCHES + 1)
    edges = np.unique(np.quantile(actions[inner], levels)) if inner.any() else np.zeros(0)
    ends = np.vstack([[-np.inf, np.inf], np.column_stack([edges[:-1], edges[1:]])])
    cells = inner * np.searchsorted(edges, actions).clip(1, None) * (len(ends) > 1)
    return ends, cells, ends[:, 1] - ends[:, 0]
