"""The buffers that episodes are played into, and the checks that they pass on their way out."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import MAX_EPISODE_STEPS, MAX_METRICS, Decisions, Episodes
from isac_dist.core.errors import EpisodeError, InputError
from isac_dist.problems.loading import Problem

MAX_EPISODES_AT_ONCE = 4096
MAX_STEPS_AT_ONCE = 65_536
_MAX_EPISODE_BYTES = 2**29
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)

LogProbs = Callable[[Decisions], Array]


class Buffers:
    """Room for MAX_STEPS_AT_ONCE steps and one whole episode more. Pages never written cost no memory."""

    def __init__(self, problem: Problem) -> None:
        seen, done = problem.observation_space, problem.action_space
        self.longest = min(MAX_EPISODE_STEPS, _MAX_EPISODE_BYTES // (seen.width * seen.dtype.itemsize))
        self.stint_rows = min(MAX_STEPS_AT_ONCE, self.longest)
        """No episode begins beyond this row."""
        rows = self.stint_rows + self.longest + 1
        self.observations = np.empty((rows, seen.width), seen.dtype)
        self.actions = np.empty((rows, done.width), done.dtype)
        self.rewards = np.empty(rows)
        self.last_observations = np.empty((MAX_EPISODES_AT_ONCE, seen.width), seen.dtype)
        self.lengths = np.empty(MAX_EPISODES_AT_ONCE, np.int64)
        self.ends = np.empty((MAX_EPISODES_AT_ONCE, 2), bool)  # terminated, truncated
        self.masks: list[Array] = []
        self._metrics: dict[str, Array] = {}
        self._recorded: dict[str, Array] = {}
        """Those of the metrics' columns that have been written since the buffers were cleared."""
        self.progress = np.zeros(2, np.int64)
        """The episodes finished, and the actions chosen, since the buffers were cleared."""
        self._problem = problem

    def clear(self) -> None:
        for column in self._recorded.values():
            column[: self.progress[1]] = 0
        self._recorded = {}
        self.progress[:] = 0
        self.masks = []

    def add_metrics(self, row: int, info: Mapping[Any, Any]) -> None:
        """The plain numbers among a step's `info`."""
        recorded = self._recorded
        for name, value in info.items():
            if type(value) is float or isinstance(value, _NUMBERS):
                if name in recorded:
                    recorded[name][row] = value
                elif isinstance(name, str) and name and name.isprintable():
                    self._begin_metric(name)[row] = value

    def _begin_metric(self, name: str) -> Array:
        if name not in self._metrics:
            if len(self._metrics) == MAX_METRICS:
                raise InputError(f"a run may have {MAX_METRICS:,} metrics, and {name!r} is one more")
            self._metrics[name] = np.zeros(len(self.rewards))
        column = self._recorded[name] = self._metrics[name]
        return column

    def take(
        self, first: int, policy: int, log_probs: LogProbs, crash: EpisodeError | None = None
    ) -> tuple[Episodes, EpisodeError | None]:
        """Copies of the finished episodes up to the first faulty one, and that one's error.

        `crash` is the error that ended the playing. A fault that came before it wins.
        """
        episodes = self._copy(first, policy, unfinished=crash is not None)
        faults = list(self._simulator_faults(episodes))
        if crash:
            faults.append(_Fault(crash, int(episodes.lengths[: crash.episode - first + 1].sum())))
        fault = _earliest(*faults)
        episodes = _cut(episodes, fault)
        if len(episodes):
            episodes = replace(episodes, log_probs=log_probs(episodes.decisions))
            if impossible := _first(episodes, ~np.isfinite(episodes.log_probs), "log_probs"):
                episodes = _cut(episodes, impossible)
                fault = impossible
        if fault is None:
            return episodes, None
        whole = min(fault.error.episode - first, len(episodes))
        if whole < len(episodes):
            fault.error.played = episodes.part(whole, whole + 1)
        return episodes.part(0, whole), fault.error

    def _copy(self, first: int, policy: int, unfinished: bool) -> Episodes:
        count = int(self.progress[0])
        steps = int(self.lengths[:count].sum())
        if unfinished and self.progress[1] > steps:
            self.lengths[count] = self.progress[1] - steps
            steps = int(self.progress[1])
            self.ends[count] = True, False
            self.last_observations[count] = self.observations[steps - 1]
            self.rewards[steps - 1] = 0
            count += 1
        return Episodes(
            numbers=np.arange(first, first + count),
            policies=np.full(count, policy),
            lengths=self.lengths[:count].copy(),
            terminated=self.ends[:count, 0].copy(),
            truncated=self.ends[:count, 1].copy(),
            last_observations=self.last_observations[:count].copy(),
            observations=self.observations[:steps].copy(),
            actions=self.actions[:steps].copy(),
            rewards=self.rewards[:steps].copy(),
            log_probs=np.empty(0),
            masks=np.array(self.masks[:steps]) if self.masks and steps else np.empty((steps, 0), bool),
            metrics={name: column[:steps].copy() for name, column in list(self._recorded.items())},
        )

    def _simulator_faults(self, episodes: Episodes) -> Iterator[_Fault | None]:
        seen, done = self._problem.observation_space, self._problem.action_space
        yield _first(episodes, ~np.isfinite(episodes.rewards), "rewards")
        yield _first(episodes, seen.outside(episodes.observations), "observations")
        yield _first(episodes, done.outside(episodes.actions), "actions")
        for bad, cause in (
            (
                seen.outside(episodes.last_observations),
                "its last observation is not finite or not in its space",
            ),
            (
                ~(episodes.terminated | episodes.truncated),
                f"it had not ended after {self.longest:,} steps. Give the simulator a time limit",
            ),
        ):
            if bad.any():
                place = int(bad.argmax())
                error = EpisodeError(int(episodes.numbers[place]), cause)
                yield _Fault(error, int(episodes.offsets[place + 1]))


class _Fault(NamedTuple):
    error: EpisodeError
    rows: int
    """How many steps, counted over all the episodes, have a sound observation and action."""


_CAUSES = {
    "observations": "the observation at step {} is {}, which is not finite or not in its space",
    "actions": "the policy's action at step {} is {}, which is not finite or not in its space",
    "rewards": "the reward at step {} is {}",
    "log_probs": "the policy gives the action that it took at step {} a log-probability of {}",
}


def _first(episodes: Episodes, bad: Array, column: str) -> _Fault | None:
    if not bad.any():
        return None
    row = int(bad.argmax())
    number = episodes.numbers[np.searchsorted(episodes.offsets, row, "right") - 1]
    value = np.squeeze(getattr(episodes, column)[row])
    error = EpisodeError(int(number), _CAUSES[column].format(episodes.times[row], value))
    return _Fault(error, row + (column == "rewards"))  # A reward comes after its step's action.


def _earliest(*faults: _Fault | None) -> _Fault | None:
    return min(filter(None, faults), key=lambda fault: (fault.error.episode, fault.rows), default=None)


def _cut(episodes: Episodes, fault: _Fault | None) -> Episodes:
    """The steps before the fault. If the faulty episode has any, it terminates there, with no reward."""
    if fault is None:
        return episodes
    count = int(np.searchsorted(episodes.offsets, fault.rows))
    kept = episodes.part(0, count)
    if not count or kept.numbers[-1] != fault.error.episode:
        return kept
    kept = kept.first_steps(fault.rows)
    kept.lengths[-1] = fault.rows - episodes.offsets[count - 1]
    kept.terminated[-1], kept.truncated[-1] = True, False
    kept.last_observations[-1] = kept.observations[-1]
    kept.rewards[-1] = 0
    return kept
