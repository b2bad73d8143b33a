"""Array types, and the few operations on runs of rows that many modules share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def offsets_of(lengths: Array) -> Array:
    """Where each of several consecutive runs starts, followed by where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def run_sums(values: Array, offsets: Array) -> Array:
    """The sum of each run, none of them empty. A run's rounding depends on that run alone."""
    return np.add.reduceat(values, offsets[:-1], axis=0)


def typical(rows: Array) -> tuple[Array, Array]:
    """A centre and a spread for each column, which make what is built on them indifferent to units."""
    spread = rows.std(axis=0, dtype=float)
    return rows.mean(axis=0, dtype=float), np.where(spread > 0, spread, 1.0)


def stretches(labels: Array) -> list[tuple[int, int]]:
    """(start, stop) of each stretch of equal consecutive labels."""
    edges = [0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist(), len(labels)]
    return [(edges[i], edges[i + 1]) for i in range(len(edges) - 1) if len(labels)]


def distinct(keys: Array) -> tuple[Array, Array]:
    """A place where each distinct key occurs, and each key's rank. No key is negative."""
    size = int(keys.max(initial=-1)) + 1
    if size > 4 * len(keys):
        return np.unique(keys, return_index=True, return_inverse=True)[1:]
    places = np.full(size, -1)  # Ten times quicker than sorting.
    places[keys] = np.arange(len(keys))
    return places[places >= 0], (np.cumsum(places >= 0) - 1)[keys]


class Sliding:
    """Rows that join at the back and leave at the front, contiguous, at constant amortised cost."""

    def __init__(self, rows: Array) -> None:
        self._buffer = rows
        self._start = 0
        self._stop = len(rows)

    def __len__(self) -> int:
        return self._stop - self._start

    @property
    def rows(self) -> Array:
        return self._buffer[self._start : self._stop]

    def append(self, rows: Array) -> None:
        if self._stop + len(rows) > len(self._buffer):
            kept = self.rows
            needed = len(kept) + len(rows)
            self._buffer = np.empty((needed + needed // 4, *kept.shape[1:]), kept.dtype)
            self._buffer[: len(kept)] = kept
            self._start, self._stop = 0, len(kept)
        self._buffer[self._stop : self._stop + len(rows)] = rows
        self._stop += len(rows)

    def drop(self, count: int) -> None:
        self._start = min(self._start + count, self._stop)


def row_keys(*tables: Array) -> Array:
    """A 64-bit hash of each row of these tables, side by side. The mixing is SplitMix64's."""
    keys = np.zeros(len(tables[0]), np.uint64)
    for table in tables:
        for column in table.T if table.ndim > 1 else [table]:
            keys ^= (column + np.float64(0)).view(np.uint64)  # Adding zero also makes −0 equal to 0.
            for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
                keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys
