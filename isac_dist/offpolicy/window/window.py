"""The sliding window. What it caches equals, to the bit, what a new window computes from its rows."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, Sliding
from isac_dist.core.episodes import PER_EPISODE, PER_STEP, Episodes
from isac_dist.core.errors import IsacError
from isac_dist.offpolicy.decisions import DistinctDecisions
from isac_dist.offpolicy.step_mixture import Behaviours, StepMixture
from isac_dist.offpolicy.window.likelihood import CountLikelihood, StepLikelihood
from isac_dist.offpolicy.window.mixture import EpisodeMixture
from isac_dist.policies.base import Linearisation, Policy

MAX_WINDOW_BYTES = 2**33


class Weighted(NamedTuple):
    """Each episode's log p_θ(x) / q(x), and the products of its score ∇ log p_θ(x)."""

    log_weights: Array
    scores: Linearisation


class Window:
    """The last `capacity` episodes, and the parameters of the policies that played them."""

    episodes: Episodes
    _likelihood: StepLikelihood | CountLikelihood

    def __init__(self, policy: Policy, capacity: int, metrics: Sequence[str] = ()) -> None:
        """Of the episodes' metrics, it keeps only these."""
        self._metrics = {name: Sliding(np.empty(0)) for name in metrics}
        self._streams = Sliding(np.empty(0, np.int64))
        self.policy = policy
        self.capacity = capacity
        self.parameters: dict[int, Array] = {}
        self.counts: dict[int, int] = {}
        """How many of the episodes each policy version played, in the order of the versions."""
        self.starts: Array | None = None
        """First observations drawn without playing an episode, if the learner asked for them."""
        self._columns: dict[str, Sliding] = {}
        self._cached: dict[Hashable, Sliding] = {}

    def extend(self, new: Episodes, parameters: Mapping[int, Array]) -> None:
        """Add the next episodes. `parameters` must cover those of their policies that are new."""
        if self._columns and new.masks.shape[1] > self.episodes.masks.shape[1]:  # Begin again, with masks.
            new = Episodes.join([self.episodes, new])
            for column in (self._streams, *self._metrics.values()):
                column.drop(len(column))
            self._columns = {}
            self._cached = {}
        if not self._columns:
            self._columns = {name: Sliding(getattr(new, name)[:0]) for name in PER_EPISODE + PER_STEP}
            pairs = None if new.masks.shape[1] else self.policy.pairs
            self._likelihood = CountLikelihood(self.policy, pairs) if pairs else StepLikelihood(self.policy)
            self._mixture = EpisodeMixture(self._likelihood)
        else:
            new = new.with_masks(self.episodes.masks.shape[1])
        for name, column in self._columns.items():
            column.append(getattr(new, name))
        dropped = max(len(self._columns["numbers"]) - self.capacity, 0)
        dropped_steps = int(self._columns["lengths"].rows[:dropped].sum())
        for name, column in self._columns.items():
            column.drop(dropped_steps if name in PER_STEP else dropped)
        self._streams.append(new.streams)
        self._streams.drop(dropped)
        for name, column in self._metrics.items():
            column.append(new.metric(name))
            column.drop(dropped_steps)
        self.episodes = Episodes(
            **{name: column.rows for name, column in self._columns.items()},
            metrics={name: column.rows for name, column in self._metrics.items()},
            scenarios=self._streams.rows,
        )
        numbers, counts = self._shares = np.unique(self.episodes.policies, return_counts=True)
        self.counts = dict(zip(numbers.tolist(), counts.tolist(), strict=True))
        known = self.parameters | dict(parameters)
        self.parameters = {number: known[number] for number in self.counts if number in known}
        for column in self._cached.values():
            column.drop(dropped)
        self._likelihood.slide(self.episodes, new, dropped)
        self._mixture.drop(dropped)
        self._last = functools.cache(lambda count: self.episodes.part(len(self) - count, len(self)))
        self._require_room()

    def __len__(self) -> int:
        return len(self.episodes)

    def cached(self, key: Hashable, function: Callable[[Episodes], Array]) -> Array:
        """A row for each episode, from a function that is only ever given the episodes it has not seen."""
        column = self._cached.get(key)
        if column is None:
            column = self._cached[key] = Sliding(function(self.episodes))
        elif len(column) < len(self):
            column.append(function(self._last(len(self) - len(column))))
        return column.rows

    def weigh(self, parameters: Array) -> Weighted:
        """The episodes as a sample for the policy with these parameters (Eq. 7)."""
        scores = self._likelihood.linearise(parameters)
        newest = next(reversed(self.parameters))
        if np.array_equal(self.parameters[newest], parameters):
            self._likelihood.offer(newest, scores.log_probs)
        return Weighted(scores.log_probs - self._mixture.log_probs(*self._shares, self.parameters), scores)

    def mixture_log_probs(self) -> Array:
        """Each action's log-probability under the mixture, taken as one policy that remembers its episode."""
        policy = self.policy
        episodes = self.episodes
        given_first = policy.first_action is not None
        decisions = DistinctDecisions(
            episodes.decisions, policy.observation_space, policy.action_space, given_first
        )
        behaviours = Behaviours().of(policy, self.parameters)
        played = [behaviours[version] for version in episodes.policies.tolist()]
        return StepMixture(episodes, decisions, played, whole=True).log_probs

    def _require_room(self) -> None:
        tables = len(self.counts) * len(self.policy.pairs.actions) if self.policy.pairs else 0
        size = sum(column.rows.nbytes for column in self._columns.values()) + 8 * tables + 40 * len(self)
        if size > MAX_WINDOW_BYTES:
            raise IsacError(
                f"a window of {len(self):,} episodes and {self.episodes.steps:,} steps needs more than "
                f"{MAX_WINDOW_BYTES >> 30} GiB. Start a run with a smaller --window."
            )
