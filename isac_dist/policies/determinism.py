"""Finding out, without any simulation, that a user's policy gives a learner nothing to follow."""

from collections.abc import Iterator

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.core.spaces import Space
from isac_dist.policies.base import Policy
from isac_dist.policies.custom import CustomFamily
from isac_dist.policies.given import GivenFirstAction

_PROBES = 2000  # A sound policy passes at one of the first few, so only a faulty one pays for all.
_NUDGE = 1e-6  # Relative to a parameter, as in its finite differences.

_ADVICE = (
    "Write a deterministic rule as a plain function of the observation and keywords, and --vary those. "
    "docs/models.md shows how, under Rules. collect and evaluate take the policy as it is."
)


def require_learnable(policy: Policy, parameters: Array) -> None:
    """Raises an InputError unless, at some observation, the action is random and its probability can move."""
    family = policy.inner if isinstance(policy, GivenFirstAction) else policy
    if not isinstance(family, CustomFamily):
        return
    rng = np.random.default_rng(0)
    tried = is_random = has_slope = False
    for row in _observations(family.observation_space, parameters, rng):
        try:
            with np.errstate(all="ignore"):
                random_here, slope_here = _probe(family, parameters, row, rng)
        except Exception, SystemExit:  # The simulator may never give this observation.
            continue
        tried = True
        is_random = is_random or random_here
        has_slope = has_slope or slope_here
        if is_random and has_slope:
            return
    if tried and not is_random:
        raise InputError(
            f"the policy is deterministic, so nothing can be learned from its actions. {_ADVICE}"
        )
    if tried:
        raise InputError(
            "the policy's probabilities do not change smoothly with its parameters: it is a deterministic "
            f"rule in them, so it would never move. {_ADVICE}"
        )


def _probe(
    family: CustomFamily, parameters: Array, row: Array, rng: np.random.Generator
) -> tuple[bool, bool]:
    """Whether `sample` draws at random at this observation, and whether `log_prob` has a slope there."""
    given = family.given
    seen = family.observation_space
    done = family.action_space
    before = rng.bit_generator.state
    first, second = (done.flatten(given.sample(parameters.copy(), seen.plain(row), rng)) for _ in range(2))
    is_random = rng.bit_generator.state != before or not np.array_equal(first, second)
    nudge = _NUDGE * np.maximum(np.abs(parameters), 1) * rng.normal(size=len(parameters))
    # A rule's jump changes log_prob in one of two nudges at most, and a slope in both.
    values = [given.log_prob(parameters + k * nudge, seen.plain(row), done.plain(first)) for k in (1, 2, 3)]
    changes = np.diff(np.ravel(values))
    return is_random, bool(np.isfinite(changes).all() and changes.all())


def _observations(space: Space, parameters: Array, rng: np.random.Generator) -> Iterator[Array]:
    """All of a small space. Otherwise each number is within its bounds, of any size, or near a parameter."""
    if (space.count or np.inf) <= _PROBES:
        yield from rng.permutation(space.all_rows())
        return
    low, high = space.low.clip(-1e9, 1e9), space.high.clip(-1e9, 1e9)
    for _ in range(_PROBES):
        small = rng.normal(size=space.width) * 10 ** rng.uniform(-3, 4)
        near = rng.choice(parameters, space.width) + small
        row = np.clip((small, near, low + np.abs(small), rng.uniform(low, high))[rng.integers(4)], low, high)
        yield np.where(space.whole, np.rint(row), row).astype(space.dtype)
