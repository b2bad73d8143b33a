"""The distinct decisions among many steps, so that a policy is evaluated once on each."""

import numpy as np
from scipy.special import log_softmax

from isac_dist.core.arrays import Array, distinct
from isac_dist.core.episodes import Decisions
from isac_dist.core.spaces import Space
from isac_dist.policies.base import Policy
from isac_dist.policies.composed import ComposedPolicy

_MANY_ACTIONS = 128
_NUMBERS_AT_ONCE = 2**20


class DistinctDecisions:
    """`decisions[index]` are the steps' own. On spaces that are not finite, each step is its own.

    A situation is all that a policy sees: the observation, the mask, and whether the simulator chooses
    the action for it. `situations` numbers each decision's, in rising order, if the spaces are `finite`.
    """

    def __init__(self, steps: Decisions, seen: Space, done: Space, given_first: bool) -> None:
        self.finite = bool(seen.count and done.count and seen.count * done.count * len(steps.first) < 2**61)
        self.decisions = steps
        self.index = np.arange(len(steps.first))
        self.situations = self.index
        self._seen = seen
        self._given_first = given_first
        if not (self.finite and done.count):
            return
        keys = with_masks(self._keys(steps.observations, steps.first), steps.masks)
        examples, self.index = distinct(keys * done.count + done.index(steps.actions))
        self.decisions = steps.part(examples)
        self._known, self.situations = np.unique(keys[examples], return_inverse=True)

    def __len__(self) -> int:
        return len(self.situations)

    @property
    def situation_count(self) -> int:
        return int(self.situations[-1]) + 1

    def log_probs(self, policy: Policy, parameters: Array, rows: slice | Array = slice(None)) -> Array:
        decisions = self.decisions.part(rows)
        space = policy.action_space
        many = self.finite and space.scalar and space.levels[0] >= _MANY_ACTIONS
        if many and isinstance(policy, ComposedPolicy):
            return _wide_softmax(policy, parameters, decisions, self.situations[rows])
        return policy.log_probs(parameters, decisions)

    def remainder(self, probabilities: Array) -> Array:
        """For each situation, the probability of the actions that no step took there."""
        return np.asarray(np.maximum(1 - np.bincount(self.situations, probabilities), 0))

    def locate(self, starts: Array) -> Array:
        """The situations of unmasked first observations; `situation_count` for any that no step met."""
        keys = self._keys(starts, np.ones(len(starts), bool))
        return np.where(np.isin(keys, self._known), np.searchsorted(self._known, keys), len(self._known))

    def _keys(self, observations: Array, first: Array) -> Array:
        index = self._seen.index(observations)
        return 2 * index + first if self._given_first else index


def with_masks(keys: Array, masks: Array) -> Array:
    """Keys in the same order that also tell masks apart."""
    if not masks.shape[1]:
        return keys
    packed = np.packbits(masks, axis=1)
    ranks = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
    return np.asarray(keys * (ranks.max() + 1) + ranks)


def _wide_softmax(policy: ComposedPolicy, parameters: Array, taken: Decisions, situations: Array) -> Array:
    """One softmax for each situation. The policy itself would compute one for each action taken there."""
    examples, places = distinct(situations)
    actions = policy.action_space.index(taken.actions)
    results = np.empty(len(places))
    rows = max(_NUMBERS_AT_ONCE // policy.distribution.width, 1)
    for start in range(0, len(examples), rows):
        seen = taken.part(examples[start : start + rows])
        logits = policy.network.forward(parameters, seen.observations).values
        table = log_softmax(np.where(seen.masks, logits, -np.inf) if seen.masks.size else logits, axis=1)
        part = slice(*np.searchsorted(places, [start, start + rows]))
        results[part] = table[places[part] - start, actions[part]]
    return results
