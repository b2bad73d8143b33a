"""How episodes end, as a critic should count it."""

from dataclasses import replace

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Episodes
from isac_dist.learners.auto.critics.base import Foresight
from isac_dist.learners.auto.settings import Settings


def foresight_of(episodes: Episodes, weights: Array, gamma: float, settings: Settings) -> Foresight:
    """A time limit counts as a chance, at each step, of a cut-off. The episodes' `weights` sum to 1."""
    # Even without one, a sooner reward is a little better: as if a tenth of an episode had been cut off.
    hazard = weights @ ~episodes.terminated / (weights @ episodes.lengths) + 0.1 / episodes.steps
    horizon = min(3 * int(episodes.lengths.max()), settings.horizon)
    return Foresight(gamma * max(1 - hazard, 0.0), horizon)


def with_time_limits(episodes: Episodes, settings: Settings) -> Episodes:
    """A model's episodes as cut off by the clock, unless their last decisions are unlike the others.

    To a critic that cannot see it coming, an end is noise as large as all the rewards that it cuts off.
    """
    ends = episodes.offsets[1:] - 1
    if episodes.steps < 2 * len(ends):
        return episodes
    columns = np.hstack([episodes.observations, episodes.actions])
    ranks = np.column_stack([_ranks(column) for column in columns.T])
    # In each column, whether the last rows are high or low, and whether they are extreme.
    signs = np.hstack([ranks, np.abs(ranks) - np.abs(ranks).mean(axis=0)])
    errors = signs.std(axis=0) / np.sqrt(len(ends))
    # A start leaves small traces on any run of steps, which many episodes would find.
    allowed = np.maximum(settings.foreseen * errors, signs.std(axis=0) / 2)
    if (np.abs(signs[ends].mean(axis=0)) > allowed).any():
        return episodes
    return replace(episodes, terminated=np.zeros(len(ends), bool))


def _ranks(values: Array) -> Array:
    """With ties averaged, and a mean of 0. Importing SciPy's would add half a second to every run."""
    ordered = np.sort(values)
    return np.asarray(
        (ordered.searchsorted(values) + ordered.searchsorted(values, "right") - len(values)) / 2
    )
