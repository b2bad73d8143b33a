"""Whether the observation holds the whole state, as both critics assume.

If it does, the step before says nothing more about what a decision leads to. So what the decision leaves
unexplained of the two is uncorrelated: the generalised covariance measure (Shah and Peters, 2020).
"""

import numpy as np

from isac_dist.core.arrays import Array, row_keys
from isac_dist.core.episodes import Episodes
from isac_dist.core.spaces import Space
from isac_dist.learners.auto.critics.encoding import telling_columns
from isac_dist.learners.auto.critics.model import Model
from isac_dist.learners.auto.settings import LARGEST, Settings
from isac_dist.learners.auto.transitions import DistinctSteps

_TINY = 1e-300


def hidden_share(
    episodes: Episodes, seen: Space, done: Space, settings: Settings, rng: np.random.Generator
) -> float:
    """The most of the variance of a reward or a next observation that the step before is shown to add."""
    episodes = episodes.newest(settings.recalled_steps)
    later = np.flatnonzero(episodes.times > 0)[-settings.recalled_steps :]
    if len(later) < 2:
        return 0.0
    columns = telling_columns(episodes.observations[later], episodes.rewards[later], settings.inputs)
    before = [episodes.rewards, episodes.actions, episodes.observations[:, columns]]
    past = np.column_stack([column[later - 1] for column in before]).astype(float).clip(-LARGEST, LARGEST)
    steps = DistinctSteps.each(episodes).part(later)._replace(others=past)
    model = Model(steps, seen, done, settings, rng)
    fitted = model.fitted
    outcomes = np.column_stack([steps.rewards, steps.continues, model.following])
    surprises = outcomes - np.column_stack([fitted.rewards, fitted.continues, fitted.following])
    surprises = _within_decisions(surprises, steps)
    memories = _within_decisions(past - fitted.others, steps)

    covariances = memories.T @ surprises
    errors = np.sqrt((memories**2).T @ surprises**2)
    shown = (np.abs(covariances) - settings.remembering * errors).clip(0)
    scales = np.outer((memories**2).sum(axis=0), len(later) * outcomes.var(axis=0))
    return float(np.max(shown**2 / (scales + _TINY)))


def _within_decisions(residuals: Array, steps: DistinctSteps) -> Array:
    """Where decisions repeat, their own means take out what a smooth model misfits."""
    _, cells, tries = np.unique(row_keys(steps.observations, steps.actions), False, True, True)
    if len(tries) > len(cells) / 2:
        return residuals
    sums = np.zeros((len(tries), residuals.shape[1]))
    np.add.at(sums, cells, residuals)
    return np.asarray(residuals - (sums / tries[:, None])[cells])
