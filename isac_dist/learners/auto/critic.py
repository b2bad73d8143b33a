"""A ridge-regularised LSTD critic, which judges each episode by a fit to the others."""

from typing import Any, NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, typical
from isac_dist.features import Context, Matrix, make_features, rows_of
from isac_dist.features.base import side_by_side
from isac_dist.learners.auto.sample import WeightedSteps, Weights
from isac_dist.offpolicy import lstd
from isac_dist.offpolicy.estimators.td import accumulate_back

_FOLDS = 6
_RIDGES = (0.03, 1.0, 30.0, 1000.0)
_LAMBDA = 0.95  # Of the fit itself, unless the critic is trusted.
# Time limits met n times count as this many times √n stops. A shorter horizon keeps a critic's errors from
# adding up; the bias that it brings fades as the data grows.
_STOPS_IF_TRUSTED, _STOPS_OTHERWISE = 2.0, 20.0
# The first family of features is the smoothest. Shrinking it biases every advantage, so its penalty is
# _SMOOTH_PENALTY of the others' at first, and fades after _SMOOTH_STEPS.
_SMOOTH_PENALTY, _SMOOTH_STEPS = 0.4, 5000


class StepValues(NamedTuple):
    """For each step: V(sₜ), and V(sₜ₊₁), which is zero after termination but not at a time limit."""

    now: Array
    next: Array


class RidgeCritic:
    """It stands for a continuing task, in which a time limit is a small chance of stopping at each step.

    A critic fitted to the very episode that it judges has seen that episode's luck, and with little data
    the advantages then point the wrong way.
    """

    def __init__(
        self, sample: WeightedSteps, relevance: Array, source: Any, time_limit: int | None, trusted: bool
    ) -> None:
        self._sample, self.trusted, episodes = sample, trusted, sample.episodes
        cut_short = episodes.truncated & ~episodes.terminated
        self.gamma = sample.gamma * float(
            np.exp(
                -(_STOPS_IF_TRUSTED if trusted else _STOPS_OTHERWISE)
                * np.sqrt(cut_short.sum())
                / episodes.steps
            )
        )
        # A row for each step, and after each episode's steps one for its last observation.
        self._ends, self._offsets = episodes.offsets[1:], episodes.offsets + np.arange(len(episodes) + 1)
        self._steps = np.arange(episodes.steps) + np.repeat(np.arange(len(episodes)), episodes.lengths)
        self._goes_on = ~(sample.last & np.repeat(episodes.terminated, episodes.lengths))
        seen = np.insert(episodes.observations, self._ends, episodes.last_observations, axis=0)
        context = Context(
            sample.policy.observation_space,
            time_limit,
            *typical(episodes.observations[relevance >= relevance.max() / 2]),
        )
        features = make_features(source, context)
        times = np.minimum(np.insert(episodes.times, self._ends, episodes.lengths), (time_limit or 2**62) - 1)
        self._features, self._penalties = _prepared(
            features.function(seen, times),
            features.parts,
            np.insert(relevance >= relevance.max() / 2, self._ends, False),
        )
        self._rows = rows_of(self._features)
        self._folds = min(len(episodes), _FOLDS)
        self._fold = np.repeat(np.arange(len(episodes)) % self._folds, episodes.lengths + 1)
        self.ridge: float | None = None

    def fit(self, weights: Weights) -> StepValues:
        """The first fit also chooses the ridge that best predicts the returns of unseen episodes."""
        lambda_, ratios = (0.0, weights.ratios) if self.trusted else (_LAMBDA, weights.own_ratios)
        carries = self.gamma * lambda_ * np.minimum(ratios, 1)
        rewards, ratios, discounts, carried, relevance = (
            np.insert(column, self._ends, 0.0)
            for column in (
                self._sample.episodes.rewards,
                ratios,
                self.gamma * self._goes_on,
                carries,
                weights.relevance,
            )
        )
        steps = lstd.Transitions(self._rows, rewards, self._offsets)
        systems = lstd.systems_of(steps, lstd.Traces(relevance, ratios, discounts, carried), self._folds)
        others = systems.sum(axis=0) - systems
        if self.ridge is not None:
            return self._solve(others, self.ridge)
        fits = [self._solve(others, ridge) for ridge in _RIDGES]
        losses = [weights.steps @ self.advantages(values, weights, 0.9) ** 2 for values in fits]
        best = int(np.argmin(np.nan_to_num(losses, nan=np.inf)))
        self.ridge = _RIDGES[best]
        return fits[best]

    def advantages(self, values: StepValues, weights: Weights, lambda_: float) -> Array:
        """δₜ + Σₖ (γλ)ᵏ ρₜ₊ₖ δₜ₊ₖ. Under a right critic each later term has mean zero, whoever played it."""
        errors = self._sample.episodes.rewards + self.gamma * values.next - values.now
        carries = self.gamma * lambda_ * ~self._sample.last
        return np.asarray(
            errors + carries * np.roll(accumulate_back(self._sample.expected(errors, weights), carries), -1)
        )

    def _solve(self, systems: Array, ridge: float) -> StepValues:
        solutions = lstd.solve_ridge(systems, ridge * self._penalties)
        values = (self._features @ solutions.T)[np.arange(len(self._fold)), self._fold]
        return StepValues(values[self._steps], values[self._steps + 1] * self._goes_on)


def _prepared(matrix: Matrix, parts: tuple[int, ...], counted: Array) -> tuple[Matrix, Array]:
    """A constant, then the features that occur; and penalties that make each family's scale irrelevant."""
    squares, occurrences = (1.0 * counted @ entries for entries in (matrix * matrix, matrix != 0))
    penalties = squares / np.maximum(occurrences, 1)
    smooth, *others = np.split(np.arange(matrix.shape[1]), np.cumsum(parts, dtype=int)[:-1])
    penalties[smooth] *= _SMOOTH_PENALTY * min(_SMOOTH_STEPS / counted.sum(), 1)
    for family in others:
        penalties[family] *= occurrences[family].sum() / counted.sum()
    used = np.flatnonzero(squares > 0)
    matrix = matrix if len(used) == matrix.shape[1] else matrix[:, used]
    return side_by_side([np.ones((matrix.shape[0], 1)), matrix]), np.append(1e-4, penalties[used])
