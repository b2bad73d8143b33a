"""The sums of least-squares TD(λ) over weighted episodes (Eq. 3 and 11), and their solution.

A system is one array [k, k + 1], A beside b. An episode's last step leads to features of zero, whether
it terminated or met the time limit.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from isac_dist.arrays import Array
from isac_dist.compiling import kernel
from isac_dist.episodes import Episodes
from isac_dist.features import Features, rows_of

_NUMBERS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Lstd:
    features: Features
    gamma: float
    lambda_: float

    def each(self, episodes: Episodes) -> Array:
        """A(xᵢ) and b(xᵢ) for every episode: [episodes, k, k + 1]."""
        count, size = len(episodes), self.features.size
        systems = np.zeros((count, size, size + 1))
        for rows, steps in self._pieces(episodes):
            _accumulate(systems[rows], np.ones(rows.stop - rows.start), *steps)
        return systems

    def total(self, episodes: Episodes, weights: Array) -> Array:
        """`weights @ each(episodes)`, without holding a system for every episode."""
        system = np.zeros((1, self.features.size, self.features.size + 1))
        for rows, steps in self._pieces(episodes):
            _accumulate(system, weights[rows], *steps)
        return np.asarray(system[0])

    def residuals(self, episodes: Episodes, left: Array, solution: Array) -> Array:
        """leftᵀ (A(xᵢ) solution + b(xᵢ)) for every episode, likewise."""

        def project(observations: Array, times: Array) -> Array:
            return np.asarray(self.features.function(observations, times) @ np.stack([left, solution], 1))

        small = Lstd(Features(2, project), self.gamma, self.lambda_)
        parts = [small.each(episodes.part(rows.start, rows.stop)) for rows in self._slices(episodes)]
        return np.asarray(np.concatenate(parts)[:, 0, 1:].sum(axis=1))

    def _slices(self, episodes: Episodes) -> Iterator[slice]:
        steps = max(_NUMBERS_AT_ONCE // min(self.features.size, 256), 1)
        edges = np.unique(np.searchsorted(episodes.offsets, np.arange(0, episodes.steps, steps), "right") - 1)
        return map(slice, edges.tolist(), [*edges[1:].tolist(), len(episodes)])

    def _pieces(self, episodes: Episodes) -> Iterator[tuple[slice, tuple[Any, ...]]]:
        for rows in self._slices(episodes):
            part = episodes.part(rows.start, rows.stop)
            matrix = rows_of(self.features.function(part.observations, part.times))
            features = matrix.data, matrix.indices, matrix.indptr
            yield rows, (*features, part.rewards, part.offsets, self.gamma, self.lambda_)


def inverse(matrix: Array) -> Array:
    """The pseudo-inverse of A after scaling its diagonal to one, so that features' units do not matter."""
    diagonal = np.abs(np.diag(matrix))
    seen = np.ix_(diagonal > 0, diagonal > 0)
    root = np.sqrt(diagonal[diagonal > 0])
    scale = np.outer(root, root)
    result = np.zeros_like(matrix)
    result[seen] = np.linalg.pinv(matrix[seen] / scale, rtol=1e-11) / scale
    return result


@kernel
def _accumulate(
    systems: Array,
    weights: Array,
    values: Array,
    columns: Array,
    edges: Array,
    rewards: Array,
    offsets: Array,
    gamma: float,
    lambda_: float,
) -> None:
    """Add each weighted episode to its own system, or all to the one system if there is only one.

    Eq. 3 with its two sums exchanged: φₘ multiplies the decayed sum of all that follows it. That sum,
    `ahead`, is one dense row, so a step costs k for each feature that is not zero.
    """
    size = systems.shape[1]
    ahead = np.empty(size + 1)
    for episode in range(len(offsets) - 1):
        system = systems[min(episode, len(systems) - 1)]
        ahead[:] = 0.0
        for step in range(offsets[episode + 1] - 1, offsets[episode] - 1, -1):
            ahead[size] += rewards[step]
            for entry in range(edges[step], edges[step + 1]):
                ahead[columns[entry]] -= values[entry]
            for entry in range(edges[step], edges[step + 1]):
                factor, row = weights[episode] * values[entry], columns[entry]
                if factor != 0.0:
                    for j in range(size + 1):
                        system[row, j] += factor * ahead[j]
            for j in range(size + 1):
                ahead[j] *= gamma * lambda_
            for entry in range(edges[step], edges[step + 1]):
                ahead[columns[entry]] += gamma * values[entry]
