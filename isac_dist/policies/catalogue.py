"""The built-in policies by name, and the default for a pair of spaces."""

from collections.abc import Callable

import numpy as np

from isac_dist import specs
from isac_dist.errors import InputError
from isac_dist.monomials import MAX_TERMS, Terms, make_terms, products
from isac_dist.policies.base import Policy
from isac_dist.policies.composed import ComposedPolicy
from isac_dist.policies.distributions import Softmax
from isac_dist.policies.networks import Linear, Table, Threshold
from isac_dist.spaces import Space

MAX_PARAMETERS = 1_000_000


def default_policy(observations: Space, actions: Space) -> str:
    return "tabular" if observations.scalar else "softmax"


def make_policy(spec: str, observations: Space, actions: Space) -> Policy:
    policy = specs.build(spec, BUILT_IN, "policy", observations, actions)
    if policy.size > MAX_PARAMETERS:
        raise InputError(
            f"the policy {spec!r} has {policy.size:,} parameters; the limit is {MAX_PARAMETERS:,}"
        )
    return policy


def _threshold(observations: Space, actions: Space, slope: float = 0.1) -> Policy:
    if observations.width != 1 or actions.count != 2 or actions.width != 1:
        raise InputError("the threshold policy needs an observation of one number, and two actions")
    return ComposedPolicy(observations, actions, Threshold(slope), Softmax(actions))


def _tabular(observations: Space, actions: Space) -> Policy:
    if observations.count is None:
        raise InputError("the tabular policy needs discrete observations; try --policy softmax")
    distribution = _softmax_over(actions)
    table = Table(observations, observations.count, distribution.width)
    return ComposedPolicy(observations, actions, table, distribution)


def _softmax(observations: Space, actions: Space, degree: float | None = None) -> Policy:
    distribution = _softmax_over(actions)
    linear = Linear(_inputs(observations, degree), distribution.width)
    return ComposedPolicy(observations, actions, linear, distribution)


def _softmax_over(actions: Space) -> Softmax:
    if actions.count is None:
        raise InputError("this policy needs discrete actions")
    return Softmax(actions)


def _inputs(space: Space, degree: float | None) -> Terms:
    """The observation's numbers, a constant, and an indicator for each category.

    With a degree, categories count as numbers too, divided by the largest of them.
    """
    scale = np.ones(space.width)
    if degree is not None:
        scale[space.categorical] = np.maximum(np.maximum(-space.low, space.high), 1)[space.categorical]
        monomials = products(list(range(space.width)), specs.whole(degree, "a policy's degree", 10))
        return make_terms([*monomials, ()], [], np.zeros(space.width), scale)
    if space.levels.sum() > MAX_TERMS:
        raise InputError(f"the observation has over {MAX_TERMS:,} categories; try a degree, as in softmax:1")
    indicators = [
        (column, value)
        for column in np.flatnonzero(space.categorical).tolist()
        for value in range(int(space.low[column]), int(space.high[column]) + 1)
    ]
    numbers = products(np.flatnonzero(~space.categorical).tolist(), 1)
    return make_terms([*numbers, ()], indicators, np.zeros(space.width), scale)


BUILT_IN: dict[str, Callable[..., Policy]] = {
    "threshold": _threshold,
    "tabular": _tabular,
    "softmax": _softmax,
}
