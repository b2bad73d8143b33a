"""Policies that are evaluated on a bounded number of decisions at a time."""

from abc import abstractmethod
from collections.abc import Iterable

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Decisions
from isac_dist.policies.base import Linearisation, Policy

_PIECE = 2**17  # Numbers computed at a time: they stay in the processor's cache.
_KEPT = 2**26  # Numbers that a linearisation may hold; past that, each product computes them again.


class PiecewisePolicy(Policy):
    @abstractmethod
    def piece(self, parameters: Array, decisions: Decisions) -> Linearisation:
        """Work that only the products need should wait until one is called."""

    def log_probs(self, parameters: Array, decisions: Decisions) -> Array:
        return np.concatenate(
            [self.piece(parameters, decisions.part(s)).log_probs for s in self._slices(decisions)]
        )

    def linearise(self, parameters: Array, decisions: Decisions) -> Linearisation:
        slices = self._slices(decisions)
        kept = list[Linearisation]()

        def pieces() -> Iterable[Linearisation]:
            return kept or (self.piece(parameters, decisions.part(rows)) for rows in slices)

        if len(decisions.actions) * self.footprint <= _KEPT:
            kept += list(pieces())

        def pull(weights: Array) -> Array:
            products = (piece.pull(weights[rows]) for rows, piece in zip(slices, pieces(), strict=True))
            return sum(products, np.zeros(self.size))

        return Linearisation(
            np.concatenate([piece.log_probs for piece in pieces()]),
            pull,
            lambda direction: np.concatenate([piece.push(direction) for piece in pieces()]),
        )

    def _slices(self, decisions: Decisions) -> list[slice]:
        rows = max(_PIECE // self.footprint, 64)
        return [slice(start, start + rows) for start in range(0, max(len(decisions.actions), 1), rows)]
