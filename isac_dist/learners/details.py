"""What optimising learners store with an update for `isac report` to draw."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.offpolicy.weights import normalised
from isac_dist.offpolicy.window import Weighted, Window

_PROFILE_EVERY = 10
_OFFSETS = np.array([-1.5, -1, -0.5, 0, 0.5, 1, 1.5])  # In deviations of an episode's log-weight.
_LISTED_PARAMETERS = 32


def details(
    window: Window,
    weighted: Weighted,
    parameters: Array,
    direction: Array,
    value: Callable[[Array], float],
    update: int,
) -> dict[str, Any]:
    """`value` maps log-weights to an estimate. Every few updates it is taken along `direction`."""
    weights = normalised(weighted.log_weights)
    policies = window.episodes.policies
    found: dict[str, Any] = {"old_share": float(weights[policies != policies[-1]].sum())}
    length = float(np.linalg.norm(direction))
    if (update % _PROFILE_EVERY and update > 1) or not 0 < length < math.inf:
        return found
    unit = np.ones(1) if len(direction) == 1 else direction / length
    with np.errstate(over="ignore", invalid="ignore"):  # Another policy's episodes may be wild.
        spread = math.sqrt(weights @ weighted.scores.push(unit) ** 2)
    if not 1e-150 < spread < math.inf:
        return found
    offsets = _OFFSETS / spread
    values = [value((window.weigh(parameters + x * unit) if x else weighted).log_weights) for x in offsets]
    profile = {"offsets": offsets.tolist(), "values": values}
    profile |= {"direction": unit.tolist()} if len(unit) <= _LISTED_PARAMETERS else {}
    profile |= {"centre": float(parameters[0])} if len(unit) == 1 else {}
    return found | ({"profile": profile} if np.isfinite(values).all() else {})
