"""The built-in policies by name, and the default for a pair of spaces."""

from collections.abc import Callable
from typing import Any

import numpy as np

from isac_dist.core import specs
from isac_dist.core.description import ProblemFacts
from isac_dist.core.errors import InputError
from isac_dist.core.monomials import MAX_TERMS, Terms, categories, make_terms, products, unscaled_terms
from isac_dist.core.references import is_object_label, is_reference, resolve
from isac_dist.core.spaces import Space
from isac_dist.core.variables import Ranges, Variables
from isac_dist.policies.adaptive import Adaptive, with_settings
from isac_dist.policies.base import Policy
from isac_dist.policies.composed import ComposedPolicy
from isac_dist.policies.custom import CustomFamily
from isac_dist.policies.distributions import Distribution, Softmax
from isac_dist.policies.flexible import Flexible
from isac_dist.policies.gaussian import Gaussian
from isac_dist.policies.given import GivenFirstAction
from isac_dist.policies.mixed import Mixed
from isac_dist.policies.multilayer import Multilayer
from isac_dist.policies.networks import Linear, Table, Threshold
from isac_dist.policies.rules import NO_POLICY, Rule, is_rule, no_decision

MAX_PARAMETERS = 1_000_000
_ADAPTABLE = ("flexible", "network", "softmax", "gaussian")  # They can take more numbers as inputs.


def plainest_policy(observations: Space, actions: Space) -> str:
    if actions.count is None:
        return "gaussian"
    return "tabular" if observations.scalar else "softmax"


def richest_policy(observations: Space, actions: Space) -> str:
    """A family that can hold the best policy, or nearly."""
    return "tabular" if observations.scalar and actions.scalar else "flexible"


def is_built_in(spec: str) -> bool:
    return not (is_object_label(spec) or is_reference(spec)) or spec.partition(":")[0].lower() in BUILT_IN


def rule_of(source: Any) -> Callable[..., Any] | None:
    """The user's rule, if that is what this is or names."""
    if isinstance(source, str):
        source = None if is_built_in(source) or is_object_label(source) else resolve(source)
    return source if is_rule(source) else None


def make_policy(source: Any, description: ProblemFacts, ranges: Ranges | None = None) -> Policy:
    """From a built-in name, a reference to a user's rule or policy, or that itself."""
    seen, done = Space(description["observation_space"]), Space(description["action_space"])
    variables = Variables(ranges)
    policy: Policy
    if rule := no_decision if source == NO_POLICY else rule_of(source):
        policy = Rule(rule, seen, done, variables, description.get("model", {}).get("example"))
    elif variables:
        policy = Adaptive(_adaptable(source, with_settings(seen, variables), done), seen, variables)
    elif isinstance(source, str) and is_built_in(source):
        policy = specs.build(source, BUILT_IN, "policy", seen, done)
    else:
        given = resolve(source) if isinstance(source, str) else source
        policy = CustomFamily(given() if isinstance(given, type) else given, seen, done)
    if policy.size > MAX_PARAMETERS:
        raise InputError(f"the policy has {policy.size:,} parameters; the limit is {MAX_PARAMETERS:,}")
    first_action = description.get("first_action")
    return policy if first_action is None else GivenFirstAction(policy, np.array(first_action))


def _adaptable(source: Any, observations: Space, actions: Space) -> Policy:
    if not isinstance(source, str) or source.partition(":")[0].lower() not in _ADAPTABLE:
        raise InputError(f"--vary goes with a rule, or with one of the policies {', '.join(_ADAPTABLE)}")
    policy: Policy = specs.build(source, BUILT_IN, "policy", observations, actions)
    return policy


def _threshold(observations: Space, actions: Space, slope: float = 0.1) -> Policy:
    if observations.width != 1 or actions.count != 2 or actions.width != 1:
        raise InputError("the threshold policy needs an observation of one number, and two actions")
    return ComposedPolicy(observations, actions, Threshold(slope), Softmax(actions))


def _tabular(observations: Space, actions: Space) -> Policy:
    if observations.count is None:
        raise InputError("the tabular policy needs discrete observations; try --policy softmax")
    distribution = _distribution(actions)
    table = Table(observations, observations.count, distribution.width)
    return ComposedPolicy(observations, actions, table, distribution)


def _softmax(observations: Space, actions: Space, degree: float | None = None) -> Policy:
    if actions.count is None:
        raise InputError("the softmax policy needs discrete actions; try --policy gaussian")
    return _linear(observations, actions, degree)


def _gaussian(observations: Space, actions: Space, degree: float | None = None) -> Policy:
    if actions.count is not None:
        raise InputError("the gaussian policy needs a Box among the actions; try --policy softmax")
    return _linear(observations, actions, degree)


def _linear(observations: Space, actions: Space, degree: float | None) -> Policy:
    distribution = _distribution(actions)
    linear = Linear(_inputs(observations, degree), distribution.width)
    return ComposedPolicy(observations, actions, linear, distribution)


def _network(observations: Space, actions: Space, *sizes: float) -> Policy:
    if len(sizes) > 8:
        raise InputError("a network has at most 8 hidden layers")
    distribution = _distribution(actions)
    hidden = [specs.whole(size, "a layer's size", 4096) for size in sizes or (32,)]
    network = Multilayer(_inputs(observations, None, constant=False), hidden, distribution.width)
    return ComposedPolicy(observations, actions, network, distribution)


def _flexible(observations: Space, actions: Space) -> Policy:
    distribution = _distribution(actions)
    deviations = np.exp(distribution.shared)
    units = np.append(np.ones(distribution.width - len(deviations)), deviations)
    # Categories are often counts, whose order then helps.
    numbers = products(list(range(observations.width)), 1)
    terms = unscaled_terms(observations, numbers, _indicators(observations))
    return ComposedPolicy(observations, actions, Flexible(terms, [32], units), distribution)


def _distribution(actions: Space) -> Distribution:
    if actions.count is not None:
        return Softmax(actions)
    return Mixed(actions) if actions.categorical.any() else Gaussian(actions)


def _inputs(space: Space, degree: float | None, constant: bool = True) -> Terms:
    """The observation's numbers, a constant, and an indicator for each category.

    With a degree, categories count as numbers too, divided by the largest of them.
    """
    scale = np.ones(space.width)
    if degree is not None:
        scale[space.categorical] = np.maximum(np.maximum(-space.low, space.high), 1)[space.categorical]
        monomials = products(list(range(space.width)), specs.whole(degree, "a policy's degree", 10))
        return make_terms([*monomials, ()], [], np.zeros(space.width), scale)
    numbers = products(np.flatnonzero(~space.categorical).tolist(), 1)
    return unscaled_terms(space, numbers + [()] * constant, _indicators(space))


def _indicators(space: Space) -> list[tuple[int, int]]:
    if space.levels.sum() > MAX_TERMS:
        raise InputError(f"the observation has over {MAX_TERMS:,} categories; try a degree, as in softmax:1")
    return categories(space)


BUILT_IN: dict[str, Callable[..., Policy]] = {
    "threshold": _threshold,
    "tabular": _tabular,
    "softmax": _softmax,
    "gaussian": _gaussian,
    "network": _network,
    "flexible": _flexible,
}
