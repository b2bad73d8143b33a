"""What the result does: its action against the one or two observations that explain it best."""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import FIRST_BASELINE, FIRST_CHECK, Episodes
from isac_dist.core.spaces import Space
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import RunRecord

_STEPS = 4000
_BINS = 12  # Of a column, in telling what it explains.
_WORTH_A_SECOND = 0.1  # The share of the action's variance that a second column must add.


class Behaviour(NamedTuple):
    """Each table has a row a step: one or two columns of the observation, and then one of the action."""

    labels: list[str]
    steps: Array
    baseline: Array | None


def behaviour(reader: RunReader, record: RunRecord, played: int) -> Behaviour | None:
    """From the final check after so many episodes, if there is one and it holds decisions."""
    result, baseline = (_steps(reader, first + played) for first in (FIRST_CHECK, FIRST_BASELINE))
    if result is None or record.options["policy"] == "none":
        return None
    seen, done = Space(record.description["observation_space"]), Space(record.description["action_space"])
    acted = int(result.actions.std(axis=0).argmax())
    action = result.actions[:, acted].astype(float)
    bins = np.array([_binned(column) for column in result.observations.T])
    first = int(np.argmax([_explained(own, action) for own in bins]))
    together = np.array([_explained(bins[first] * (_BINS + 1) + own, action) for own in bins])
    columns = [first, int(together.argmax())][: 1 + (together.max() - together[first] > _WORTH_A_SECOND)]

    def table(episodes: Episodes) -> Array:
        return np.column_stack([episodes.observations[:, columns], episodes.actions[:, acted]]).astype(float)

    labels = [*(seen.label(column, "observation") for column in columns), done.label(acted, "action")]
    return Behaviour(labels, table(result), None if baseline is None else table(baseline))


def _steps(reader: RunReader, policy: int) -> Episodes | None:
    episodes = next(reader.stretches(reader.played_by(policy), 2**19), None)
    return episodes and episodes.first_steps(_STEPS)


def _binned(values: Array) -> Array:
    return np.searchsorted(np.quantile(values.astype(float), np.arange(1, _BINS) / _BINS), values)


def _explained(bins: Array, action: Array) -> float:
    """The share of its variance, adjusted for the number of bins."""
    _, places, counts = np.unique(bins, return_inverse=True, return_counts=True)
    left = action - (np.bincount(places, action) / counts)[places]
    return float(1 - left @ left / max(len(action) - len(counts), 1) / (action.var() or 1))
