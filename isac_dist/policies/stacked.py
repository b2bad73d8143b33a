"""Many linear policies evaluated in one call, for decisions too few to be worth a call for each."""

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Decisions
from isac_dist.core.monomials import Terms, steady_product
from isac_dist.policies.base import Policy
from isac_dist.policies.composed import ComposedPolicy
from isac_dist.policies.networks import Linear

_NUMBERS_AT_ONCE = 2**17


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
