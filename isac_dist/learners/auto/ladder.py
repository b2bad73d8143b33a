"""How far to trust the critic: the least λ that the episodes' real returns do not contradict."""

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.learners.auto import evidence
from isac_dist.learners.auto.update import Position
from isac_dist.learners.base import State

LADDER = (0.0, 0.9, 0.97, 1.0)
_STEPS_BEFORE_TRUST = 2000
# A doubtful critic's bias can be too small for any test, so it loses a rung at each of these counts of steps.
_STEPS_OF_DOUBT = (0, 30_000, 300_000)


def start(can_be_exact: bool) -> State:
    return {
        "trusted": np.array(can_be_exact),
        "calm": np.array(False),
        "forced_rung": np.array(0),
        "forced_at": np.array(0),
    }


def choose(state: State, position: Position, can_be_exact: bool) -> tuple[State, float]:
    """The changes to the state, and λ. A rung that was forced stands until the data has doubled."""
    calm = not can_be_exact and state["steps"] >= _STEPS_BEFORE_TRUST and _errors_are_noise(position)
    trusted = can_be_exact or (calm and state["calm"])
    lowest = 0 if trusted else int(np.searchsorted(_STEPS_OF_DOUBT, state["steps"]))
    forced = int(state["forced_rung"])
    reviewing = forced and state["steps"] >= 2 * state["forced_at"]

    def gradients(rung: int) -> Array:
        return position.geometry.whiten(position.gradients(LADDER[rung]))

    rung = began = max(forced, lowest)
    if reviewing and rung > lowest and evidence.significance(gradients(rung) - gradients(rung - 1)) < 1:
        rung -= 1
    while any(
        evidence.contradicts(gradients(higher), gradients(rung)) for higher in range(rung + 1, len(LADDER))
    ):
        rung += 1
    changes = {"trusted": np.array(trusted), "calm": np.array(calm)}
    if reviewing or rung > began:
        changes |= {"forced_rung": np.array(rung * (rung > lowest)), "forced_at": state["steps"]}
    return changes, LADDER[rung]


def _errors_are_noise(position: Position) -> bool:
    """Whether TD errors are uncorrelated in time, as a right critic's are: summed, they grow no faster."""
    one_step, summed = (position.advantages(lambda_).deviation for lambda_ in LADDER[:2])
    return summed**2 * (1 - LADDER[1] ** 2) <= one_step**2
