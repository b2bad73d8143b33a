"""Where a surrogate says that the best settings are, and which tries would teach most about that."""

from collections.abc import Callable

import numpy as np
from scipy.special import roots_hermitenorm

from isac_dist.core.arrays import Array
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import Belief

_NEAREST, _FURTHEST = 0.01, 0.5  # Of a candidate's move, as shares of the ranges.
_MOVED = 10  # Of many numbers, a candidate moves about so many (Regis and Shoemaker, 2013).
_SURPRISES, _CHANCES = roots_hermitenorm(8)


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


def most_telling(belief: Belief, count: int) -> list[int]:
    """By the knowledge gradient (Frazier, Powell and Dayanik, 2009): the expected rise of the best mean.

    Each is chosen as if those before it had been played.
    """
    cross = belief.cross.copy()
    of_tries = belief.of_tries.copy()
    gaps = belief.means - belief.means.max()
    chosen: list[int] = []
    for _ in range(min(count, len(gaps))):
        deviations = np.sqrt(np.maximum(np.diag(of_tries), 1e-300))
        shifts = (cross - cross[gaps.argmax()]) / deviations
        gains = _CHANCES @ (gaps[:, None] + _SURPRISES[:, None, None] * shifts).max(axis=1)
        gains += 1e-6 * np.abs(shifts).mean(axis=0)  # Where no try could change the best, one still informs.
        gains[chosen] = -np.inf
        chosen.append(place := int(gains.argmax()))
        told = of_tries[place] / deviations[place] ** 2
        cross -= np.outer(cross[:, place], told)
        of_tries -= np.outer(of_tries[:, place], told)
    return chosen
