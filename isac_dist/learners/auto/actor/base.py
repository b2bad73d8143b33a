"""What the two actors share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.spaces import Space
from isac_dist.learners.auto.settings import Settings


class Improvement(NamedTuple):
    """All that an update takes from its critic. Quantities are for one step, averaged over the anchors."""

    greedy: Array
    """The parameters that the critic likes best, before they are sharpened."""
    explorer: Array
    worth: Callable[[Array], float]
    """Of a policy's next action, if the greedy policy played on. Only differences mean anything."""
    ceiling: float
    """The worth of the best actions that were found, which a policy may fail to imitate."""
    stake: float
    """What a random action would lose."""
    noise: float
    exact_value: Callable[[Array], float] | None = None
    """Of a policy that plays on by itself, if the critic is exact."""
    has_untried: bool = False
    """Whether an allowed action in a state that was reached has never been taken there."""


def novelty_bonus(stake: float, novel: float, noise: float, settings: Settings) -> float:
    """What the explorer is paid for novelty. `novel` is what `stake` would be if novelty were the reward.

    Where steps are noisy, the best actions need many tries. Where they are not, only new ones tell anything.
    """
    weight = np.clip(stake / max(noise, 1e-300), *settings.curiosity)
    return float(weight * (stake or 1.0) / novel) if novel > 1e-9 else 0.0


def permitted(space: Space, masks: Array, actions: Array) -> Array:
    """Whether each of `actions` [n, k, width] obeys its state's mask."""
    if not masks.shape[1]:
        return np.ones(actions.shape[:2], bool)
    choices = (actions[:, :, space.categorical] - space.low[space.categorical]).astype(np.int64)
    return np.asarray(masks[np.arange(len(masks))[:, None, None], choices + space.first_choices].all(axis=2))
