"""A policy with its parameters, as users apply it."""

from typing import Any

import numpy as np

from isac_dist.arrays import Array
from isac_dist.errors import InputError
from isac_dist.policies.base import Policy


class TrainedPolicy:
    """Takes observations, and gives actions, in the simulator's own form."""

    def __init__(self, family: Policy, parameters: Array) -> None:
        self.family, self.parameters = family, parameters

    def probabilities(self, observations: Any, action_masks: Any = None) -> Array:
        """Of each discrete action, for several observations: [observations, actions]."""
        rows = self._rows(observations)
        return self.family.probabilities(self.parameters, rows, self._masks(action_masks, len(rows)))

    def act(
        self,
        observation: Any,
        greedy: bool = False,
        *,
        action_mask: Any = None,
        rng: np.random.Generator | None = None,
    ) -> Any:
        """The likeliest action if `greedy`, otherwise one drawn with `rng`."""
        rows, space = self._rows([observation]), self.family.action_space
        masks = self._masks(None if action_mask is None else [action_mask], 1)
        if greedy:
            return space.restore(self.family.greedy(self.parameters, rows, masks)[0])
        sampler = self.family.direct_sampler(self.parameters)
        actions = np.zeros((1, space.width), space.dtype)
        stream = np.random.default_rng(rng).integers(2**64, size=1, dtype=np.uint64)
        sampler.callable()(sampler.arguments, rows, actions, 0, masks[0], stream)
        return space.restore(actions[0])

    def _rows(self, observations: Any) -> Array:
        space = self.family.observation_space
        try:
            flat = [space.flatten(value) for value in observations] if space.nested else observations
            rows = np.array(flat, float).reshape(len(observations), space.width)
        except (TypeError, ValueError, LookupError):
            raise InputError(f"expected a list of observations, each of {space.width} numbers") from None
        bad = space.outside(rows) | (space.categorical & (rows != np.round(rows))).any(axis=1)
        if bad.any():
            raise InputError(f"the observation {rows[bad.argmax()]} is outside the policy's space")
        return rows.astype(space.dtype)

    def _masks(self, masks: Any, count: int) -> Array:
        if masks is None:
            return np.empty((count, 0), bool)
        return np.array([self.family.action_space.mask(mask) for mask in masks])
