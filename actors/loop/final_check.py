"""Fresh episodes of a run's result, and of its baseline on the same luck: their numbers, and how many."""

import math
from collections.abc import Generator, Iterator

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


type Round = tuple[Batch, list[float], range]
"""Episodes to play, with their policy's parameters."""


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

    def rounds(self) -> Iterator[Round]:
        """A round must be stored before the next is asked for.

        The result plays enough for the pairs, then the baseline, and then the result takes what is left.
        """
        result = self._latest.parameters
        baseline = self._options.baseline
        other = baseline if isinstance(baseline, list) and baseline != result else None
        if self._options.fresh:
            yield self._result, result, self._result.numbers
            yield from [(self._baseline, other, self._baseline.numbers)] if other else ()
            return
        steps = int(SHARE * self._latest.steps)
        stop = self._latest.episodes
        recent = self._lengths(range(max(stop - _RECENT_EPISODES, 0), stop))
        own = np.empty(0, int)
        if other:
            fitting = min(int(steps / recent.mean()), _MOST_EPISODES)
            first = max(paired(fitting), min(fitting - paired(fitting), FEWEST_EPISODES))
            own = yield from self._rounds(self._result, result, first, steps, recent, own)
            pairs = min(paired(int(steps / own.mean())), len(own)) if len(own) else 0
            early = self._lengths(range(_FIRST_EPISODES))
            allowed = min(steps - int(own.sum()), steps // 2)
            steps -= int(
                (yield from self._rounds(self._baseline, other, pairs, allowed, early, own[:0])).sum()
            )
        yield from self._rounds(self._result, result, _MOST_EPISODES, steps, recent, own)

    def stored(self) -> range:
        """The result's episodes, up to the first that is missing. Later ones would favour short ones."""
        gaps = self._reader.missing(self._result.numbers)
        return range(self._result.first_episode, gaps[0].start) if gaps else self._result.numbers

    def _rounds(
        self, batch: Batch, parameters: list[float], most: int, steps: int, like: Array, checked: Array
    ) -> Generator[Round, None, Array]:
        """Until it has the `most` episodes, or no more fit in the steps. Returns the lengths of all of them.

        `checked` are the lengths of those that it has already, and `like` hint at the others'.
        """
        time_limit = self._reader.record().description["time_limit"]
        for _ in range(_ROUNDS):
            size = round_size(steps - int(checked.sum()), like, checked, time_limit)
            if not (numbers := batch.numbers[len(checked) : most][:size]):
                break
            yield batch, parameters, numbers
            if self._reader.missing(numbers):
                break
            checked = np.append(checked, self._lengths(numbers))
        return checked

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
