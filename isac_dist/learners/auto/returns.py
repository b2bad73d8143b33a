"""What real returns say of a policy, under mixture weights. No critic enters its value."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from isac_dist.core.arrays import Array, run_sums, typical
from isac_dist.core.errors import IsacError
from isac_dist.core.measures import Measure
from isac_dist.learners.auto.actor.fitting import maximise, natural_scale
from isac_dist.learners.auto.critics.encoding import telling_columns
from isac_dist.learners.auto.critics.polynomial import SparseQuadratic
from isac_dist.learners.auto.settings import LARGEST, Settings
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.window import Weighted, Window
from isac_dist.policies.base import Alternatives

_LOG_NEGLIGIBLE = -10  # Episodes whose weights are this far below the largest are left out of a climb.


class Record(NamedTuple):
    """The window's returns as a sample of one policy's."""

    weighted: Weighted
    weights: Array
    """They sum to 1."""
    mean: float
    variance: float
    episodes: float
    """The effective sample size."""

    @property
    def is_witnessed(self) -> bool:
        """Whether it rests on more than one episode, and those could well be the policy's own."""
        return bool(self.episodes > 1.5 and logsumexp(self.weighted.log_weights) > 0)


class Lead(NamedTuple):
    """How much more one policy earns than another."""

    amount: float
    error: float
    """Its standard error. Episodes that count for both cancel, so for similar policies it is small."""
    blur: float
    """What that would be if they shared none: how well their values themselves are known.

    The deviation in it is at most the gain from the start's worst episode to the window's best.
    """


