"""Episodes, grouped into the stretches that were played at one setting."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, offsets_of, row_keys, run_sums
from isac_dist.core.inheritance import Inheritance


class Tries(NamedTuple):
    """A row for each, oldest first. They point into a table with a row for each episode."""

    parameters: Array
    firsts: Array
    counts: Array
    lucks: Array
    """Equal for rows that played on the same random numbers."""
    is_foreign: Array
    """Whether it was played on another simulator."""

    @classmethod
    def of(cls, versions: Array, streams: Array, parameters: Array) -> Tries:
        """From a row for each episode."""
        firsts = np.flatnonzero(np.append(True, versions[1:] != versions[:-1])[: len(versions)])
        counts = np.diff(firsts, append=len(versions))
        lucks = luck_of(streams[firsts], counts)
        return cls(parameters[firsts], firsts, counts, lucks, np.zeros(len(firsts), bool))

    @classmethod
    def inherited(cls, inheritance: Inheritance) -> Tries:
        episodes = inheritance.episodes
        tries = cls.of(episodes.policies, episodes.streams, inheritance.settings)
        tries = tries._replace(is_foreign=~inheritance.is_same[tries.firsts])
        return tries.part(inheritance.is_placed[tries.firsts])

    @classmethod
    def join(cls, parts: Sequence[Tries], episodes: Sequence[int]) -> Tries:
        """For tables of so many episodes, one below another."""
        offsets = offsets_of(np.array(episodes))
        moved = [part._replace(firsts=part.firsts + offsets[place]) for place, part in enumerate(parts)]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def part(self, rows: slice | Array) -> Tries:
        return Tries(*(column[rows] for column in self))

    @property
    def places(self) -> Array:
        """Of all their episodes, in the table."""
        offsets = offsets_of(self.counts)
        return np.asarray(np.arange(offsets[-1]) + np.repeat(self.firsts - offsets[:-1], self.counts))

    @property
    def independent(self) -> int:
        """How many different random numbers their episodes had."""
        return int(self.counts[np.unique(self.lucks, return_index=True)[1]].sum())

    def means(self, values: Array) -> Array:
        """Over each one's episodes, of values in the order of `places`."""
        with np.errstate(all="ignore"):
            return np.asarray(run_sums(values, offsets_of(self.counts)).T / self.counts).T


def luck_of(first_streams: Array, counts: Array) -> Array:
    return row_keys(first_streams, counts)
