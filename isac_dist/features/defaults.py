"""The features that a critic gets when the user names none."""

from isac_dist.core.monomials import count_products
from isac_dist.core.spaces import Space
from isac_dist.features.families import JOINT_STATES

_WIDEST = 256  # With more columns, a weight for each costs more than a few random features do.


def default_features(space: Space, time_limit: int | None) -> str:
    """Few, for a critic that is fitted without a penalty."""
    parts = _one_hot(space)
    if not parts or not space.categorical.all():
        parts.append(_polynomial(space, cubic_below=40, quadratic_below=40))
    return "+".join(parts + _time(time_limit))


def evaluation_features(space: Space, time_limit: int | None) -> str:
    """For one that is fitted anew for each of many policies."""
    if space.width > _WIDEST:
        return "+".join(["fourier", *_time(time_limit)])
    return default_features(space, time_limit)


def ridge_features(space: Space) -> str:
    """Many, the smoothest first, for one whose penalty chooses among them."""
    parts = [_polynomial(space, cubic_below=10, quadratic_below=70), *_one_hot(space)]
    return "+".join(parts if can_be_exact(space) else [*parts, "fourier:80"])


def can_be_exact(space: Space) -> bool:
    """Whether these features have a weight for every observation."""
    return space.count is not None and space.count <= JOINT_STATES


def _one_hot(space: Space) -> list[str]:
    return ["one-hot"] if space.categorical.any() and space.levels.sum() <= JOINT_STATES else []


def _polynomial(space: Space, cubic_below: int, quadratic_below: int) -> str:
    """The highest degree that has fewer terms than its limit."""
    if count_products(space.width, 3) < cubic_below:
        return "polynomial:3"
    return "polynomial:2" if count_products(space.width, 2) < quadratic_below else "polynomial:1"


def _time(time_limit: int | None) -> list[str]:
    return [] if time_limit is None else ["time"]
