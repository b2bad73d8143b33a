"""Fresh episodes of a run's result, and of its baseline on the same luck: their numbers, and how many."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.batches import Batch
from isac_dist.core.episodes import FIRST_BASELINE, FIRST_CHECK
from isac_dist.learners.catalogue import algorithm
from isac_dist.offpolicy.value.answer import FEWEST_EPISODES
from isac_dist.options.settings import LEAST_WIDTH, Options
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
_TRIFLE = 1 / 3  # Of the episodes so far. So few more would narrow the interval by an eighth.
_MARGIN = 1.5  # A round's episodes may be this much longer than expected, on average.


class Part(NamedTuple):
    """Episodes to play, with their policy's parameters."""

    batch: Batch
    parameters: list[float]
    numbers: range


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

    def rounds(self) -> Iterator[list[Part]]:
        """A round must be stored before the next is asked for.

        The result and the baseline play side by side, and then the result takes the steps that are left.
        """
        result = Part(self._result, self._latest.parameters, self._result.numbers)
        other = self._options.baseline
        has_baseline = isinstance(other, list) and other != result.parameters
        baseline = Part(self._baseline, other if isinstance(other, list) else [], self._baseline.numbers)
        if self._options.fresh:
            yield [result, baseline] if has_baseline else [result]
            return
        steps = int(SHARE * self._latest.steps)
        stop = self._latest.episodes
        recent = self._lengths(range(max(stop - _RECENT_EPISODES, 0), stop))
        own = _Arm(result, recent)
        if has_baseline:
            fitting = min(int(steps / recent.mean()), _MOST_EPISODES)
            pairs = paired(fitting)
            early = self._lengths(range(min(_FIRST_EPISODES, stop)))
            theirs = _Arm(baseline._replace(numbers=baseline.numbers[:pairs]), early)
            reserved = math.ceil(min(fitting - pairs, FEWEST_EPISODES) * recent.mean())
            allowed = min(pairs * _longest(early), steps // 2, steps - reserved)
            yield from self._rounds({own: steps - allowed, theirs: allowed})
            steps -= int(theirs.lengths.sum())
        yield from self._rounds({own: steps})

    def stored(self) -> range:
        """The result's episodes, up to the first that is missing. Later ones would favour short ones."""
        gaps = self._reader.missing(self._result.numbers)
        return range(self._result.first_episode, gaps[0].start) if gaps else self._result.numbers

    def _rounds(self, allowances: dict[_Arm, int]) -> Iterator[list[Part]]:
        """Until no arm's allowance of steps has room for more episodes."""
        time_limit = self._reader.record().description["time_limit"]
        # Many actors would be idle in a round of one episode, or of the last few.
        is_wide = (self._options.width or 0) > LEAST_WIDTH
        for _ in range(_ROUNDS):
            parts = {arm: arm.next_part(steps, time_limit, is_wide) for arm, steps in allowances.items()}
            if not (parts := {arm: part for arm, part in parts.items() if part.numbers}):
                return
            yield list(parts.values())
            if any(self._reader.missing(part.numbers) for part in parts.values()):
                return
            for arm, part in parts.items():
                arm.lengths = np.append(arm.lengths, self._lengths(part.numbers))

    def _lengths(self, numbers: range) -> Array:
        return np.array(self._reader.lengths(numbers), int)


class _Arm:
    """One policy's share of a check. `like` are lengths that hint at those of its episodes."""

    def __init__(self, whole: Part, like: Array) -> None:
        self._whole = whole
        self._like = like
        self.lengths = np.empty(0, int)
        """Of those that it has played."""

    def next_part(self, steps: int, time_limit: int | None, is_wide: bool) -> Part:
        played = len(self.lengths)
        first = _MOST_EPISODES if is_wide else 1
        size = round_size(steps - int(self.lengths.sum()), self._like, self.lengths, time_limit, first)
        is_trifle = is_wide and played >= FEWEST_EPISODES and size < _TRIFLE * played
        return self._whole._replace(numbers=self._whole.numbers[played:][: 0 if is_trifle else size])


def _longest(lengths: Array) -> int:
    """What the next is very unlikely to exceed."""
    return int(lengths.max() + 2 * np.ptp(lengths))


def paired(episodes: int) -> int:
    """How many of a check's episodes the baseline gets. The result's come first, up to a reliable value."""
    if episodes < FEWEST_EPISODES:
        return episodes // 2
    return min(episodes - FEWEST_EPISODES, max(FEWEST_EPISODES, int(_PAIRED * episodes)))


def round_size(
    steps_left: int, learned: Array, checked: Array, time_limit: int | None, first: int = 1
) -> int:
    """How many more episodes are sure, or very likely, to fit in `steps_left`.

    `learned` are the lengths of the learning's last episodes, and `checked` those of the check so far.
    Before any of those, it risks at most `first`.
    """
    worst = min(_longest(np.append(learned, checked)), time_limit or math.inf)
    if steps_left < worst:
        return 0
    # The final policy may play far longer than those before it, so only its own episodes lower this.
    expected = (checked.sum() + worst) / (len(checked) + 1)
    likely = 1 + (steps_left - worst) // min(_MARGIN * expected, worst)
    sure = steps_left // time_limit if time_limit else 0
    return int(max(sure, min(likely, max(_GROWTH * len(checked), first))))
