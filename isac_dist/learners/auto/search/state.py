"""All that a search of settings carries from one update to the next."""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array

VERSION = 1

_NONE = np.zeros(0)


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
    planned: int = 0
    """The episodes of all batches so far, the team's included."""
    ahead: Array = _NONE
    ends: Array = _NONE
    """The tries that the last update had not seen, and for each the number of the episode after its batch."""

    @classmethod
    def starting(cls, parameters: Array, team: Array) -> SearchState:
        return cls(parameters, team, _NONE, parameters, len(team))

    @property
    def repeats(self) -> int:
        """The most episodes that one try has."""
        return -(-self.batch // len(self.team))

    def unseen(self, played: int) -> Array:
        """The tries that are still under way, which takes a lag."""
        return np.asarray(self.ahead.reshape(-1, len(self.parameters))[self.ends > played])

    def with_batch(self, team: Array, batch: int, played: int) -> SearchState:
        planned = max(self.planned, played) + batch
        return self._replace(
            team=team,
            batch=batch,
            planned=planned,
            ahead=np.vstack([self.unseen(played), team]),
            ends=np.append(self.ends[self.ends > played], np.full(len(team), planned)),
        )
