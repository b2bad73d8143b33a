"""Episodes that may not enter a value, such as those that its policy was fitted to.

They still know much. They train the critic, and they show how far a rare episode can stray.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from isac_dist.core.arrays import Array, run_sums
from isac_dist.offpolicy.sample import Sample, Source
from isac_dist.offpolicy.target import Target

RARE = 300
"""So many episodes show, 19 times in 20, an event that befalls one in a hundred."""
_MOST_NEIGHBOURS = 5 * RARE  # Enough to tell how often that event comes, to within a quarter.
_PEERS = 31  # An episode is compared with so many of like policies.
_STRAY = 3.0  # Times the upper quartile of its peers' deviations: 3.5 deviations of a normal variable.
_FARTHEST = 1e100  # Stands for the log-ratio of an action that the target never takes.


class Background:
    """`whole` holds the background's `episodes` and `steps`, and after them those of the sample."""

    def __init__(self, sample: Sample, sources: Sequence[Source]) -> None:
        self.whole = sample.after(sources) if sources else sample
        self.episodes = len(self.whole) - len(sample)
        self.steps = self.whole.episodes.steps - sample.episodes.steps
        self._sources = sources

    def neighbours(self, target: Target) -> Array:
        """The places of the episodes whose policies acted most like the target, the likest first.

        The target is on `whole`. The mean log-ratio of a policy's steps is minus their divergence.
        """
        if not self.episodes:
            return np.zeros(0, np.int64)
        count = len(self._sources)
        versions = [source.episodes.policies * count + place for place, source in enumerate(self._sources)]
        players = np.unique(np.concatenate(versions), return_inverse=True)[1]
        offsets = self.whole.episodes.offsets[: self.episodes + 1]
        log_ratios = run_sums(np.fmax(target.log_ratios[: self.steps], -_FARTHEST), offsets)
        closeness = np.bincount(players, log_ratios) / np.bincount(players, np.diff(offsets))
        return np.lexsort((-np.arange(self.episodes), -closeness[players]))[:_MOST_NEIGHBOURS]


def rare_variance(totals: Array) -> float:
    """The part of the totals' variance that comes from exceptions. Like policies stand side by side.

    Each is compared with its peers alone, since a poorer policy's episodes may all spread more widely.
    """
    if len(totals) < _PEERS:
        peers = totals[None]
    else:
        first = (np.arange(len(totals)) - _PEERS // 2).clip(0, len(totals) - _PEERS)
        peers = sliding_window_view(totals, _PEERS)[first]
    centres = np.median(peers, axis=1)
    usual = np.quantile(np.abs(peers - centres[:, None]), 0.75, axis=1)
    deviations = np.abs(totals - centres)
    return float(np.mean(deviations**2 * (deviations > _STRAY * usual)))
