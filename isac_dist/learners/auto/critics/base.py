"""What the actor asks of a critic."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.features import Matrix

_STRETCH = 16  # Steps between two looks at whether a sum has settled.


class Anchors(NamedTuple):
    """The n states in which the policy is improved."""

    observations: Array
    masks: Array
    shares: Array
    """Of the stored steps, which lie in each state or nearest to it."""


class Backup(NamedTuple):
    """A policy's step, as a linear map on the weights of a value function."""

    moves: Matrix
    to_weights: Callable[[Array], Array]
    to_anchors: Callable[[Array], Array]


class Foresight(NamedTuple):
    """How a critic counts the future."""

    discount: float
    horizon: int

    @property
    def steps(self) -> float:
        """How many count, in effect."""
        return min(self.horizon + 1, 1 / max(1 - self.discount, 1e-9))

    def total(self, backup: Backup, paid: Array) -> Array:
        """Σₜ (discount · moves)ᵗ paid, up to the horizon, as weights. `paid` is for each anchor.

        No step can pay more than the largest payment. A term that does shows that an approximation has
        begun to diverge, so the sum ends before it. Solving for the limit instead could flip its sign.
        """
        moves = self.discount * backup.moves
        largest = np.abs(paid).max()
        term = total = backup.to_weights(paid)
        for done in range(0, self.horizon, _STRETCH):
            stretch = np.zeros_like(total)
            for _ in range(min(_STRETCH, self.horizon - done)):
                term = moves @ term
                stretch += term
            size = np.abs(backup.to_anchors(term)).max()
            if size > 1.5 * largest:
                break
            total = total + stretch
            if size <= 1e-4 * largest:
                break
        return total


class Outlook(NamedTuple):
    """What would follow from each of k actions in each anchor. Arrays are [n, k], but for weights."""

    rewards: Array
    novelty: Array
    """Near 1 for what was hardly tried, and falling to 0. Above 1 where nothing at all is known."""
    moves: Callable[[Array], Backup]
    """From any policy's probabilities to how values pass from one step to the next under it."""
    later: Callable[[Array], Array]
    """From a value function's weights to the value of where each action leads."""
    foresight: Foresight
    visits: Callable[[Array], Array] | None = None
    """Under counts: from a policy's probabilities to an episode's visits to each anchor, by tried actions."""
    others: Array | None = None
    """Under the smooth critic: [n, k, quantities], for any that the steps hold beside their rewards."""

    def evaluate(self, chances: Array, paid: Array) -> Array:
        """The weights of that policy's value function, for any quantity that is paid for each action."""
        return self.foresight.total(self.moves(chances), (chances * paid).sum(axis=1))

    def action_values(self, weights: Array, paid: Array) -> Array:
        return np.asarray(paid + self.foresight.discount * self.later(weights))

    def values(self, chances: Array, paid: Array) -> Array:
        """Q(s, a) of that policy, for that quantity."""
        return self.action_values(self.evaluate(chances, paid), paid)


class Critic(Protocol):
    anchors: Anchors
    centre: Array
    spread: Array
    """For each column of an observation. One that hardly matters has a wide spread."""
    is_exact: bool
    """Whether each decision has always had one outcome, so that its values are real returns."""
    is_brittle: bool
    """Whether it would steer along a brink, for want of any noise to hide its own small errors."""

    def outlook(self, actions: Array) -> Outlook:
        """For `actions` [n, k, width]."""

    def noise(self, weights: Array) -> float:
        """The deviation of one step's evidence about an action's value, under this value function."""
