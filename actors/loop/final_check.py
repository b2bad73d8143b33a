"""Fresh episodes of a run's result, and of its baseline on the same luck: their numbers, and how many."""

import math
from collections.abc import Iterator

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.batches import Batch
from isac_dist.core.episodes import FIRST_BASELINE, FIRST_CHECK
from isac_dist.learners.catalogue import algorithm
from isac_dist.offpolicy.value.answer import FEWEST_EPISODES
from isac_dist.options.settings import Options
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Iteration

SHARE = 1 / 5
"""Of the learning's steps, which the default check may add."""

_MOST_EPISODES = 1000  # The standard error is then 3% of the returns' spread.
_RECENT_EPISODES = 200  # The last episodes of learning, whose lengths are the first guess at the check's.
_FIRST_EPISODES = 4  # Those are the first guess at the baseline's.
_PAIRED = 1 / 5  # Of a large check, the baseline's share. Pairs cancel much of the luck, so few will do.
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
        played = latest.episodes
        self._result = Batch(0, FIRST_CHECK + played * room, room, FIRST_CHECK + played, 1)
        self._baseline = Batch(
            0, FIRST_BASELINE + played * room, room, FIRST_BASELINE + played, 1, self._result.first_episode
        )

    def rounds(self) -> Iterator[tuple[Batch, list[float], range]]:
        """Episodes to play, with their policy. A round must be stored before the next is asked for."""
        result = self._latest.parameters
        baseline = self._options.baseline
        compares = isinstance(baseline, list) and baseline != result
        stop = self._latest.episodes
        steps = int(SHARE * self._latest.steps)
        recent = range(max(stop - _RECENT_EPISODES, 0), stop)
        for numbers in self._rounds(self._result.numbers, steps, recent, compares):
            yield self._result, result, numbers
        if isinstance(baseline, list) and compares:
            count, spent = self._reader.totals(self.stored())
            for numbers in self._rounds(
                self._baseline.numbers[:count], steps - spent, range(_FIRST_EPISODES)
            ):
                yield self._baseline, baseline, numbers

    def stored(self) -> range:
        """The result's episodes, up to the first that is missing. Later ones would favour short ones."""
        gaps = self._reader.missing(self._result.numbers)
        return range(self._result.first_episode, gaps[0].start) if gaps else self._result.numbers

    def _rounds(self, most: range, steps: int, like: range, shares: bool = False) -> Iterator[range]:
        """Of `most`, those that fit in the steps. The episodes `like` hint at their lengths."""
        if self._options.fresh:
            yield most
            return
        learned = self._lengths(like)
        time_limit = self._reader.record().description["time_limit"]
        checked = np.empty(0, int)
        for _ in range(_ROUNDS):
            size = round_size(steps - int(checked.sum()), learned, checked, time_limit)
            if shares:
                fitting = int(steps / (checked if len(checked) else learned).mean())
                size = min(size, max(fitting - paired(fitting) - len(checked), 0))
            if not (numbers := most[len(checked) :][:size]):
                return
            yield numbers
            if self._reader.missing(numbers):
                return
            checked = np.append(checked, self._lengths(numbers))

    def _lengths(self, numbers: range) -> Array:
        return np.array(self._reader.lengths(numbers), int)


def paired(episodes: int) -> int:
    """How many of a check's episodes the baseline gets. The result's come first, up to a reliable value."""
    if episodes < FEWEST_EPISODES:
        return episodes // 2
    return min(episodes - FEWEST_EPISODES, max(FEWEST_EPISODES, int(_PAIRED * episodes)))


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
