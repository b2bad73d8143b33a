"""How far an estimate can be believed: its interval, and the reasons not to."""

import math

import numpy as np
from scipy.special import stdtrit

from isac_dist.core.arrays import Array
from isac_dist.offpolicy.estimators.importance import LARGEST_LOG_WEIGHT
from isac_dist.offpolicy.target import Target
from isac_dist.offpolicy.value import logged
from isac_dist.offpolicy.value.answer import too_few
from isac_dist.offpolicy.value.background import RARE

HEAVY_TAIL = 0.7
AMPLE_ESS = 300.0  # A tail that leaves this many is cut off somewhere, as a mixture's always is.
LEFT_OUT = 0.01  # The share of episodes whose rewards may be missing.
_NEVER = 1e4  # A target this many times likelier to take an action than any behaviour was.
_RARELY = 1e-4  # Such actions in an episode that may pass.


def margin(influence: Array, other_variance: float, ess: float, spread: float) -> float:
    """Half a 95% interval, from independent shares of the error.

    Student's t has as few degrees of freedom as the variance's own noise implies (Satterthwaite). Data
    cannot show what happens less than once in them, so room is left for one more that differs by `spread`.
    A sample that lacks its rare large weights understates its variance too, hence a factor that fades with
    the ESS; its 4 was set by simulation.
    """
    size = np.abs(influence).max()
    squares = (influence / (size or 1)) ** 2
    noise = len(squares) * squares.var()
    freedom = max(min(ess - 1, 2 * squares.sum() ** 2 / noise if noise else math.inf), 1)
    unequal = 1 + 4 * max(1 - ess / len(squares), 0) / math.sqrt(max(ess, 1))
    variance = (
        size**2 * squares.sum() * (1 + 1 / freedom) * unequal + other_variance + (spread / max(ess, 1)) ** 2
    )
    return float(stdtrit(freedom, 0.975)) * math.sqrt(variance)


def tail_index(log_weights: Array, ess: float) -> float:
    """Hill's estimate of the Pareto shape k of the largest weights. From ½ up, their variance is infinite."""
    ordered = np.sort(log_weights[log_weights > -np.inf])
    count = min(max(int(min(3 * math.sqrt(len(ordered)), ess / 2)), 5), len(ordered) - 1)
    return float((ordered[-count:] - ordered[-count - 1]).mean()) if count > 0 else 0.0


def overlap_doubt(target: Target, log_weights: Array, ess: float, tail: float) -> str | None:
    """The first reason why the episodes cannot speak for this target."""
    sample = target.sample
    independent = int(target.sample.clusters.max()) + 1
    untaken = _untaken_actions if sample.choices.finite else _lost_probability
    if reason := untaken(target, ess):
        return reason
    if (unfinished := 1 - (sample.episodes.terminated | sample.episodes.truncated).mean()) > LEFT_OUT:
        return f"{unfinished:.0%} of the episodes are unfinished, so their later rewards are missing"
    if reason := too_few(ess, independent):
        return reason
    if tail > HEAVY_TAIL and ess < AMPLE_ESS:
        return f"poor overlap: the weights have a heavy tail (k = {tail:.2f})"
    mean, error = _mean_weight(log_weights)
    if mean + 4 * error < 0.9:
        return f"poor overlap: the weights average {mean:.2g}, not 1, so much that it does is not in the data"
    if mean - 4 * error > 1.5:
        return f"the weights average {mean:.2g}, not 1, so the logged probabilities look wrong"
    return logged.imbalance(target) if sample.has_logs else None


def sameness_doubt(returns: Array) -> str | None:
    """Equal returns say nothing of how far a rare one strays. `returns` are all that bear on the policy."""
    if not returns.any():
        return "no episode earned any reward, so nothing shows how much one can"
    if len(returns) < RARE and np.ptp(returns) <= 1e-12 * np.abs(returns).max():
        return (
            f"all {len(returns)} episodes earned the same, and it takes {RARE} to rule out a rare exception"
        )
    return None


def _untaken_actions(target: Target, ess: float) -> str | None:
    """On finite spaces, from how often the target would take an action where no stored step did."""
    if target.remainder.max() < 1e-9:
        return None
    choices = target.sample.choices
    episodes = target.sample.episodes
    weights = target.step_weights.normalised(episodes.times)
    arrivals = np.where(episodes.decisions.first, 1 / len(episodes), np.roll(weights, 1))
    rates = target.remainder * np.bincount(choices.situations, np.bincount(choices.index, arrivals))
    never = rates * (target.remainder > _NEVER * target.sample.mixture.untaken)
    # Good and Turing: chance leaves about as much unseen as it lets be seen exactly once.
    once = np.bincount(choices.index, weights)[np.bincount(choices.index) == 1].sum()
    for lost, allowed, verb in (
        (never, _RARELY, "never could"),
        (rates, 2 * once + 5 / max(ess, 1), "never did"),
    ):
        if lost.sum() > allowed:
            row = choices.decisions.observations[np.searchsorted(choices.situations, lost.argmax())]
            where = row.squeeze().tolist()
            return f"the policy takes actions that the data {verb}, as at the observation {where}"
    return None


def _lost_probability(target: Target, ess: float) -> str | None:
    """A step's ratio averages one, less the probability of the actions that the data cannot hold."""
    episodes = target.sample.episodes
    mean, error = _mean_weight(target.log_ratios)
    if (1 - mean - 5 * error) * episodes.steps > 5 + 0.01 * len(episodes):
        reason = "the policy takes actions that the data never did or could"
        other = ", or the logged probabilities (or densities) contradict the actions"
        return reason + other * target.sample.has_logs
    return None


def _mean_weight(log_weights: Array) -> tuple[float, float]:
    weights = np.exp(np.minimum(log_weights, LARGEST_LOG_WEIGHT))
    return float(weights.mean()), float(weights.std()) / math.sqrt(len(weights))
