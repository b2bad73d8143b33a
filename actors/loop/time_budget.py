"""What a budget of seconds still has room for."""

import math
from collections import deque
from collections.abc import Callable, Sequence

from isac_dist.actors.loop.final_check import SHARE, has_default_check
from isac_dist.options.settings import Budget, Options
from isac_dist.storage.store.records import Iteration


class TimeBudget:
    def __init__(
        self, clock: Callable[[], float], options: Options, budget: Budget, latest: Sequence[Iteration]
    ) -> None:
        """`clock` gives the seconds spent, and `latest` are the run's last two updates, if it has any."""
        self._clock = clock
        self._end = budget.max_seconds or math.inf
        self._leaves_time = has_default_check(options)
        self._updates = deque([0.0, 0.0], maxlen=2)
        for row in latest:
            self.note_update(row)

    def note_update(self, row: Iteration) -> None:
        self._updates.append(row.details.get("read_seconds", 0) + row.details.get("update_seconds", 0))

    def allows_update(self, after: float = 0.0) -> bool:
        """Whether one that began this many seconds from now would end in time."""
        return self._clock() + after + self._update_seconds < self._end

    def left_for_learning(self) -> float:
        """Seconds in which episodes can still be played, and learned from."""
        end = self._end / (1 + SHARE) if self._leaves_time else self._end
        return end - self._update_seconds - self._clock()

    def left_for_checking(self) -> float:
        """The outcome takes about as long as an update. A check whose size was given is never cut."""
        return self._end - self._update_seconds - self._clock() if self._leaves_time else math.inf

    @property
    def _update_seconds(self) -> float:
        """The quicker of two, since a process's first update also loads its machine code."""
        return min(self._updates)
