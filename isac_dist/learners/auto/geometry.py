"""Coordinates in which a step's squared length is twice its Kullback-Leibler divergence."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, typical
from isac_dist.core.episodes import Decisions
from isac_dist.core.spaces import Space
from isac_dist.learners.auto.sample import WeightedSteps
from isac_dist.policies.base import Linearisation, Policy

_DAMPING = 0.04
_EARLY_STEPS = 250  # While the steps are few, damping is higher by this over their count.
_UNIFORM_DAMPING = 0.03  # Of a network, in which a weight that matters little now may matter much once moved.
_PSEUDO_COUNT = 3.0
_LARGEST_STRETCH = 30.0
_LARGEST_MOVE = 3.0  # In the log-probability of the decisions that a parameter bears on.
_TINY = 1e-100
_EXACT_UP_TO = 400
_RANK = 48


class Geometry(NamedTuple):
    """For a damped Fisher matrix F = (WWᵀ)⁻¹: `whiten` is g ↦ Wᵀg by rows, and `direction` is z ↦ Wz."""

    whiten: Callable[[Array], Array]
    direction: Callable[[Array], Array]
    reach: Array
    """How far each parameter may move in one step."""


def geometry(sample: WeightedSteps, parameters: Array, initial: Array, weights: Array) -> Geometry:
    """`weights` are the steps'. Scaling an observation's column changes no step that results."""
    if sample.policy.is_table:
        return _of_table(sample, weights)
    policy, (decisions, shares, squares) = sample.policy, sample.thinned(weights)
    if policy.size > _EXACT_UP_TO:
        return _sketched(policy.linearise(parameters, decisions), shares, policy.size)
    scores, at_first = (_scores(policy, at, decisions) for at in (parameters, initial))
    fisher, fourths, at_first = (scores * shares) @ scores.T, np.square(scores**2), at_first**2
    diagonal, first_diagonal = np.maximum(np.diag(fisher), _TINY), np.maximum(at_first @ shares, _TINY)
    if policy.is_unitless:
        damping = _DAMPING * diagonal + _UNIFORM_DAMPING * diagonal.mean()
    else:
        # A parameter is damped more if it would matter more in parts of the space that are yet to be seen,
        # and by _PSEUDO_COUNT over the number of steps that inform it.
        damping = (_DAMPING + _EARLY_STEPS / len(weights)) * diagonal
        if (stretched := _stretched(decisions, policy.observation_space)) is not None:
            damping *= np.maximum(_scores(policy, initial, stretched) ** 2 @ shares / first_diagonal, 1)
        damping += _PSEUDO_COUNT * (fourths @ squares) / diagonal
    fisher += np.diag(damping)
    scale = np.where(diagonal > _TINY, np.maximum(np.diag(fisher), _TINY) ** -0.5, 0)
    values, vectors = np.linalg.eigh(fisher * scale * scale[:, None])
    root = scale[:, None] * (vectors / np.sqrt(np.maximum(values, _DAMPING / 10))) @ vectors.T
    active = np.maximum(fourths @ shares / diagonal, at_first**2 @ shares / first_diagonal)
    return Geometry(
        lambda rows: rows @ root, lambda whitened: root @ whitened, _LARGEST_MOVE / np.sqrt(active + _TINY)
    )


def _of_table(sample: WeightedSteps, weights: Array) -> Geometry:
    """A logit's natural gradient is its action's advantage, which is shrunk if that had few tries."""
    shares, tries = sample.by_pair(sample.gather(weights)), sample.tries().ravel()
    scale = np.sqrt(tries / (tries + _PSEUDO_COUNT) / np.maximum(shares, _TINY))
    return Geometry(
        lambda rows: rows * scale, lambda whitened: whitened * scale, np.full(len(scale), _LARGEST_MOVE)
    )


def _scores(policy: Policy, parameters: Array, decisions: Decisions) -> Array:
    """[parameters, decisions]."""
    push = policy.linearise(parameters, decisions).push
    return np.array([push(unit) for unit in np.eye(policy.size)])


def _stretched(decisions: Decisions, space: Space) -> Decisions | None:
    """The same decisions, with each bounded column spread over its bounds."""
    centre, spread = typical(decisions.observations)
    stretch = np.clip((space.high - space.low) / (4 * spread), 1, _LARGEST_STRETCH)
    stretch[np.isinf(space.high - space.low) | space.categorical] = 1
    if (stretch == 1).all():
        return None
    spread_out = decisions.observations + (stretch - 1) * (decisions.observations - centre)
    spread_out = np.where(stretch > 1, np.clip(spread_out, space.low, space.high), spread_out)
    return decisions._replace(observations=spread_out.astype(space.dtype))


def _sketched(scores: Linearisation, shares: Array, size: int) -> Geometry:
    """F's diagonal and its leading directions, from random products; what remains is taken as diagonal."""
    rng, roots = np.random.default_rng(0), np.sqrt(shares)
    probes = np.array([scores.pull(roots * rng.choice([-1.0, 1.0], len(shares))) for _ in range(_RANK)])
    diagonal = (probes**2).mean(axis=0)
    scale = (diagonal + _DAMPING * diagonal.mean() + _TINY) ** -0.5 * (diagonal > 0)
    basis = np.linalg.qr((probes * scale).T)[0]
    images = np.array([roots * scores.push(scale * column) for column in basis.T])
    values, vectors = np.linalg.eigh(images @ images.T)
    basis, gains = basis @ vectors, (np.maximum(values, 0) + _DAMPING) ** -0.5
    rest = (max(values[0], 0) + _DAMPING) ** -0.5

    def root(rows: Array) -> Array:
        return np.asarray(rest * rows + ((rows @ basis) * (gains - rest)) @ basis.T)

    return Geometry(
        lambda gradients: root(gradients * scale),
        lambda whitened: scale * root(whitened),
        np.full(size, np.inf),
    )
