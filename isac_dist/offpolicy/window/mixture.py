"""log q(x) for each episode of a window, at a cost that follows what has changed in it.

An episode keeps Σⱼ nⱼ pⱼ(x) / p(x), p being the policy that played it, in fixed point. A policy's share
can then be added and later taken away without a trace, so the result never depends on the window's past.
"""

from collections.abc import Mapping

import numpy as np

from isac_dist.core.arrays import Array, Sliding
from isac_dist.offpolicy.weights import add_ratios, log_mixture, log_ratio_sums
from isac_dist.offpolicy.window.likelihood import CountLikelihood, StepLikelihood

_NUMBERS_AT_ONCE = 2**20
_FEWEST_VERSIONS = 128  # At once: enough to vectorise over, and their tables stay in the cache.


class EpisodeMixture:
    def __init__(self, likelihood: StepLikelihood | CountLikelihood) -> None:
        self._likelihood = likelihood
        self._own = Sliding(np.empty(0))
        self._sums = Sliding(np.empty((0, 4), np.int64))
        self._versions = self._counts = np.empty(0, np.int64)
        self._parameters: dict[int, Array] = {}
        self._log_probs: Array | None = None

    def drop(self, count: int) -> None:
        """To be called at every change of the window."""
        self._own.drop(count)
        self._sums.drop(count)
        self._log_probs = None

    def log_probs(self, versions: Array, counts: Array, parameters: Mapping[int, Array]) -> Array:
        """`versions` are in order, and `counts` says how many of the window's episodes each played."""
        if self._log_probs is None:
            self._catch_up(versions, counts, parameters)
            log_probs = self._own.rows + log_ratio_sums(self._sums.rows, len(self._own))
            self._log_probs = self._mended(log_probs)
        return self._log_probs

    def _catch_up(self, versions: Array, counts: Array, parameters: Mapping[int, Array]) -> None:
        old = slice(0, len(self._own))
        new = slice(len(self._own), int(counts.sum()))
        self._likelihood.admit(self._parameters | dict(parameters))
        either, places = np.unique(np.concatenate([versions, self._versions]), return_inverse=True)
        changes = np.bincount(places, np.concatenate([counts, -self._counts])).astype(np.int64)
        self._add(either[changes != 0], changes[changes != 0], old)
        self._own.append(self._likelihood.own_log_probs(new))
        self._sums.append(np.zeros((new.stop - new.start, 4), np.int64))
        self._add(versions, counts, new)
        self._versions = versions
        self._counts = counts
        self._parameters = dict(parameters)

    def _add(self, versions: Array, counts: Array, rows: slice) -> None:
        width = max(_NUMBERS_AT_ONCE // max(rows.stop - rows.start, 1), _FEWEST_VERSIONS)
        for first in range(0, len(versions), width):
            block = slice(first, first + width)
            for part in _parts(rows, len(versions[block])):
                log_probs = self._likelihood.log_probs(versions[block], part)
                add_ratios(self._sums.rows[part], log_probs, self._own.rows[part], counts[block])

    def _mended(self, log_probs: Array) -> Array:
        """Sum afresh where another policy finds an episode far likelier than the one that played it.

        By Markov's inequality that hardly ever befalls an episode that was really drawn from its policy.
        """
        lacking = np.isnan(log_probs)
        for part in _parts(slice(0, len(lacking)), len(self._versions)) if lacking.any() else ():
            if len(places := np.flatnonzero(lacking[part])):
                span = slice(part.start + places[0], part.start + places[-1] + 1)
                columns = self._likelihood.log_probs(self._versions, span)[places - places[0]].T
                log_probs[part.start + places] = log_mixture(list(columns), self._counts.tolist())
        return log_probs


def _parts(rows: slice, width: int) -> list[slice]:
    height = max(_NUMBERS_AT_ONCE // width, 1)
    return [slice(start, min(start + height, rows.stop)) for start in range(rows.start, rows.stop, height)]
