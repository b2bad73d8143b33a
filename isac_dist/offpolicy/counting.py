"""A model counted from steps, and a policy's Markov chain in it. It needs no probabilities of the actions."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from isac_dist.core.arrays import Array, distinct
from isac_dist.features import Matrix


class Tally(NamedTuple):
    """A sparse table of counts: its cells, numbered row by row, and their amounts."""

    cells: Array
    amounts: Array

    @classmethod
    def of(cls, cells: Array, amounts: Array) -> Tally:
        """From cells that may repeat."""
        examples, ranks = distinct(cells)
        sums = np.bincount(ranks, amounts)
        return cls(cells[examples][sums != 0], sums[sums != 0])

    def matrix(self, rows: int, columns: int) -> Matrix:
        return sparse.csr_array((self.amounts, np.divmod(self.cells, columns)), (rows, columns))


class Counts(NamedTuple):
    """For each decision: how often it was taken, the sum of its rewards, and the states that it led to."""

    visits: Array
    rewards: Array
    tries: Array
    """Those of the visits whose end was seen, be it a state or the episode's."""
    arrivals: Matrix

    def model(self, discount: float, pooling: Matrix | None = None) -> tuple[Array, Matrix]:
        """Mean rewards, and discounted chances of each state. A row of `pooling` counts decisions as one."""
        pooling = sparse.eye_array(len(self.visits), format="csr") if pooling is None else pooling
        scales = sparse.diags_array(share(discount, pooling @ self.tries))
        return share(pooling @ self.rewards, pooling @ self.visits), (
            scales @ pooling @ self.arrivals
        ).tocsr()


class Chain(NamedTuple):
    """A policy as a Markov chain, on states or on state-action pairs. Rows lack the probability of ending."""

    moves: Matrix  # [n, n], sparse
    rewards: Array
    starts: Array  # [n]; or, under a time limit, [limit, n] with what starts at each time

    def visits(self, gamma: float = 1.0) -> Array:
        """The expected discounted visits, in the shape of `starts`."""
        if self.starts.ndim == 1:
            return sum_of_powers(gamma * self.moves.T, self.starts)
        visits = self.starts.astype(float)
        arrivals = gamma * self.moves.T
        for t in range(1, len(visits)):
            visits[t] += arrivals @ visits[t - 1]
        return visits

    def values(self, gamma: float = 1.0) -> Array:
        """The expected return from each of the n, at an episode's first step."""
        if self.starts.ndim == 1:
            return sum_of_powers(gamma * self.moves, self.rewards)
        values = self.rewards
        for _ in range(1, len(self.starts)):
            values = self.rewards + gamma * (self.moves @ values)
        return values


def share(part: Array | float, whole: Array) -> Array:
    """Zero where the whole is."""
    return np.asarray(part * (whole > 0) / np.where(whole > 0, whole, 1))


def sum_of_powers(moves: Matrix, right: Array) -> Array:
    """(I − moves)⁻¹ right."""
    return np.asarray(splu(sparse.csc_array(sparse.eye_array(len(right)) - moves)).solve(right))
