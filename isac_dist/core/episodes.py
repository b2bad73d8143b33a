"""Whole episodes as columns: the one form in which they are simulated, stored and learned from."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, offsets_of, run_sums, stretches

MAX_EPISODE_STEPS = 1_000_000
MAX_METRICS = 1000
FIRST_CHECK = 10**12  # Episodes that only check a result, and their policies, are numbered from here.
FIRST_BASELINE = 15 * 10**11  # Likewise the baseline's episodes in such a check.
FIRST_SPARE_RESET = 2 * 10**12  # Resets that begin no episode take numbers that no episode has.
ATTEMPT_STRIDE = 10**13  # A skipped episode is played again on the random numbers of the one this far on.

PER_EPISODE = ("numbers", "policies", "lengths", "terminated", "truncated", "last_observations")
PER_STEP = ("observations", "actions", "rewards", "log_probs", "masks")


class Decisions(NamedTuple):
    """What a policy saw and did: observations [n, d], actions [n, k], and masks [n, choices or 0]."""

    observations: Array
    actions: Array
    masks: Array
    first: Array
    """Whether each is the first of its episode."""

    @classmethod
    def plain(cls, observations: Array, actions: Array) -> Decisions:
        return cls(observations, actions, np.empty((len(actions), 0), bool), np.zeros(len(actions), bool))

    @classmethod
    def several(cls, observations: Array, masks: Array, actions: Array) -> Decisions:
        """Each observation with each of its own actions [n, k, width] in turn."""
        n, k, width = actions.shape
        seen, masks = (np.repeat(column, k, axis=0) for column in (observations, masks))
        return cls(seen, actions.reshape(n * k, width), masks, np.zeros(n * k, bool))

    def part(self, rows: slice | Array) -> Decisions:
        return Decisions(*(column[rows] for column in self))


@dataclass(frozen=True)
class Episodes:
    """The fields of PER_EPISODE have a row an episode; those of PER_STEP a row a step, in order.

    `masks` has no columns unless the simulator forbids actions.
    """

    numbers: Array
    policies: Array
    lengths: Array
    terminated: Array
    truncated: Array
    last_observations: Array
    observations: Array
    actions: Array
    rewards: Array
    log_probs: Array
    masks: Array
    metrics: Mapping[str, Array] = field(default_factory=dict)
    """A number a step, under each name that any of the steps recorded."""
    scenarios: Array | None = None
    """Where policies are compared on common random numbers: the number of each episode's random streams."""

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def offsets(self) -> Array:
        return offsets_of(self.lengths)

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def nbytes(self) -> int:
        metrics = len(self.metrics) * self.rewards.nbytes
        return int(sum(getattr(self, name).nbytes for name in PER_EPISODE + PER_STEP) + metrics)

    @property
    def streams(self) -> Array:
        """Episodes with equal numbers here had the same luck."""
        return self.numbers if self.scenarios is None else self.scenarios

    def metric(self, name: str) -> Array:
        return self.metrics[name] if name in self.metrics else np.zeros(self.steps)

    @cached_property
    def decisions(self) -> Decisions:
        first = np.zeros(self.steps, bool)
        first[self.offsets[:-1]] = True
        return Decisions(self.observations, self.actions, self.masks, first)

    @property
    def first_observations(self) -> Array:
        return np.asarray(self.observations[self.offsets[:-1]])

    @cached_property
    def times(self) -> Array:
        """Each step's place in its episode."""
        return np.asarray(np.arange(self.steps) - np.repeat(self.offsets[:-1], self.lengths))

    def next_observations(self) -> Array:
        following = np.roll(self.observations, -1, axis=0)
        following[self.offsets[1:] - 1] = self.last_observations
        return following

    def returns(self, gamma: float = 1.0) -> Array:
        return run_sums(self.rewards if gamma == 1 else self.rewards * gamma**self.times, self.offsets)

    def part(self, start: int, stop: int) -> Episodes:
        """The episodes at places start to stop, as views."""
        return self._rows(slice(start, stop), slice(self.offsets[start], self.offsets[stop]))

    def newest(self, steps: int) -> Episodes:
        """The last episodes that fit in so many steps, and at least one."""
        return self.part(int(np.searchsorted(self.offsets[:-2], self.steps - steps)), len(self))

    def chosen(self, places: Array) -> Episodes:
        return self._rows(places, self.steps_of(places)[0])

    def first_steps(self, count: int) -> Episodes:
        """With only so many rows of steps. The caller mends the last episode."""
        return self._rows(slice(None), slice(count))

    def _rows(self, episodes: slice | Array, steps: slice | Array) -> Episodes:
        return Episodes(
            **{name: getattr(self, name)[episodes] for name in PER_EPISODE},
            **{name: getattr(self, name)[steps] for name in PER_STEP},
            metrics={name: values[steps] for name, values in self.metrics.items()},
            scenarios=None if self.scenarios is None else self.scenarios[episodes],
        )

    def steps_of(self, places: Array) -> tuple[Array, Array]:
        """The places of these episodes' steps, and the episodes' offsets among those."""
        lengths = self.lengths[places]
        offsets = offsets_of(lengths)
        return np.arange(offsets[-1]) + np.repeat(self.offsets[places] - offsets[:-1], lengths), offsets

    def pieces(self, steps: int) -> Iterator[tuple[slice, Episodes]]:
        """Consecutive parts of about this many steps, each with its places."""
        for start, stop in stretches(self.offsets[:-1] // max(steps, 1)):
            yield slice(start, stop), self.part(start, stop)

    def with_masks(self, choices: int) -> Episodes:
        """With masks that allow all, if it has none. A run may have begun before its masks were read."""
        if self.masks.shape[1] >= choices:
            return self
        return replace(self, masks=np.ones((self.steps, choices), bool))

    @staticmethod
    def join(parts: Sequence[Episodes]) -> Episodes:
        if len(parts) == 1:
            return parts[0]
        choices = max(part.masks.shape[1] for part in parts)
        parts = [part.with_masks(choices) for part in parts]
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in PER_EPISODE + PER_STEP
        }
        names = dict.fromkeys(name for part in parts for name in part.metrics)
        columns["metrics"] = {name: np.concatenate([part.metric(name) for part in parts]) for name in names}
        if any(part.scenarios is not None for part in parts):
            columns["scenarios"] = np.concatenate([part.streams for part in parts])
        return Episodes(**columns)


class Recording(NamedTuple):
    """Episodes, each under the number whose random streams it was played on."""

    episodes: Episodes
    cut: Container[int] = ()
    """The numbers of those that the simulator did not end. Their last steps are not compared."""
    policies: Mapping[int, Array] = {}
    """The parameters of their versions. A replay needs those of a rule, and the simulator's keywords."""
