"""Fresh episodes of a run's final policy: which numbers they have, and how many the run can afford."""

import math
from collections.abc import Iterator

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.batches import Batch
from isac_dist.core.episodes import FIRST_CHECK
from isac_dist.learners.catalogue import algorithm
from isac_dist.options.settings import Options
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Iteration

SHARE = 1 / 5
"""Of the learning's steps, which the default check may add."""

_MOST_EPISODES = 1000  # The standard error is then 3% of the returns' spread.
_RECENT_EPISODES = 200  # The last episodes of learning, whose lengths are the first guess at the check's.
_ROUNDS = 8  # Each ends with the workers waiting for its slowest episode.
_GROWTH = 8  # A round has at most this many episodes for each whose length has been seen.
_MARGIN = 1.5  # A round's episodes may be this much longer than expected, on average.


def has_default_check(options: Options) -> bool:
    return options.fresh is None and algorithm(options.algorithm).optimises


class FinalCheck:
    """It is numbered by how far the run has come, and sized by stored lengths, so it repeats to the bit."""

    def __init__(self, reader: RunReader, options: Options, latest: Iteration) -> None:
        self._reader = reader
        self._options = options
        self._latest = latest
        room = options.fresh or _MOST_EPISODES
        self.batch = Batch(0, FIRST_CHECK + latest.episodes * room, room, FIRST_CHECK + latest.episodes, 1)

    def rounds(self) -> Iterator[range]:
        """The episodes to play. A round must be stored before the next is asked for, or it is the last."""
        if self._options.fresh:
            yield self.batch.numbers
            return
        stop = self._latest.episodes
        learned = self._lengths(range(max(stop - _RECENT_EPISODES, 0), stop))
        time_limit = self._reader.record().description["time_limit"]
        checked = np.empty(0, int)
        for _ in range(_ROUNDS):
            steps_left = int(SHARE * self._latest.steps - checked.sum())
            numbers = self.batch.numbers[len(checked) :][
                : round_size(steps_left, learned, checked, time_limit)
            ]
            if not numbers:
                return
            yield numbers
            if self._reader.missing(numbers):
                return
            checked = np.append(checked, self._lengths(numbers))

    def stored(self) -> range:
        """Its episodes up to the first that is missing. Later ones would favour those that end soon."""
        gaps = self._reader.missing(self.batch.numbers)
        return range(self.batch.first_episode, gaps[0].start) if gaps else self.batch.numbers

    def _lengths(self, numbers: range) -> Array:
        return np.array(self._reader.lengths(numbers), int)


def round_size(steps_left: int, learned: Array, checked: Array, time_limit: int | None) -> int:
    """How many more episodes are sure, or very likely, to fit in `steps_left`.

    `learned` are the lengths of the learning's last episodes, and `checked` those of the check so far.
    """
    seen = np.append(learned, checked)
    worst = min(seen.max() + 2 * np.ptp(seen), time_limit or math.inf)
    if steps_left < worst:
        return 0
    # The final policy may play far longer than those before it, so only its own episodes lower this.
    expected = (checked.sum() + worst) / (len(checked) + 1)
    likely = 1 + (steps_left - worst) // min(_MARGIN * expected, worst)
    sure = steps_left // time_limit if time_limit else 0
    return int(max(sure, min(likely, _GROWTH * len(checked) or 1)))
