"""The log-probability of each whole episode's actions, under any parameters."""

from collections.abc import Iterable

import numpy as np

from isac_dist.arrays import Array, Sliding, offsets_of, run_sums
from isac_dist.compiling import kernel
from isac_dist.episodes import Decisions, Episodes
from isac_dist.policies.base import Linearisation, Policy


class StepLikelihood:
    """Evaluates the policy on every step."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def slide(self, new: Episodes, dropped: int, kept_policies: Iterable[int]) -> None:
        """It keeps nothing of its own."""

    def log_probs(self, number: int, parameters: Array, episodes: Episodes) -> Array:
        """For `episodes`, which are the last of the window, under policy version `number`."""
        return run_sums(self._policy.log_probs(parameters, episodes.decisions), episodes.offsets)

    def linearise(self, parameters: Array, episodes: Episodes) -> Linearisation:
        """For the whole window."""
        steps = self._policy.linearise(parameters, episodes.decisions)
        return Linearisation(
            run_sums(steps.log_probs, episodes.offsets),
            lambda weights: steps.pull(np.repeat(weights, episodes.lengths)),
            lambda direction: run_sums(steps.push(direction), episodes.offsets),
        )


class CountLikelihood:
    """Evaluates the policy once on each observation-action pair, and counts the pairs in each episode."""

    def __init__(self, policy: Policy, pairs: Decisions) -> None:
        self._policy, self._all_pairs = policy, pairs
        self._sizes, self._pairs, self._counts = (Sliding(np.empty(0, np.int32)) for _ in range(3))
        self._offsets = np.zeros(1, np.int64)
        self._tables: dict[int, Array] = {}

    def slide(self, new: Episodes, dropped: int, kept_policies: Iterable[int]) -> None:
        counted = _count(self._policy.pair_index(new.decisions), new.offsets, len(self._all_pairs.actions))
        for column, rows in zip((self._sizes, self._pairs, self._counts), counted, strict=True):
            column.append(rows)
        entries = int(self._sizes.rows[:dropped].sum())
        self._sizes.drop(dropped)
        self._pairs.drop(entries)
        self._counts.drop(entries)
        self._offsets = offsets_of(self._sizes.rows)
        self._tables = {number: self._tables[number] for number in kept_policies if number in self._tables}

    def log_probs(self, number: int, parameters: Array, episodes: Episodes) -> Array:
        if number not in self._tables:
            self._tables[number] = self._policy.log_probs(parameters, self._all_pairs)
        return self._totals(self._tables[number], len(episodes))

    def linearise(self, parameters: Array, episodes: Episodes) -> Linearisation:
        table = self._policy.linearise(parameters, self._all_pairs)
        size = len(table.log_probs)
        return Linearisation(
            self._totals(table.log_probs, len(episodes)),
            lambda weights: table.pull(
                _spread(weights, self._offsets, self._pairs.rows, self._counts.rows, size)
            ),
            lambda direction: self._totals(table.push(direction), len(episodes)),
        )

    def _totals(self, table: Array, last: int) -> Array:
        return _gather(table, self._offsets[-last - 1 :], self._pairs.rows, self._counts.rows)


@kernel
def _count(pairs: Array, offsets: Array, size: int) -> tuple[Array, Array, Array]:
    """For each episode, how many distinct pairs it has; then those pairs, and how often each occurs."""
    sizes = np.empty(len(offsets) - 1, np.int32)
    distinct, counts = np.empty(len(pairs), np.int32), np.zeros(len(pairs), np.int32)
    place, used = np.full(size, -1), 0
    for episode in range(len(sizes)):
        first = used
        for pair in pairs[offsets[episode] : offsets[episode + 1]]:
            if place[pair] < first:
                place[pair], distinct[used] = used, pair
                used += 1
            counts[place[pair]] += 1
        sizes[episode] = used - first
    return sizes, distinct[:used], counts[:used]


@kernel
def _gather(table: Array, offsets: Array, pairs: Array, counts: Array) -> Array:
    totals = np.empty(len(offsets) - 1)
    for episode in range(len(totals)):
        total = 0.0
        for entry in range(offsets[episode], offsets[episode + 1]):
            total += counts[entry] * table[pairs[entry]]
        totals[episode] = total
    return totals


@kernel
def _spread(weights: Array, offsets: Array, pairs: Array, counts: Array, size: int) -> Array:
    totals = np.zeros(size)
    for episode in range(len(weights)):
        for entry in range(offsets[episode], offsets[episode + 1]):
            totals[pairs[entry]] += weights[episode] * counts[entry]
    return totals
