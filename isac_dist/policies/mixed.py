"""The distribution of an action that holds both choices and quantities."""

from collections.abc import Callable
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Decisions
from isac_dist.core.spaces import Space
from isac_dist.policies.distributions import Softmax, draw_softmax
from isac_dist.policies.gaussian import Gaussian, draw_gaussian


class Mixed:
    """Independent given the observation. The outputs are the choices' logits, then the Gaussian's."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._choices = Softmax(space)
        self._quantities = Gaussian(space)
        self.width = self._choices.width + self._quantities.width
        self.shared = self._quantities.shared
        self.draw: Callable[..., None] = _draw
        self.constants = self._choices.constants, self._quantities.constants, self._choices.width

    def log_probs(self, outputs: Array, decisions: Decisions) -> tuple[Array, Array]:
        logits, rest = self._split(outputs)
        of_choices, choice_slopes = self._choices.log_probs(logits, decisions)
        of_quantities, quantity_slopes = self._quantities.log_probs(rest, decisions)
        return of_choices + of_quantities, np.hstack([choice_slopes, quantity_slopes])

    def mode(self, outputs: Array, masks: Array) -> Array:
        logits, rest = self._split(outputs)
        actions = np.empty((len(outputs), self._space.width))
        actions[:, self._space.categorical] = self._choices.mode(logits, masks)
        actions[:, ~self._space.categorical] = self._quantities.mode(rest, masks)
        return actions

    def _split(self, outputs: Array) -> tuple[Array, Array]:
        return np.ascontiguousarray(outputs[:, : self._choices.width]), outputs[:, self._choices.width :]


def _draw(constants: Any, outputs: Array, actions: Array, i: int, mask: Array, stream: Array) -> None:
    choices, quantities, logits = constants
    draw_softmax(choices, outputs, actions, i, mask, stream)
    draw_gaussian(quantities, outputs[logits:], actions, i, mask, stream)
