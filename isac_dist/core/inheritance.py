"""The episodes that a run takes over from its sources. It keeps a copy, so the sources may change or go."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import PER_EPISODE, PER_STEP, Episodes

KEPT_AS = "inheritance"

_METRIC = "metric."


class Inheritance(NamedTuple):
    """The rewards are those of the heir's objective. The other fields have a row for each episode."""

    episodes: Episodes
    settings: Array
    """Of the numbers that the heir varies."""
    is_placed: Array
    """Whether it played the heir's rule at just those settings. If not, only its steps tell anything."""
    is_same: Array
    """Whether the simulator was the heir's. If not, it may guide the search, but enters no value."""
    is_held_out: Array
    """Whether it is kept from the learner, so that it can judge the result."""

    def chosen(self, mask: Array) -> Inheritance:
        places = np.flatnonzero(mask)
        return Inheritance(self.episodes.chosen(places), *(column[places] for column in self[1:]))

    def to_arrays(self) -> dict[str, Array]:
        episodes = self.episodes
        arrays = {name: getattr(episodes, name) for name in (*PER_EPISODE, *PER_STEP, "streams")}
        arrays |= {_METRIC + name: values for name, values in episodes.metrics.items()}
        return arrays | dict(zip(self._fields[1:], self[1:], strict=True))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Inheritance:
        episodes = Episodes(
            **{name: arrays[name] for name in PER_EPISODE + PER_STEP},
            metrics={name.removeprefix(_METRIC): arrays[name] for name in arrays if name.startswith(_METRIC)},
            scenarios=arrays["streams"],
        )
        return cls(episodes, *(arrays[name] for name in cls._fields[1:]))