class RealReturns:
    """`start` is the run's first policy."""

    def __init__(self, window: Window, start: Array, gamma: float, settings: Settings) -> None:
        self.start = start
        self.returns = window.cached("returns", lambda part: part.returns(gamma).clip(-LARGEST, LARGEST))
        self._window = window
        self._gamma = gamma
        self._settings = settings
        self._records: dict[bytes, Record] = {}
        self._bend: Callable[[Array], float] | None = None

    def around(self, incumbent: Array, objective: Measure) -> RealReturns:
        """For an objective that is not linear: with the returns of its tangent at the incumbent."""
        returns = objective.samples(objective.tangent(self.record(incumbent).weights))
        if not np.isfinite(returns).all():  # It has yet to sell anything, say.
            returns = objective.samples(objective.tangent())
        if not np.isfinite(returns).all():
            raise IsacError("the objective is not a number in the episodes so far")

        def bend(weights: Array) -> float:
            """What the tangent misses of the objective."""
            tangent = objective.tangent(weights)
            assert tangent
            missed = tangent.value + weights @ (objective.plain - returns)
            return float(missed) if np.isfinite(missed) else -LARGEST

        real = RealReturns(self._window, self.start, self._gamma, self._settings)
        real.returns = returns
        real._bend = bend
        return real

    def estimate(self, parameters: Array) -> Answer | None:
        """For the history, if the stored rewards do not give it."""
        if not self._bend:
            return None
        record = self.record(parameters)
        value = record.mean + self._bend(record.weights)
        error = float(np.sqrt(record.variance / record.episodes))
        return Answer(
            value, error, 2 * error, record.episodes, 0.0, "the policy was fitted to these episodes"
        )

    @functools.cached_property
    def _levelled(self) -> Array:
        return self.returns - _luck_of_starts(
            self._window.episodes.first_observations, self.returns, self._settings
        )

    def record(self, parameters: Array) -> Record:
        key = parameters.tobytes()
        if key not in self._records:
            weighted = self._window.weigh(parameters)
            weights = softmax(np.maximum(weighted.log_weights, -1e300))
            self._records[key] = Record(
                weighted, weights, *_moments(self.returns, weights), 1 / (weights @ weights)
            )
        return self._records[key]

    def lead(self, first: Array, second: Array, luck: float) -> Lead:
        """`luck` is a guess at one return's variance. It counts as an episode while there are too few."""
        records = self.record(first), self.record(second)
        returns = self._steadiest(*records)
        means, variances = np.transpose([_moments(returns, record.weights) for record in records])
        if self._bend:
            means += [self._bend(record.weights) for record in records]
        counts = np.array([record.episodes for record in records])
        is_thin = counts.sum() < self._settings.footing
        variance = (variances @ counts + is_thin * luck) / (counts.sum() - 2 + is_thin)
        # A policy that blows the simulator up must not hide in the variance that it causes.
        of_start = self.record(self.start).weights
        gain = self.returns.max() - self.returns[of_start >= of_start.max() / 2].min()
        usual = min(variance, gain**2 or variance)
        return Lead(
            means[0] - means[1],
            np.sqrt(variance * np.sum((records[0].weights - records[1].weights) ** 2)),
            np.sqrt(usual * np.sum(1 / counts)),
        )

    def is_perfect(self, parameters: Array) -> bool:
        """Whether returns have a ceiling, which several episodes hit, and this policy has never missed it."""
        ceiling = self.returns.max()
        is_hit = np.count_nonzero(self.returns == ceiling) > 1
        return bool(is_hit and ceiling - self.record(parameters).mean < 1e-6 * np.ptp(self.returns))

    def climb(self, start: Array, rng: np.random.Generator) -> Array:
        """Up a lower bound on the weighted mean return, as in POIS (Metelli and others, 2018).

        A start that has hardly played stays as it is, so that playing again corrects its luck.
        """
        settings = self._settings
        policy = self._window.policy
        episodes = self._window.episodes
        record = self.record(start)
        if not (settings.climbs and record.variance > 0 and record.episodes >= settings.footing):
            return start
        log_weights, scores = record.weighted
        places = np.flatnonzero(log_weights >= log_weights.max() + _LOG_NEGLIGIBLE)
        steps, offsets = episodes.steps_of(places)
        decisions = episodes.decisions.part(steps)
        log_mixture = scores.log_probs[places] - log_weights[places]
        returns = self._steadiest(record)
        mean, variance = _moments(returns, record.weights)
        returns = (returns[places] - mean) / np.sqrt(max(variance, 1e-12 * record.variance))

        def likelihood(parameters: Array) -> Alternatives:
            each = policy.linearise(parameters, decisions)
            return Alternatives(
                run_sums(each.log_probs, offsets), lambda weights: each.pull(weights.repeat(np.diff(offsets)))
            )

        def bound(log_probs: Array) -> tuple[float, Array]:
            weights = softmax(log_probs - log_mixture)
            mean = weights @ returns
            error = np.sqrt(weights @ weights)
            slopes = weights * (returns - mean - settings.caution * (weights / error - error))
            return mean - settings.caution * error, slopes

        scale = natural_scale(policy, likelihood(start), record.weights[places], rng)
        return maximise(start, scale, likelihood, bound, settings.climbs)

    def _steadiest(self, *records: Record) -> Array:
        """The returns with or without their starts' luck, which wild episodes can distort."""

        def spread(returns: Array) -> float:
            return sum(_moments(returns, record.weights)[1] * record.episodes for record in records)

        return min(self.returns, self._levelled, key=spread)


def _moments(returns: Array, weights: Array) -> tuple[float, float]:
    mean = float(weights @ returns)
    return mean, float(weights @ (returns - mean) ** 2)


def _luck_of_starts(starts: Array, returns: Array, settings: Settings) -> Array:
    """What each episode's first observation explains of its return, with a mean of zero.

    No policy chooses its starts, so taking this away changes no policy's value. It matters most where long
    episodes are costly: those have the least weight under other policies, which would flatter them all.
    """
    if len(returns) < settings.levelling:
        return np.zeros(len(returns))
    starts = starts[:, telling_columns(starts, returns, settings.inputs)]
    centre, spread = typical(starts)
    inputs = (starts - centre) / spread
    fitted = SparseQuadratic(inputs, returns[:, None] - returns.mean(), np.ones(len(returns)))
    explained = fitted(inputs)[:, 0]
    return np.asarray(explained - explained.mean())
