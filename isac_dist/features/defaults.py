"""The features that a critic gets when the user names none."""

from isac_dist.core.monomials import count_products
from isac_dist.core.spaces import Space
from isac_dist.features.families import JOINT_STATES

_FEW_TERMS = 40
_WIDEST = 256  # With more columns, a weight for each costs more than a few random features do.


def default_features(space: Space, time_limit: int | None) -> str:
    """Few, for a critic that is fitted without a penalty."""
    parts = _one_hot(space)
    if not parts or not space.categorical.all():
        parts.append(_polynomial(space))
    return "+".join(parts + _time(time_limit))


def evaluation_features(space: Space, time_limit: int | None) -> str:
    """For one that is fitted anew for each of many policies."""
    if space.width > _WIDEST:
        return "+".join(["fourier", *_time(time_limit)])
    return default_features(space, time_limit)


def _one_hot(space: Space) -> list[str]:
    return ["one-hot"] if space.categorical.any() and space.levels.sum() <= JOINT_STATES else []


def _polynomial(space: Space) -> str:
    """The highest degree, up to 3, that has few terms."""
    degrees = [degree for degree in (2, 3) if count_products(space.width, degree) < _FEW_TERMS]
    return f"polynomial:{max(degrees, default=1)}"


def _time(time_limit: int | None) -> list[str]:
    return [] if time_limit is None else ["time"]
