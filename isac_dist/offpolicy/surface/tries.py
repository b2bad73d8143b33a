"""Episodes, averaged over each stretch that was played at one setting."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, row_keys, run_sums
from isac_dist.core.episodes import Episodes
from isac_dist.core.objective import Objective


def outcomes_of(episodes: Episodes, objective: Objective | None, gamma: float) -> Array:
    """A row an episode: its return, then the totals of the metrics of an objective that is not linear."""
    totals = [objective.totals(episodes, gamma)] if objective and not objective.is_linear else []
    return np.column_stack([episodes.returns(gamma), *totals])


class Tries(NamedTuple):
    """A row for each policy version, oldest first."""

    parameters: Array
    outcomes: Array
    """The mean of `outcomes_of` its episodes."""
    counts: Array
    lucks: Array
    """Equal for rows that played on the same random numbers."""

    @classmethod
    def of(cls, versions: Array, streams: Array, outcomes: Array, parameters: Mapping[int, Array]) -> Tries:
        """The first three have a row an episode."""
        firsts = np.flatnonzero(np.diff(versions, prepend=-1))
        offsets = np.append(firsts, len(versions))
        counts = np.diff(offsets)
        return cls(
            np.array([parameters[version] for version in versions[firsts].tolist()]),
            run_sums(outcomes, offsets) / counts[:, None],
            counts,
            luck_of(streams[firsts], counts),
        )

    def part(self, rows: slice | Array) -> Tries:
        return Tries(*(column[rows] for column in self))


def luck_of(first_streams: Array, counts: Array) -> Array:
    return row_keys(first_streams, counts)
