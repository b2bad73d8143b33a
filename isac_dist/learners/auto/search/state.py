"""All that a search of settings carries from one update to the next."""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array

VERSION = 1


class SearchState(NamedTuple):
    parameters: Array
    """The settings that are handed over."""
    team: Array
    """[tries, parameters], for the next batch."""
    shape: Array
    """The surrogate's, from which the next is fitted."""
    mark: Array
    """The settings at the last review."""
    batch: int
    scenario: int = 0
    """The first of the random streams that the team shares."""
    plays: int = 0
    """The tries on those streams, the team's included."""
    updates: int = 0
    mark_episodes: int = 0
    calm: int = 0
    stalled: int = 0
    least_regret: float = np.inf
    """These three count as they do for a learned policy."""

    @property
    def repeats(self) -> int:
        """The most episodes that one try has."""
        return -(-self.batch // len(self.team))
