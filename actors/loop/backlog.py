"""The episodes still to be played, handed out in pieces as simulators come free."""

import bisect
import math
from collections import Counter

from isac_dist.actors.workers.messages import Simulate, Simulated
from isac_dist.core.batches import Batch

# A piece is long enough to be worth a call and a write, and short enough to leave the driver responsive.
_SHORTEST_SECONDS = 0.02
_LONGEST_SECONDS = 1.0
_CALL_SECONDS = 0.004  # Twice what a call costs the driver, most of it in Ray. See benchmarks/ceilings.py.
_MEMORY = 0.7  # The weight of earlier timings beside each new one.


class Backlog:
    def __init__(self, episode_seconds: float = 0.0) -> None:
        """`episode_seconds` is what an episode is taken to need until one has been timed."""
        self._guess = episode_seconds
        self._waiting: list[Simulate] = []
        self._unfinished: Counter[int] = Counter()
        self._episodes = 0.0
        self._seconds = 0.0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    @property
    def episode_seconds(self) -> float:
        return self._seconds / self._episodes if self._episodes else self._guess

    def clear(self) -> None:
        self._waiting.clear()
        self._unfinished.clear()

    def add(self, piece: Simulate) -> None:
        bisect.insort(self._waiting, piece, key=lambda waiting: waiting.numbers.start)
        self._unfinished[piece.batch.iteration] += len(piece.numbers)

    def is_finished(self, batch: Batch) -> bool:
        return batch.iteration not in self._unfinished

    def take(self, simulators: int, seconds_left: float = math.inf) -> Simulate:
        """Pieces shrink as a batch runs out, so that the simulators finish together."""
        piece = self._waiting[0]
        per_second = self._episodes / self._seconds if self._seconds else 0.0
        # A lone simulator takes all. Among many, each takes about a third of its share, as in guided
        # self-scheduling, so that a slow piece leaves the others something to do.
        share = len(piece.numbers) / (3 * simulators - 2)
        # The driver must be back before a piece ends, from serving all the others or the whole batch.
        work = piece.batch.episodes * self.episode_seconds
        shortest = max(min(simulators * _CALL_SECONDS, math.sqrt(work * _CALL_SECONDS)), _SHORTEST_SECONDS)
        fewest = per_second * shortest
        longest = min(max(_LONGEST_SECONDS, shortest), max(seconds_left, 0) / 2)
        most = min(per_second * longest, piece.largest)
        size = int(max(min(max(share, fewest), most), 1))
        self._waiting[:1] = [piece._replace(numbers=piece.numbers[size:])] if piece.numbers[size:] else []
        return piece._replace(numbers=piece.numbers[:size])

    def settle(self, piece: Simulate, timing: Simulated | None = None) -> None:
        """The piece is no longer out: it was played, or what it lacks has been added again."""
        self._unfinished[piece.batch.iteration] -= len(piece.numbers)
        if not self._unfinished[piece.batch.iteration]:
            del self._unfinished[piece.batch.iteration]
        if timing:
            self._episodes = _MEMORY * self._episodes + timing.episodes
            self._seconds = _MEMORY * self._seconds + timing.seconds
