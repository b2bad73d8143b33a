"""Critics that are linear in features of the observation and the time, for spaces too large to count."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from isac_dist.core.arrays import Array, typical
from isac_dist.core.errors import InputError
from isac_dist.features import Context, Matrix, make_features, rows_of
from isac_dist.features.catalogue import MAX_FEATURES
from isac_dist.features.defaults import evaluation_features
from isac_dist.offpolicy import lstd
from isac_dist.offpolicy.critics.base import Values
from isac_dist.offpolicy.sample import Sample
from isac_dist.offpolicy.target import Target

_WORK = 2**28  # Multiplications that a fit for one target may cost; past that it uses fewer episodes.
_FEWEST_STEPS = 10_000
_KEPT = 2**26
_NUMBERS_AT_ONCE = 2**20


class Basis:
    """Features on a sample's steps and starts."""

    def __init__(self, sample: Sample, source: Any) -> None:
        self.sample = sample
        space = sample.observation_space
        seen = sample.episodes.observations
        context = Context(space, sample.time_limit, *typical(seen[:: len(seen) // 100_000 + 1]))
        self.features = make_features(source or evaluation_features(space, sample.time_limit), context)

    def at_start(self, observations: Array) -> Matrix:
        if not len(observations):
            return np.zeros((0, self.features.size))
        return self.features.function(observations, np.zeros(len(observations), np.int64))

    def at(self, steps: Array | slice) -> Matrix:
        episodes = self.sample.episodes
        return self.features.function(episodes.observations[steps], episodes.times[steps])

    def values(self, weights: Array) -> Array:
        """At every step."""
        return np.concatenate([piece @ weights for piece in self._kept or self._pieces()])

    def affordable(self, places: Array, size: int) -> tuple[Array, Array]:
        """The steps and offsets of as many of these episodes, evenly spread, as a fit can afford."""
        episodes = self.sample.episodes
        stride = episodes.lengths[places].sum() // max(_WORK // size**2, _FEWEST_STEPS) + 1
        return episodes.steps_of(places[::stride])

    @cached_property
    def _kept(self) -> list[Matrix]:
        return list(self._pieces()) if self.sample.episodes.steps * self.features.size <= _KEPT else []

    def _pieces(self) -> Iterator[Matrix]:
        rows = _NUMBERS_AT_ONCE // min(self.features.size, 256)
        return (self.at(slice(start, start + rows)) for start in range(0, self.sample.episodes.steps, rows))


class StateValues:
    """V by least-squares TD, with the traces of V-trace (Espeholt et al., 2018): min(1, ρ) at each step.

    On the target's own episodes that is a regression on their returns. It serves as Q too, so it needs no
    sum over actions, however many there are.
    """

    def __init__(self, basis: Basis, places: Array) -> None:
        self._basis = basis
        self._steps, self._offsets = basis.affordable(places, basis.features.size)
        self._matrix = rows_of(basis.at(self._steps))
        self._others = basis.at_start(basis.sample.starts.others.observations)

    def __call__(self, target: Target) -> Values:
        sample = target.sample
        episodes = target.sample.episodes
        ones = np.ones(len(self._steps))
        ratios = np.exp(np.minimum(target.log_ratios[self._steps], 0.5 * np.log(len(ones)) + 1))
        steps = lstd.Transitions(self._matrix, episodes.rewards[self._steps], self._offsets)
        traces = lstd.Traces(ones, ratios, sample.gamma * ones, sample.gamma * np.minimum(ratios, 1))
        weights = lstd.solve(lstd.system_of(steps, traces))
        values = self._basis.values(weights)

        def fill(residuals: Array, places: Array) -> None:
            following = np.roll(values, -1)
            following[episodes.offsets[1:] - 1] = 0
            errors = sample.discounts[episodes.times] * (episodes.rewards + sample.gamma * following - values)
            chosen = np.repeat(np.isin(np.arange(len(episodes)), places), episodes.lengths)
            np.copyto(residuals, errors, where=chosen)

        return Values(values[episodes.offsets[:-1]], self._others @ weights, fill)


class ActionValues:
    """Q by least-squares TD(0), with weights of its own for each action. It needs no logged probabilities."""

    def __init__(self, basis: Basis, places: Array) -> None:
        self._basis = basis
        count = basis.sample.action_space.count
        if count is None or count * basis.features.size > MAX_FEATURES:
            raise InputError(
                "without the actions' probabilities, direct needs discrete actions, and at most "
                f"{MAX_FEATURES:,} features × actions"
            )
        self._steps, self._offsets = basis.affordable(places, count * basis.features.size)
        self._matrix = rows_of(basis.at(self._steps))
        taken = basis.sample.action_space.index(basis.sample.episodes.actions[self._steps])
        self._taken = _for_each_action(self._matrix, taken[:, None] == np.arange(count))

    def __call__(self, target: Target) -> Values:
        sample = target.sample
        episodes = target.sample.episodes

        def expected(matrix: Matrix, observations: Array, masks: Array, first: Any) -> Matrix:
            chances = target.policy.probabilities(target.parameters, observations, masks, first)
            return _for_each_action(rows_of(matrix), chances)

        def start_values(observations: Array, masks: Array) -> Array:
            if not len(observations):
                return np.zeros(0)
            return np.asarray(
                expected(self._basis.at_start(observations), observations, masks, True) @ weights
            )

        met = episodes.decisions.part(self._steps)
        steps = lstd.Transitions(self._taken, episodes.rewards[self._steps], self._offsets)
        following = expected(self._matrix, met.observations, met.masks, met.first)
        weights = lstd.solve(lstd.expected_system(steps, following, sample.gamma))
        others = sample.starts.others.observations
        return Values(
            start_values(episodes.first_observations, episodes.masks[episodes.offsets[:-1]]),
            start_values(others, np.empty((len(others), 0), bool)),
            None,
        )


def _for_each_action(matrix: Matrix, chances: Array) -> Matrix:
    return sparse.hstack([sparse.diags_array(column * 1.0) @ matrix for column in chances.T], format="csr")
