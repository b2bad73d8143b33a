"""The episodes still to be played, handed out in pieces as simulators come free."""

import bisect
import math
from collections import Counter
from typing import NamedTuple

from isac_dist.actors.workers.messages import Simulated
from isac_dist.storage.store.records import Batch

# A piece is long enough to be worth a call and a write, and short enough to leave the driver responsive.
_SHORTEST_SECONDS = 0.02
_LONGEST_SECONDS = 1.0


class Piece(NamedTuple):
    batch: Batch
    numbers: range
    largest: float = math.inf
    """At most this many of its episodes are handed out together."""
    attempt: int = 0
    """How often its episode has been skipped. If ever, it has only one."""


class Backlog:
    def __init__(self, episode_seconds: float = 0.0) -> None:
        """`episode_seconds` is what an episode is taken to need until one has been timed."""
        self._guess = episode_seconds
        self._waiting: list[Piece] = []
        self._unfinished: Counter[int] = Counter()
        self._episodes, self._seconds = 0.0, 0.0

    def __bool__(self) -> bool:
        return bool(self._waiting)

    @property
    def episode_seconds(self) -> float:
        return self._seconds / self._episodes if self._episodes else self._guess

    def clear(self) -> None:
        self._waiting.clear()
        self._unfinished.clear()

    def add(self, piece: Piece) -> None:
        bisect.insort(self._waiting, piece, key=lambda waiting: waiting.numbers.start)
        self._unfinished[piece.batch.iteration] += len(piece.numbers)

    def is_finished(self, batch: Batch) -> bool:
        return batch.iteration not in self._unfinished

    def take(self, simulators: int, seconds_left: float = math.inf) -> Piece:
        """Pieces shrink as a batch runs out, so that the simulators finish together."""
        piece = self._waiting[0]
        rate = self._episodes / self._seconds if self._seconds else 0.0
        fair = len(piece.numbers) / (3 * simulators - 2)
        most = min(rate * min(_LONGEST_SECONDS, max(seconds_left, 0) / 2), piece.largest)
        size = int(max(min(max(fair, rate * _SHORTEST_SECONDS), most), 1))
        self._waiting[:1] = [piece._replace(numbers=piece.numbers[size:])] if piece.numbers[size:] else []
        return piece._replace(numbers=piece.numbers[:size])

    def settle(self, piece: Piece, timing: Simulated | None = None) -> None:
        """The piece is no longer out: it was played, or what it lacks has been added again."""
        self._unfinished[piece.batch.iteration] -= len(piece.numbers)
        if not self._unfinished[piece.batch.iteration]:
            del self._unfinished[piece.batch.iteration]
        if timing:
            self._episodes = 0.7 * self._episodes + timing.episodes
            self._seconds = 0.7 * self._seconds + timing.seconds
