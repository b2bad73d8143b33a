"""Recent steps as a weighted sample for any nearby policy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, distinct
from isac_dist.core.episodes import Decisions, Episodes
from isac_dist.offpolicy.decisions import with_masks
from isac_dist.offpolicy.estimators.td import accumulate_back
from isac_dist.policies.base import Policy

_LARGEST_RATIO = 3.0
_MEMORY = 0.85
_GROUPS = 16
_FEW = 2000
_RELEVANCE = 100.0
_VISITS_FOR_EACH_ACTION = 3


class Weights(NamedTuple):
    """For each step: the policy's log-probability, its ratio ρ to the behaviour's, and the step's weight.

    `ratios` may be against observed frequencies, which is right for one step alone: the steps that follow
    were played by the same policy, so sums over them need the `own_ratios`. `relevance` is 1 unless the
    policy would hardly ever have come the way that led to the step.
    """

    log_probs: Array
    ratios: Array
    own_ratios: Array
    steps: Array
    relevance: Array


class WeightedSteps:
    def __init__(self, policy: Policy, episodes: Episodes, gamma: float) -> None:
        self.policy, self.episodes, self.gamma = policy, episodes, gamma
        self.first = episodes.decisions.first
        self.last = np.roll(self.first, -1)
        groups = np.repeat(np.arange(len(episodes)) % _GROUPS, episodes.lengths)
        self._groups = [np.flatnonzero(groups == group) for group in range(min(len(episodes), _GROUPS))]
        self.discounts = gamma**episodes.times
        self._rows: Array | None = None
        self._compared = np.ones(episodes.steps, bool)
        self.decisions = episodes.decisions
        if policy.pairs is not None or policy.is_table:
            self._count_pairs()

    def log_probs(self, parameters: Array) -> Array:
        log_probs = self.policy.log_probs(parameters, self.decisions)
        return log_probs if self._rows is None else np.asarray(log_probs[self._rows])

    def gather(self, weights: Array) -> Array:
        """From a weight for each step to one for each of `decisions`."""
        return weights if self._rows is None else np.bincount(self._rows, weights, len(self.decisions.first))

    def by_pair(self, weights: Array) -> Array:
        """From a weight for each of `decisions` to one for each logit of a table. Given actions have none."""
        size = self.policy.size
        return np.bincount(self.policy.pair_index(self.decisions), weights, size)[:size]

    def tries(self) -> Array:
        """How often a table's actions were taken: [observations, actions]."""
        counts = self.by_pair(self.gather(np.ones(self.episodes.steps)))
        return counts.reshape(self.policy.observation_space.count or 0, -1)

    def weigh(self, log_probs: Array) -> Weights:
        """A step counts by its own ratio, and by the fading product of those before it.

        The whole product would make the states an exact sample of the policy's, but of a handful of
        episodes only. What this leaves out is checked against whole-episode weights (advantages.py).
        Discrete states count as often as they were met: other weights would undo what frequencies gain.
        """
        ratios = own = np.exp(np.minimum(log_probs - self.episodes.log_probs, np.log(_LARGEST_RATIO)))
        if self._rows is None:
            states = self._arrivals(log_probs)
        else:
            ratios, states = (
                np.where(self._often, np.exp(log_probs) / self._frequencies, own),
                np.ones(len(own)),
            )
        steps = states * ratios * self.discounts
        return Weights(
            log_probs, ratios, own, steps / max(steps.sum(), 1e-300), np.minimum(_RELEVANCE * states, 1)
        )

    def expected(self, errors: Array, weights: Weights) -> Array:
        """For each step, an estimate of the error that the policy's own action would have had there.

        In discrete states it is doubly robust, so that capping the ratios leaves no bias.
        """
        if self._rows is None:
            return np.asarray(weights.own_ratios * errors)
        of_pair, of_state = _means(self._rows, errors), _means(self._states, weights.ratios * errors)
        return np.asarray(weights.own_ratios * (errors - of_pair) + of_state)

    def centred(self, values: Array, weights: Array) -> Array:
        """Less their weighted mean. A discrete state in which one action alone was tried says nothing."""
        return np.asarray((values - weights @ values) * self._compared)

    def linearise_groups(self, parameters: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The steps' log-probabilities, and a map from terms to Σ termₜ ∇log π(aₜ|sₜ): [groups, parameters].

        A group is of whole episodes, so groups are independent.
        """
        if (rows := self._rows) is not None:
            scores, size = self.policy.linearise(parameters, self.decisions), len(self.decisions.first)
            return scores.log_probs[rows], lambda terms: np.array(
                [scores.pull(np.bincount(rows[steps], terms[steps], size)) for steps in self._groups]
            )
        parts = [
            (self.policy.linearise(parameters, self.decisions.part(steps)), steps) for steps in self._groups
        ]
        log_probs = np.empty(self.episodes.steps)
        for part, steps in parts:
            log_probs[steps] = part.log_probs
        return log_probs, lambda terms: np.array([part.pull(terms[steps]) for part, steps in parts])

    def thinned(self, weights: Array) -> tuple[Decisions, Array, Array]:
        """A few decisions that stand for the weighted steps, with their summed weights and squares."""
        if self._rows is not None or len(weights) <= _FEW:
            return self.decisions, self.gather(weights), self.gather(weights**2)
        picked = np.searchsorted(np.cumsum(weights), (np.arange(_FEW) + 0.5) / _FEW * weights.sum())
        return self.decisions.part(picked), np.full(_FEW, 1 / _FEW), weights[picked] / _FEW

    def _arrivals(self, log_probs: Array) -> Array:
        before = np.where(self.first, 0, np.roll(np.clip(log_probs - self.episodes.log_probs, -3, 3), 1))
        past = accumulate_back(before[::-1].copy(), (_MEMORY * ~self.first)[::-1].copy())[::-1]
        return np.asarray(np.exp(np.minimum(past, np.log(_LARGEST_RATIO))))

    def _count_pairs(self) -> None:
        """Discrete decisions are evaluated once each. In a state met often, ratios are taken against the
        actions' observed frequencies, which removes the noise of having drawn them, and needs no cap."""
        decisions, policy = self.decisions, self.policy
        examples, rows = distinct(with_masks(policy.pair_index(decisions), decisions.masks))
        counts = np.bincount(rows)
        self._rows, self.decisions = rows, Decisions(*decisions.part(examples))
        chosen = np.ones(len(rows), bool) if policy.first_action is None else ~self.first
        self._states = states = policy.observation_space.index(decisions.observations)
        visits = np.bincount(states, chosen)[states]
        self._often = chosen & (visits >= _VISITS_FOR_EACH_ACTION * policy.action_space.levels.prod())
        self._frequencies = np.bincount(rows, chosen)[rows].clip(1) / visits.clip(1)
        self._compared = counts[rows] < np.bincount(states)[states]


def _means(groups: Array, values: Array) -> Array:
    """For each value, the mean of its group."""
    return np.asarray(np.bincount(groups, values)[groups] / np.bincount(groups)[groups])
