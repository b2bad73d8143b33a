"""A policy made of a network and a distribution, which every built-in one is."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from isac_dist.arrays import Array
from isac_dist.episodes import Decisions
from isac_dist.policies.base import Linearisation, Policy, Sampler
from isac_dist.policies.distributions import Distribution
from isac_dist.policies.networks import Network, Outputs
from isac_dist.spaces import Space

_PIECE = 2**17  # Numbers computed at a time: they stay in the processor's cache.
_KEPT = 2**26  # Numbers that a linearisation may hold; past that, each product computes them again.


class ComposedPolicy(Policy):
    """The parameters are the network's, followed by the distribution's own."""

    def __init__(self, observations: Space, actions: Space, network: Network, distribution: Distribution):
        super().__init__(observations, actions)
        self.network, self.distribution = network, distribution
        self.size = network.size + len(distribution.shared)

    def initial(self, seed: int) -> Array:
        return np.concatenate([self.network.initial(seed), self.distribution.shared])

    def log_probs(self, parameters: Array, decisions: Decisions) -> Array:
        pieces = self._pieces(len(decisions.actions))
        return np.concatenate([self._piece(parameters, decisions.part(rows))[0] for rows in pieces])

    def linearise(self, parameters: Array, decisions: Decisions) -> Linearisation:
        count = len(decisions.actions)
        pieces = self._pieces(count)
        kept = []
        if count * (self.network.footprint + self.distribution.width) <= _KEPT:
            kept = [self._piece(parameters, decisions.part(rows)) for rows in pieces]

        def each() -> Iterable[tuple[Array, Array, Outputs]]:
            return kept or (self._piece(parameters, decisions.part(rows)) for rows in pieces)

        def pull(weights: Array) -> Array:
            total = np.zeros(self.size)
            for rows, (_, slopes, outputs) in zip(pieces, each(), strict=True):
                total += outputs.pull(slopes * weights[rows, None])
            return total

        def push(direction: Array) -> Array:
            return np.concatenate(
                [np.einsum("ij,ij->i", slopes, outputs.push(direction)) for _, slopes, outputs in each()]
            )

        return Linearisation(np.concatenate([log_probs for log_probs, _, _ in each()]), pull, push)

    def greedy(self, parameters: Array, observations: Array, masks: Array) -> Array:
        return self.distribution.mode(self._outputs(parameters, observations).values, masks)

    def direct_sampler(self, parameters: Array) -> Sampler:
        own, shared = np.split(parameters, [self.network.size])
        outputs = np.concatenate([np.zeros(self.distribution.width), shared])
        arguments = self.network.constants(own), self.distribution.constants, outputs
        return Sampler(_sampling(self.network.row, self.distribution.draw), arguments)

    def _pieces(self, count: int) -> list[slice]:
        rows = max(_PIECE // self.network.footprint, 64)
        return [slice(start, start + rows) for start in range(0, max(count, 1), rows)]

    def _piece(self, parameters: Array, decisions: Decisions) -> tuple[Array, Array, Outputs]:
        outputs = self._outputs(parameters, decisions.observations)
        return *self.distribution.log_probs(outputs.values, decisions), outputs

    def _outputs(self, parameters: Array, observations: Array) -> Outputs:
        size, width = self.network.size, self.distribution.width
        inner = self.network.forward(parameters[:size], observations)
        if size == self.size:
            return inner

        def widen(values: Array, vector: Array) -> Array:
            return np.hstack([values, np.broadcast_to(vector[size:], (len(values), self.size - size))])

        return Outputs(
            widen(inner.values, parameters),
            lambda slopes: np.concatenate([inner.pull(slopes[:, :width]), slopes[:, width:].sum(axis=0)]),
            lambda direction: widen(inner.push(direction[:size]), direction),
        )


@functools.cache
def _sampling(row: Callable[..., None], draw: Callable[..., None]) -> Callable[..., None]:
    def sample(
        arguments: Any, observations: Array, actions: Array, i: int, mask: Array, stream: Array
    ) -> None:
        network, distribution, outputs = arguments
        row(network, observations, i, outputs)
        draw(distribution, outputs, actions, i, mask, stream)

    return sample
