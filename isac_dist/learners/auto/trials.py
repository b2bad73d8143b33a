"""The last word: real returns decide which of the policies that have just played is handed over."""

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.learners.auto.returns import RealReturns
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.state import AutoState, label


def judge(
    state: AutoState, played: list[Array], initial: Array, real: RealReturns, luck: float, settings: Settings
) -> AutoState:
    """With the new incumbent, and the outcome of a proposal's trial.

    A proposal has learned from more steps than the incumbent, so it wins unless it clearly earns less.
    The critic has yet to prove itself against the start, which a few episodes must therefore not favour.
    Any other policy must clearly earn more. Nothing replaces a perfect incumbent.
    """
    incumbent = state.parameters
    failures = state.failures.tolist()
    # The proposal comes last, so that it must also stand up to the others.
    for policy in sorted(played, key=lambda policy: label(policy) in state.proposals):
        lead = real.lead(policy, incumbent, luck)
        if label(policy) in state.proposals:
            is_first = np.array_equal(incumbent, initial) and real.record(policy).episodes < settings.footing
            wins = lead.amount >= (0 if is_first else -settings.rejection * lead.blur)
            failures.append(not wins)
        else:
            wins = lead.amount > settings.upset * lead.error
        if wins and not real.is_perfect(incumbent):
            incumbent = policy
    return state._replace(parameters=incumbent, failures=np.array(failures[-settings.memory :], np.int64))
