"""When a run without a budget ends, and what it may then claim."""

from typing import NamedTuple

import numpy as np

from isac_dist.learners.auto.returns import RealReturns
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.state import AutoState
from isac_dist.offpolicy.window import Window

CLEAR = 2.0  # Standard errors.
_CHECKED_SHARE = 0.2  # Of a run, that its final check adds.
LEAST_SCALE = 0.1  # Of the returns' deviation, for a start that was already about the best.

CONVERGED = "converged: more simulation would not pay, as three reviews in a row found next to no gain"
HIDDEN_STATE = (
    "cannot tell: the critic sees no more gain, but may be wrong, since earlier steps bear on what follows "
    "in ways that the observation does not show; a fuller observation may allow a better policy"
)
NOTHING_TO_LEARN = "stuck: nearly every episode earned the same, so there is nothing to learn from"
INFEASIBLE = "stuck: nothing feasible was found; the result is what came nearest to the constraints"


class Regrets(NamedTuple):
    """What the critic thinks is lost in an episode."""

    mark: float
    start: float
    """Each of these two against the newest proposal."""
    proposal: float
    """Against the best actions, if its family should be able to take them."""


def is_due(window: Window, mark_episodes: int, settings: Settings) -> bool:
    """When the run has grown by half. A full window learns no more by that, so also when it is replaced."""
    played = window.episodes.numbers[-1] + 1
    return bool(played >= min(settings.review_growth * mark_episodes, mark_episodes + window.capacity))


def review(
    state: AutoState,
    real: RealReturns,
    regrets: Regrets,
    luck: float,
    settings: Settings,
) -> tuple[AutoState, str | None]:
    """The state with a new mark, and the reason to stop if there is one.

    If the steps since the mark have hardly improved on it, several times running, more would not either.
    """
    regret = max(regrets.mark, 0.0)
    record = real.record(state.parameters)
    progress = min(record.mean - real.record(real.start).mean, regrets.start)
    # Under constraints the start may have earned more, by missing them.
    scale = max(progress, LEAST_SCALE * np.sqrt(record.variance), abs(record.mean) * bool(len(state.amounts)))
    tolerance = settings.tolerance * scale
    lead = real.lead(state.parameters, state.mark, luck)
    bound = record.mean - CLEAR * np.sqrt(record.variance / record.episodes)
    # Once the window slides, a policy may beat the mark for ever by going round in circles.
    has_gained = lead.amount > CLEAR * lead.error + tolerance and bound > state.best_bound + tolerance
    sees_no_gain = regret <= tolerance and regrets.proposal <= settings.shortfall * scale
    is_settled = real.is_perfect(state.mark) or (sees_no_gain and state.failures.sum() <= settings.memory / 2)
    is_early = state.episodes < settings.least_episodes
    # Noise alone would make the regret fall as one over the episodes.
    is_closing = regret < state.least_regret / np.sqrt(settings.review_growth)
    state = state._replace(
        mark=state.parameters,
        mark_episodes=state.episodes,
        best_bound=max(state.best_bound, bound) if state.episodes > len(real.returns) else -np.inf,
        calm=(state.calm + 1) * bool(is_settled and not has_gained),
        stalled=(state.stalled + 1) * (not (is_early or has_gained or is_closing)),
        least_regret=regret if is_early or has_gained or is_closing else state.least_regret,
    )
    margin = CLEAR * np.sqrt(luck / (_CHECKED_SHARE * state.episodes))
    is_precise = margin <= settings.precision * max(abs(record.mean), scale)
    is_calm = state.calm >= settings.calm
    has_variety = np.count_nonzero(real.returns != np.median(real.returns)) >= settings.exceptions
    has_given_up = state.stalled >= settings.patience
    if not is_early and is_calm and has_variety and (is_precise or has_given_up):
        return state, CONVERGED
    if not has_given_up:
        return state, None
    if not has_variety:
        return state, NOTHING_TO_LEARN
    if state.failures.sum() > settings.memory / 2:
        return state, "stuck: what the critic proposes earns less in real episodes; a better policy may exist"
    return state, cannot_tell(regret + regrets.proposal)


def cannot_tell(regret: float) -> str:
    return f"cannot tell: real episodes show no more gain, but about {regret:.2g} in each may still be had"
