"""Least-squares TD, for every linear critic: its sums over steps (Eq. 3 and 11), and their solutions.

The critics differ only in their `Traces`, and in which solution they take. A system is one array
[k, k + 1], A beside b, whose weights θ solve Aθ + b = 0. An episode's last step leads to features of zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import kernel
from isac_dist.core.episodes import Episodes
from isac_dist.features import Features, Matrix, rows_of

_NUMBERS_AT_ONCE = 2**20

Rows = tuple[Array, Array, Array]
"""A CSR matrix as a kernel takes it: its values, their columns, and where each row begins."""


class Transitions(NamedTuple):
    features: Matrix  # φₜ, [steps, k]
    rewards: Array  # rₜ₊₁
    offsets: Array  # [episodes + 1]


class Traces(NamedTuple):
    """A system is Σₜ weightsₜ φₜ xₜᵀ, with xₜ = scalesₜ (discountsₜ φₜ₊₁ − φₜ, rₜ₊₁) + carriesₜ xₜ₊₁.

    With constants 1, 1, γ and γλ that is Eq. 3 with its two sums exchanged, so that a step costs k for each
    feature that is not zero, rather than k². Each is [steps].
    """

    weights: Array
    scales: Array
    discounts: Array
    carries: Array


@dataclass(frozen=True)
class Lstd:
    """On-policy LSTD(λ) of whole episodes, which importance weights then combine."""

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
        steps = Transitions(
            self.features.function(piece.observations, piece.times), piece.rewards, piece.offsets
        )
        ones = np.ones(piece.steps)
        discounts = self.gamma * ones
        _add_to(systems, steps, Traces(weights, ones, discounts, self.lambda_ * discounts))


def system_of(steps: Transitions, traces: Traces) -> Array:
    size = steps.features.shape[1]
    systems = np.zeros((1, size, size + 1))
    _add_to(systems, steps, traces)
    return np.asarray(systems[0])


def expected_system(steps: Transitions, expected: Matrix, gamma: float) -> Array:
    """Of LSTD(0) whose φₜ₊₁ is a mean over the next action, row t + 1 of `expected`. Both are sparse."""
    taken = steps.features
    inner = np.delete(np.arange(len(steps.rewards)), steps.offsets[1:] - 1)
    matrix = gamma * taken[inner].T @ expected[inner + 1] - taken.T @ taken
    return np.column_stack([matrix.toarray(), taken.T @ steps.rewards])


def solve(system: Array) -> Array:
    return np.asarray(-inverse(system[:, :-1]) @ system[:, -1])


def least_norm(system: Array) -> Array:
    """The solution that TD reaches from zero, if there are many."""
    inverted = inverse(system[:, :-1])
    solution = -inverted @ system[:, -1]
    onto_null = np.eye(len(solution)) - inverted @ system[:, :-1]
    if not (nullity := round(np.trace(onto_null))):
        return np.asarray(solution)
    null = scipy.linalg.orth(onto_null, 1e-9)[:, :nullity]
    return np.asarray(solution - null @ (null.T @ solution))


def inverse(matrix: Array) -> Array:
    """The pseudo-inverse of A after scaling its diagonal to one, so that features' units do not matter."""
    diagonal = np.abs(np.diag(matrix))
    seen = np.ix_(diagonal > 0, diagonal > 0)
    root = np.sqrt(diagonal[diagonal > 0])
    scale = np.outer(root, root)
    result = np.zeros_like(matrix)
    result[seen] = np.linalg.pinv(matrix[seen] / scale, rtol=1e-11) / scale
    return result


def _add_to(systems: Array, steps: Transitions, traces: Traces) -> None:
    rows = rows_of(steps.features)
    _accumulate(systems, (rows.data, rows.indices, rows.indptr), steps.rewards, steps.offsets, traces)


@kernel
def _accumulate(systems: Array, rows: Rows, rewards: Array, offsets: Array, traces: Traces) -> None:
    values, columns, edges = rows
    weights, scales, discounts, carries = traces
    size = systems.shape[1]
    ahead = np.zeros(size + 1)
    for episode in range(len(offsets) - 1):
        system = systems[episode % len(systems)]
        last = offsets[episode + 1] - 1
        ahead[:] = 0.0
        for step in range(last, offsets[episode] - 1, -1):
            scale = scales[step]
            carry = carries[step]
            if step < last:
                for j in range(size + 1):
                    ahead[j] *= carry
                for entry in range(edges[step + 1], edges[step + 2]):
                    ahead[columns[entry]] += scale * discounts[step] * values[entry]
            ahead[size] += scale * rewards[step]
            for entry in range(edges[step], edges[step + 1]):
                ahead[columns[entry]] -= scale * values[entry]
            for entry in range(edges[step], edges[step + 1]):
                factor = weights[step] * values[entry]
                row = columns[entry]
                if factor != 0.0:
                    for j in range(size + 1):
                        system[row, j] += factor * ahead[j]
