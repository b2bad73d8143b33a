"""The last word: real returns decide which of the policies that have just played is handed over."""

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.learners.auto.returns import RealReturns
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.state import AutoState, label


def judge(
    state: AutoState, played: list[Array], real: RealReturns, luck: float, settings: Settings
) -> AutoState:
    """With the new incumbent, and the outcome of a proposal's trial.

    A proposal has learned from more steps than the incumbent, so it wins unless it clearly earns less. While
    its episodes are few, they must also beat the start's. Any other policy must clearly earn more, on more
    than one episode. The start always challenges, and nothing replaces a perfect incumbent.
    """
    incumbent = state.parameters
    failures = state.failures.tolist()
    # The proposal comes last, so that it must also stand up to the others.
    for policy in sorted([real.start, *played], key=lambda policy: label(policy) in state.proposals):
        lead = real.lead(policy, incumbent, luck)
        record = real.record(policy)
        if label(policy) in state.proposals:
            beats_start = (
                record.episodes >= settings.footing or real.lead(policy, real.start, luck).amount >= 0
            )
            wins = beats_start and lead.amount >= -settings.rejection * lead.blur
            failures.append(not wins)
        else:
            wins = record.is_witnessed and lead.amount > settings.upset * lead.error
        if wins and not real.is_perfect(incumbent):
            incumbent = policy
    return state._replace(parameters=incumbent, failures=np.array(failures[-settings.memory :], np.int64))
