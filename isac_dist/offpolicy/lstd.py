"""The sums of least-squares TD(λ) over weighted episodes (Eq. 3 and 11), and their solution.

A system is one array [k, k + 1], A beside b. An episode's last step leads to features of zero, whether
it terminated or met the time limit.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import kernel
from isac_dist.core.episodes import Episodes
from isac_dist.features import Features, Matrix, rows_of

_NUMBERS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Lstd:
    features: Features
    gamma: float
    lambda_: float

    def each(self, episodes: Episodes) -> Array:
        """A(xᵢ) and b(xᵢ) for every episode: [episodes, k, k + 1]."""
        systems = np.zeros((len(episodes), self.features.size, self.features.size + 1))
        for places, piece in self._pieces(episodes):
            self._add(systems[places], piece, np.ones(piece.steps))
        return systems

    def total(self, episodes: Episodes, weights: Array) -> Array:
        """`weights @ each(episodes)`, without holding a system for every episode."""
        system = np.zeros((1, self.features.size, self.features.size + 1))
        for places, piece in self._pieces(episodes):
            self._add(system, piece, np.repeat(weights[places], piece.lengths))
        return np.asarray(system[0])

    def residuals(self, episodes: Episodes, left: Array, solution: Array) -> Array:
        """leftᵀ (A(xᵢ) solution + b(xᵢ)) for every episode, likewise."""

        def project(observations: Array, times: Array) -> Array:
            return np.asarray(self.features.function(observations, times) @ np.stack([left, solution], 1))

        small = Lstd(Features(2, project), self.gamma, self.lambda_)
        systems = np.concatenate([small.each(piece) for _, piece in self._pieces(episodes)])
        return np.asarray(systems[:, 0, 1:].sum(axis=1))

    def _pieces(self, episodes: Episodes) -> Iterator[tuple[slice, Episodes]]:
        return episodes.pieces(_NUMBERS_AT_ONCE // min(self.features.size, 256))

    def _add(self, systems: Array, piece: Episodes, weights: Array) -> None:
        matrix, ones = self.features.function(piece.observations, piece.times), np.ones(piece.steps)
        discounts = self.gamma * ones
        accumulate(
            systems, matrix, piece.rewards, piece.offsets, weights, ones, discounts, self.lambda_ * discounts
        )


def accumulate(
    systems: Array,
    features: Matrix,
    rewards: Array,
    offsets: Array,
    weights: Array,
    scales: Array,
    discounts: Array,
    carries: Array,
) -> None:
    """Add Σₘ weightsₘ φₘ xₘᵀ for each episode to one of the systems, which take turns.

    xₘ = scalesₘ (discountsₘ φₘ₊₁ − φₘ, rₘ) + carriesₘ xₘ₊₁. With constants 1, γ and γλ this is Eq. 3 with
    its two sums exchanged, so that a step costs k for each feature that is not zero, rather than k².
    """
    matrix = rows_of(features)
    _accumulate(
        systems,
        matrix.data,
        matrix.indices,
        matrix.indptr,
        rewards,
        offsets,
        weights,
        scales,
        discounts,
        carries,
    )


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
    values: Array,
    columns: Array,
    edges: Array,
    rewards: Array,
    offsets: Array,
    weights: Array,
    scales: Array,
    discounts: Array,
    carries: Array,
) -> None:
    size = systems.shape[1]
    ahead = np.zeros(size + 1)
    for episode in range(len(offsets) - 1):
        system, last = systems[episode % len(systems)], offsets[episode + 1] - 1
        ahead[:] = 0.0
        for step in range(last, offsets[episode] - 1, -1):
            scale, carry = scales[step], carries[step]
            if step < last:
                for j in range(size + 1):
                    ahead[j] *= carry
                for entry in range(edges[step + 1], edges[step + 2]):
                    ahead[columns[entry]] += scale * discounts[step] * values[entry]
            ahead[size] += scale * rewards[step]
            for entry in range(edges[step], edges[step + 1]):
                ahead[columns[entry]] -= scale * values[entry]
            for entry in range(edges[step], edges[step + 1]):
                factor, row = weights[step] * values[entry], columns[entry]
                if factor != 0.0:
                    for j in range(size + 1):
                        system[row, j] += factor * ahead[j]
