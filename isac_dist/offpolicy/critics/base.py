"""What the estimators need of a critic."""

from collections.abc import Callable
from typing import NamedTuple

from isac_dist.core.arrays import Array
from isac_dist.offpolicy.target import Target


class Values(NamedTuple):
    """A critic's view of one target: V at each episode's own start, and at the sample's other starts."""

    own_starts: Array
    other_starts: Array
    fill: Callable[[Array, Array], None] | None
    """`fill(residuals, places)` writes γᵗ(r + γV′ − Q) for the steps of the episodes at those places."""


type Critic = Callable[[Target], Values]
"""Fitted to some of a sample's episodes."""
