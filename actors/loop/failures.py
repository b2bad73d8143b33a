"""What becomes of an episode that fails: the run stops, or it is skipped, or it ends with a given reward."""

import logging
import shlex
from collections import Counter
from dataclasses import replace

import numpy as np

from isac_dist.core.episodes import ATTEMPT_STRIDE, FIRST_SPARE_RESET, Episodes
from isac_dist.core.errors import EpisodeError
from isac_dist.core.streams import Streams
from isac_dist.options.settings import Placement
from isac_dist.storage.store import failures
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Failure
from isac_dist.storage.store.writer import RunWriter

_MOST_IN_A_ROW = 20  # If half of all episodes fail, one in a million begins such a row.
_MOST_TOLD = 5

_log = logging.getLogger(__name__)


class FailureHandler:
    def __init__(
        self, reader: RunReader, writer: RunWriter, placement: Placement, streams: Streams | None
    ) -> None:
        """`streams` gives the seeds of a simulator whose `reset` takes one."""
        self.passes = placement.passes_failures
        self.cause_of_death = "its process died"
        if placement.step_timeout:
            self.cause_of_death += ", or was killed in a step that outlasted --step-timeout"
        self._reader = reader
        self._writer = writer
        self._rule = placement.on_failure
        self._streams = streams
        self._skips: Counter[int] = Counter()
        self._ended: set[int] = set()
        earlier = failures.counts(reader)
        self._earlier = earlier.skipped + earlier.ended

    @property
    def count(self) -> int:
        """The failures that the run has gone past, over all its owners."""
        return self._earlier + self._skips.total() + len(self._ended)

    def handle(self, error: EpisodeError, attempt: int, iteration: int | None) -> None:
        """Store the failure, and the episode if the rule ends it. Raises the error if the run is to stop.

        The reward belongs to a step, so an episode that failed before its first action is skipped instead.
        """
        failure = self._failure(error, attempt)
        ended = self._with_reward(error.played)
        if not self.passes or self._in_a_row(error.episode, ended is not None) >= _MOST_IN_A_ROW:
            self._writer.add_failure(failure)
            raise self._with_advice(error, failure)
        if ended is None:
            self._writer.add_failure(failure._replace(handling="skipped"))
            self._skips[error.episode] += 1
            self._tell(error, "It is skipped, and played again on other random numbers.")
        else:
            self._writer.add_failure(failure._replace(handling="ended"), ended, iteration)
            self._ended.add(error.episode)
            self._tell(error, f"It ends there, with the reward {self._rule:g}.")

    def stop_probe(self, error: EpisodeError) -> EpisodeError:
        """The error to raise for a spare reset, which is stored, or for the replay of a sound episode."""
        failure = self._failure(error, 0)
        if FIRST_SPARE_RESET <= error.episode < ATTEMPT_STRIDE:
            self._writer.add_failure(failure)
        return self._with_advice(error, failure)

    def _with_advice(self, error: EpisodeError, failure: Failure) -> EpisodeError:
        seed = "" if failure.seed is None else f"It began with reset(seed={failure.seed}). "
        resume = shlex.join(["isac", "resume", self._reader.name])
        if self.passes:
            ways_on = f"Nearly every episode fails: this makes {_MOST_IN_A_ROW} in a row."
        else:
            ways_on = (
                "To go on past failures, resume with --on-failure skip, which leaves such episodes out, or "
                "with --on-failure REWARD, which ends them with that reward."
            )
        error.advice = (
            f"{seed}{ways_on} Every stored episode is kept. To replay it in one process: {resume} --workers 0"
        )
        return error

    def _failure(self, error: EpisodeError, attempt: int) -> Failure:
        stream = error.episode + attempt * ATTEMPT_STRIDE if error.stream is None else error.stream
        seed = self._streams.reset_seed(stream) if self._streams else None
        step = None if error.played is None else error.played.steps - 1
        return Failure(error.episode, attempt, "stopped", error.cause, seed, step)

    def _with_reward(self, played: Episodes | None) -> Episodes | None:
        if played is None or not isinstance(self._rule, float):
            return None
        rewards = np.append(played.rewards[:-1], self._rule)
        return replace(played, rewards=rewards, terminated=np.ones(1, bool), truncated=np.zeros(1, bool))

    def _in_a_row(self, episode: int, ends: bool) -> int:
        """By number and not by time, since with many workers quick failures arrive before slow successes."""
        if not ends:
            return self._skips[episode] + 1
        first = last = episode
        while first - 1 in self._ended:
            first -= 1
        while last + 1 in self._ended:
            last += 1
        return last - first + 1

    def _tell(self, error: EpisodeError, consequence: str) -> None:
        told = self.count - self._earlier
        if told <= _MOST_TOLD:
            rest = " Further failures are only counted, and listed in the table `failures`."
            _log.warning("%s %s%s", error, consequence, rest if told == _MOST_TOLD else "")
