"""Where a surrogate says that the best settings are, and which tries would teach most about that."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, roots_hermitenorm

from isac_dist.core.arrays import Array
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import Belief

_NEAREST, _FURTHEST = 0.01, 0.5  # Of a candidate's move, as shares of the ranges.
_MOVED = 10  # Of many numbers, a candidate moves about so many (Regis and Shoemaker, 2013).
_WANDERING = np.geomspace(0.1, 0.005, 8).tolist()
_WANDERERS = 16
_HOPE = 3.0  # Deviations.
_OUTSIDER = 0.3  # Under constraints, the share of its promise that counts for a try that is no contender.
_SURPRISES, _CHANCES = roots_hermitenorm(8)
_CHANCES /= _CHANCES.sum()


def climb(
    cube: Cube, score: Callable[[Array], Array], start: Array, sweeps: int, rng: np.random.Generator
) -> Array:
    """A pattern search: a step each way along each axis, then towards the peaks of their parabolas."""
    point = start
    steps = np.maximum(np.full(cube.size, 0.1), cube.least)
    axes = np.eye(cube.size, dtype=bool)
    for _ in range(sweeps):
        sides = np.where(cube.unordered, cube.uniform(2, rng), [point + steps, point - steps])
        tried = cube.snapped(np.vstack([point, *(np.where(axes, side, point) for side in sides)]))
        scores = score(tried)
        up, down = np.split(scores[1:] - scores[0], 2)
        # Within two steps, also where the parabola has no peak.
        move = steps * (up - down) / np.maximum(-2 * (up + down), np.abs(up - down) / 2 + 1e-300)
        line = cube.snapped(point + np.outer([2, 1, 0.4], move * ~cube.unordered))
        moved = np.vstack([tried, line])[np.append(scores, score(line)).argmax()]
        steps = np.maximum(np.maximum(np.abs(moved - point), 0.6 * steps), cube.least)
        point = moved
    return point


def wander(cube: Cube, score: Callable[[Array], Array], start: Array, rng: np.random.Generator) -> Array:
    """By ever shorter random moves, since along a constraint no single axis may gain."""
    point = start
    for reach in _WANDERING:
        near = np.vstack([point, around(cube, point, _WANDERERS, rng, reach)])
        point = near[score(near).argmax()]
    return point


def around(
    cube: Cube, centre: Array, count: int, rng: np.random.Generator, reach: float | None = None
) -> Array:
    """Points at every distance from the centre, or at about this one. Moves turn back at the bounds."""
    reaches = reach or np.exp(rng.uniform(np.log(_NEAREST), np.log(_FURTHEST), (count, 1)))
    moves = np.maximum(reaches, cube.least / 2) * rng.standard_normal((count, cube.size))
    moves *= rng.random(moves.shape) < _MOVED / cube.size
    moves = np.where((centre + moves < 0) | (centre + moves > 1), -moves, moves)
    switches = np.where(rng.random(moves.shape) < np.maximum(reaches, 0.2), cube.uniform(count, rng), centre)
    return cube.snapped(np.where(cube.unordered, switches, centre + moves))


def most_telling(
    beliefs: list[Belief], penalties: Array, margin: float, count: int
) -> tuple[list[int], float]:
    """By the knowledge gradient (Frazier, Powell and Dayanik, 2009): the expected rise of the best merit.

    The `beliefs` are of the objective and of each slack, and the rises from news of each are added. A try
    also narrows a slack's margin. Each is chosen as if those before it had been played.
    Returns their places, and what they promise together.
    """
    gaps = beliefs[0].means - beliefs[0].means.max()
    worths = np.where(_are_contenders(beliefs), 1, _OUTSIDER)
    chosen: list[int] = []
    total = 0.0
    for _ in range(min(count, len(gaps))):
        shifts = [belief.shifts for belief in beliefs]
        present = gaps.copy()
        merits = np.tile(gaps[:, None], len(gaps))  # [values, tries], once a try has come out as expected.
        news = []
        for penalty, slack, shift in zip(penalties, beliefs[1:], shifts[1:], strict=True):
            now = slack.deviations
            then = np.sqrt((now[:, None] ** 2 - shift**2).clip(0))
            present -= penalty * _expected_miss(slack.means, now, margin)
            merits -= (fines := penalty * _expected_miss(slack.means[:, None], then, margin))
            surprised = slack.means[:, None] + _SURPRISES[:, None, None] * shift
            news.append(fines - penalty * _expected_miss(surprised, then, margin))
        relative = shifts[0] - shifts[0][present.argmax()]
        news.append(_SURPRISES[:, None, None] * relative)
        expected = merits.max(axis=0)
        gains = sum((_expected_best(merits + each) - expected for each in news), expected - present.max())
        gains += 1e-6 * np.abs(relative).mean(
            axis=0
        )  # Where no try could change the best, one still informs.
        gains = np.minimum(gains, gains * worths)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        total += gains.max()
        beliefs = [belief.after(chosen[-1]) for belief in beliefs]
    return chosen, total


def _expected_miss(means: Array, deviations: Array, margin: float) -> Array:
    """Of a normal slack, below its margin. By the miss of its mean alone, any news would seem to do harm."""
    misses = margin * deviations - means
    z = (misses / (deviations + 1e-150)).clip(-40, 40)
    return np.asarray(misses * ndtr(z) + deviations * np.exp(-z * z / 2) / np.sqrt(2 * np.pi))


def _are_contenders(beliefs: list[Belief]) -> Array:
    """Whether each might be feasible and better than the first. To a surrogate, any try shows a level."""
    objective, *slacks = beliefs
    covariance = objective.covariance
    apart = np.sqrt((np.diag(covariance) - 2 * covariance[0] + covariance[0, 0]).clip(0))
    hopes = [
        objective.means - objective.means[0] + _HOPE * apart,
        *(s.means + _HOPE * s.deviations for s in slacks),
    ]
    return np.asarray((np.min(hopes, axis=0) >= 0) | (not slacks))


def _expected_best(merits: Array) -> Array:
    """From [surprises, values, tries]."""
    return np.asarray(_CHANCES @ merits.max(axis=1))
