"""Which critic the stored steps favour."""

import numpy as np

from isac_dist.core.arrays import Array, row_keys
from isac_dist.core.spaces import Space
from isac_dist.learners.auto.critics.base import Critic, Foresight
from isac_dist.learners.auto.critics.counted import CountedCritic
from isac_dist.learners.auto.critics.model import Model
from isac_dist.learners.auto.critics.smooth import SmoothCritic
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.transitions import DistinctSteps


def are_listed(actions: Space, settings: Settings) -> bool:
    return actions.count is not None and actions.count <= settings.listed_actions


def choose_critic(
    steps: DistinctSteps,
    starts: Array,
    seen: Space,
    done: Space,
    foresight: Foresight,
    settings: Settings,
    rng: np.random.Generator,
) -> Critic:
    """Counts, if they are exact or dense, or smoothing clearly misfits them. Otherwise the smooth critic."""
    sample = steps.sample(settings.transitions, rng)
    listed = are_listed(done, settings)
    decisions = len(np.unique(row_keys(sample.observations, sample.actions)))
    # Without repeated decisions, noise cannot be told from misfit.
    may_count = settings.counting and listed and decisions < 0.9 * sample.counts.sum()
    counted = CountedCritic(steps, starts, done, foresight) if may_count else None
    if counted and (
        counted.is_exact or (seen.count and steps.counts.sum() >= settings.dense * counted.pairs)
    ):
        return counted
    model = Model(sample, seen, done, settings, rng)
    allowance = settings.misfit_of_categories if seen.count else settings.misfit_of_quantities
    if counted and _misfits(model, counted, sample, done, allowance):
        return counted
    candidates = done.count if listed else 2 * done.width + 4
    anchors = int(np.clip(settings.candidates // (candidates or 1), *settings.anchors))
    return SmoothCritic(sample, model, foresight, anchors, settings, rng)


def _misfits(
    model: Model, counted: CountedCritic, steps: DistinctSteps, done: Space, allowance: float
) -> bool:
    """The F-test for lack of fit, on the backups of a random policy's values at repeated decisions."""
    outlook = counted.outlook(done.all_rows())
    even = np.full(outlook.rewards.shape, 1 / outlook.rewards.shape[1])
    targets = counted.targets(steps, outlook.evaluate(even, outlook.rewards))
    targets -= targets.mean()
    _, cells = np.unique(row_keys(steps.observations, steps.actions), return_inverse=True)
    tries = np.bincount(cells, steps.counts)[cells]
    means = np.bincount(cells, steps.counts * targets)[cells] / tries
    smoothed = model.smoother.features @ model.smoother.fit(targets[:, None])[:, 0]
    weights = steps.counts * (tries > 1)
    noise = weights @ ((targets - means) ** 2 / np.maximum(tries - 1, 1))
    return bool(weights @ (means - smoothed) ** 2 >= allowance * noise)
