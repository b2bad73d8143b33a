"""A policy made of a network and a distribution, which every built-in one is."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Decisions
from isac_dist.core.monomials import Terms, steady_product
from isac_dist.core.spaces import Space
from isac_dist.policies.base import Alternatives, Linearisation, PiecewisePolicy, Policy, Sampler
from isac_dist.policies.distributions import Distribution, Softmax
from isac_dist.policies.flexible import Flexible
from isac_dist.policies.multilayer import Multilayer
from isac_dist.policies.networks import Linear, Network, Outputs, Table

_NUMBERS_AT_ONCE = 2**17


class ComposedPolicy(PiecewisePolicy):
    """The parameters are the network's, followed by the distribution's own."""

    def __init__(self, observations: Space, actions: Space, network: Network, distribution: Distribution):
        super().__init__(observations, actions)
        self.network = network
        self.distribution = distribution
        self.fixed = network.fixed
        self.log_deviations = len(distribution.shared)
        self.is_table = isinstance(network, Table) and actions.scalar
        # A Multilayer's means are in the actions' own units.
        gives_logits = isinstance(network, Multilayer) and not self.log_deviations
        self.is_unitless = isinstance(network, Flexible) or gives_logits
        self.size = network.size + len(distribution.shared)
        self.footprint = network.footprint + distribution.width + 2 * len(distribution.shared)

    def initial(self, seed: int) -> Array:
        return np.concatenate([self.network.initial(seed), self.distribution.shared])

    def calibrated(self, parameters: Array, observations: Array) -> Array:
        own, shared = np.split(parameters, [self.network.size])
        return np.concatenate([self.network.calibrated(own, observations), shared])

    def rescaled(self, parameters: Array, centre: Array, spread: Array) -> Array:
        own, shared = np.split(parameters, [self.network.size])
        return np.concatenate([self.network.rescaled(own, centre, spread), shared])

    def sharpened(self, parameters: Array, factor: float) -> Array:
        own, log_deviations = np.split(parameters, [self.network.size])
        logits = self.distribution.width - len(log_deviations)
        gains = np.repeat([factor, 1.0], [logits, len(log_deviations)])
        return np.concatenate([self.network.amplified(own, gains), log_deviations - np.log(factor)])

    def alternatives(
        self, parameters: Array, observations: Array, masks: Array, actions: Array
    ) -> Alternatives:
        """The network runs once for each observation."""
        outputs = self._outputs(parameters, observations)
        if isinstance(self.distribution, Softmax):
            log_probs, slopes_of = self.distribution.alternatives(outputs.values, masks, actions)
            return Alternatives(log_probs, lambda weights: outputs.pull(slopes_of(weights)))
        n, k, _ = actions.shape
        log_probs, slopes = self.distribution.log_probs(
            np.repeat(outputs.values, k, axis=0), Decisions.several(observations[:, :0], masks, actions)
        )
        return Alternatives(
            log_probs.reshape(n, k),
            lambda weights: outputs.pull(np.einsum("nk,nkj->nj", weights, slopes.reshape(n, k, -1))),
        )

    def piece(self, parameters: Array, decisions: Decisions) -> Linearisation:
        outputs = self._outputs(parameters, decisions.observations)
        log_probs, slopes = self.distribution.log_probs(outputs.values, decisions)
        return Linearisation(
            log_probs,
            lambda weights: outputs.pull(slopes * weights[:, None]),
            lambda direction: np.einsum("ij,ij->i", slopes, outputs.push(direction)),
        )

    def greedy(self, parameters: Array, observations: Array, masks: Array) -> Array:
        return self.distribution.mode(self._outputs(parameters, observations).values, masks)

    def direct_sampler(self, parameters: Array) -> Sampler:
        own, shared = np.split(parameters, [self.network.size])
        outputs = np.concatenate([np.zeros(self.distribution.width), shared])
        arguments = self.network.constants(own), self.distribution.constants, outputs
        return Sampler(_sampling(self.network.row, self.distribution.draw), arguments)

    def draws(self, parameters: Array, observations: Array, masks: Array, rng: np.random.Generator) -> Array:
        """From the network's outputs for all at once, so that only the distribution needs machine code."""
        outputs = np.ascontiguousarray(self._outputs(parameters, observations).values)
        sampler = Sampler(_drawing(self.distribution.draw), self.distribution.constants)
        return self._sampled(sampler, outputs, masks, rng)

    def _outputs(self, parameters: Array, observations: Array) -> Outputs:
        size = self.network.size
        width = self.distribution.width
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


@functools.cache
def _drawing(draw: Callable[..., None]) -> Callable[..., None]:
    def sample(constants: Any, outputs: Array, actions: Array, i: int, mask: Array, stream: Array) -> None:
        draw(constants, outputs[i], actions, i, mask, stream)

    return sample


def can_stack(policy: Policy) -> bool:
    return isinstance(policy, ComposedPolicy) and isinstance(policy.network, Linear)


def stacked_log_probs(policy: Policy, parameters: Array, decisions: Decisions) -> Array:
    """[policies, decisions] for parameters [policies, size]. Each row is `policy.log_probs`, to the bit."""
    assert isinstance(policy, ComposedPolicy)
    size = policy.network.size
    width = policy.distribution.width
    count = len(decisions.actions)
    terms = Terms(*policy.network.constants(parameters[0, :size])[:-1])
    inputs = terms(decisions.observations)
    at_once = max(_NUMBERS_AT_ONCE // (count * width), 1)
    blocks = []
    for block in np.split(parameters, range(at_once, len(parameters), at_once)):
        weights = np.ascontiguousarray(block[:, :size]).reshape(len(block) * width, -1)
        outputs = steady_product(inputs, weights).reshape(-1, width)
        if size < policy.size:
            outputs = np.hstack([outputs, np.tile(block[:, size:], (count, 1))])
        repeated = Decisions(*(np.repeat(column, len(block), axis=0) for column in decisions))
        blocks.append(policy.distribution.log_probs(outputs, repeated)[0].reshape(count, -1).T)
    return np.concatenate(blocks)
