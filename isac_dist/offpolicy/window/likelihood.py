"""The log-probability of each whole episode's actions, under any parameters.

Both classes follow a window's episodes. `rows` are places in it, and `versions` are policies' numbers.
"""

import functools
from collections.abc import Mapping

import numpy as np

from isac_dist.core.arrays import Array, Sliding, offsets_of, run_sums
from isac_dist.core.compiling import kernel
from isac_dist.core.episodes import Decisions, Episodes
from isac_dist.policies.base import Linearisation, Policy
from isac_dist.policies.composed import can_stack, stacked_log_probs

_CACHED_NUMBERS = 2**25
_WIDE = 8  # From this many versions on, it pays to evaluate them side by side.
_FEW_STEPS = 600  # Below this, a call to a policy costs more than its arithmetic.


class StepLikelihood:
    """Evaluates the policy on every step, and keeps the results for as many versions as there is room."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._parameters: Mapping[int, Array] = {}
        self._columns: dict[int, Sliding] = {}

    def slide(self, episodes: Episodes, new: Episodes, dropped: int) -> None:
        self._episodes = episodes
        self._part = functools.lru_cache(4)(episodes.part)
        while len(self._columns) * len(episodes) > _CACHED_NUMBERS:
            self._columns.popitem()
        for column in self._columns.values():
            column.drop(dropped)

    def admit(self, parameters: Mapping[int, Array]) -> None:
        """These are now the versions that may be asked about."""
        self._parameters = parameters
        for version in self._columns.keys() - parameters.keys():
            del self._columns[version]

    def offer(self, version: int, log_probs: Array) -> None:
        """A version's log-probabilities for the whole window, which need not be computed again."""
        self._columns[version] = Sliding(log_probs)

    def log_probs(self, versions: Array, rows: slice) -> Array:
        """[rows, versions]."""
        part = self._part(rows.start, rows.stop)
        if len(versions) >= _WIDE and part.steps < _FEW_STEPS and can_stack(self._policy):
            parameters = np.array([self._parameters[version] for version in versions.tolist()])
            steps = stacked_log_probs(self._policy, parameters, part.decisions)
            totals = run_sums(steps.ravel(), offsets_of(np.tile(part.lengths, len(versions))))
            return np.ascontiguousarray(totals.reshape(len(versions), -1).T)
        return np.stack([self._column(version, rows.start, rows.stop) for version in versions.tolist()], 1)

    def own_log_probs(self, rows: slice) -> Array:
        """Each episode's under the version that played it."""
        played = self._episodes.policies[rows]
        own = np.empty(len(played))
        for version in np.unique(played).tolist():
            places = np.flatnonzero(played == version)
            first, last = (rows.start + places[[0, -1]]).tolist()
            own[places] = self._column(version, first, last + 1)[places - places[0]]
        return own

    def linearise(self, parameters: Array) -> Linearisation:
        """For the whole window."""
        episodes = self._episodes
        steps = self._policy.linearise(parameters, episodes.decisions)
        return Linearisation(
            run_sums(steps.log_probs, episodes.offsets),
            lambda weights: steps.pull(np.repeat(weights, episodes.lengths)),
            lambda direction: run_sums(steps.push(direction), episodes.offsets),
        )

    def _column(self, version: int, start: int, stop: int) -> Array:
        if version not in self._columns:
            if (len(self._columns) + 1) * len(self._episodes) > _CACHED_NUMBERS:
                return self._evaluate(version, start, stop)
            self._columns[version] = Sliding(np.empty(0))
        column = self._columns[version]
        if len(column) < stop:
            column.append(self._evaluate(version, len(column), len(self._episodes)))
        return column.rows[start:stop]

    def _evaluate(self, version: int, start: int, stop: int) -> Array:
        part = self._part(start, stop)
        return run_sums(self._policy.log_probs(self._parameters[version], part.decisions), part.offsets)


class CountLikelihood:
    """Evaluates the policy once on each observation-action pair, and counts the pairs in each episode."""

    def __init__(self, policy: Policy, pairs: Decisions) -> None:
        self._policy = policy
        self._all_pairs = pairs
        self._size = len(pairs.actions)
        self._sizes, self._pairs, self._counts = (Sliding(np.empty(0, np.uint32)) for _ in range(3))
        self._tables = np.empty((0, self._size))
        self._versions = np.empty(0, np.int64)
        self._slots = np.empty(0, np.int64)
        """The versions in order, and the row of `_tables` that each has."""
        self._offered: tuple[int, Array] | None = None

    def slide(self, episodes: Episodes, new: Episodes, dropped: int) -> None:
        counted = _count(self._policy.pair_index(new.decisions), new.offsets, self._size)
        for column, rows in zip((self._sizes, self._pairs, self._counts), counted, strict=True):
            column.append(rows)
        entries = int(self._sizes.rows[:dropped].sum())
        self._sizes.drop(dropped)
        self._pairs.drop(entries)
        self._counts.drop(entries)
        self._played = episodes.policies
        self._offsets = offsets_of(self._sizes.rows).view(np.uint64)
        self._offered = None

    def admit(self, parameters: Mapping[int, Array]) -> None:
        versions = np.sort(np.fromiter(parameters, np.int64))
        known = np.isin(versions, self._versions)
        if len(versions) > len(self._tables):
            tables, self._tables = self._tables, np.empty((len(versions) * 5 // 4 + 1, self._size))
            self._tables[: len(tables)] = tables
        slots = np.empty_like(versions)
        free = np.ones(len(self._tables), bool)
        slots[known] = self._slots_of(versions[known])
        free[slots[known]] = False
        slots[~known] = np.flatnonzero(free)[: len(versions) - known.sum()]
        for version, slot in zip(versions[~known].tolist(), slots[~known].tolist(), strict=True):
            self._tables[slot] = self._policy.log_probs(parameters[version], self._all_pairs)
        self._versions = versions
        self._slots = slots

    def offer(self, version: int, log_probs: Array) -> None:
        self._offered = version, log_probs

    def log_probs(self, versions: Array, rows: slice) -> Array:
        if self._offered and self._offered[0] == versions[-1] and 1 < len(versions) < _WIDE:
            return np.column_stack([self.log_probs(versions[:-1], rows), self._offered[1][rows]])
        slots = self._slots_of(versions)
        counted = self._counted(rows)
        if len(slots) >= _WIDE and counted[0][-1] - counted[0][0] >= self._size:
            return _gather_across(np.ascontiguousarray(self._tables[slots].T), *counted)
        return _gather(self._tables, np.tile(slots, (rows.stop - rows.start, 1)), *counted)

    def own_log_probs(self, rows: slice) -> Array:
        return _gather(self._tables, self._slots_of(self._played[rows])[:, None], *self._counted(rows))[:, 0]

    def linearise(self, parameters: Array) -> Linearisation:
        table = self._policy.linearise(parameters, self._all_pairs)
        count = len(self._played)
        counted = self._counted(slice(0, count))
        slots = np.zeros((count, 1), np.int64)
        return Linearisation(
            _gather(table.log_probs[None], slots, *counted)[:, 0],
            lambda weights: table.pull(_spread(weights, *counted, self._size)),
            lambda direction: _gather(table.push(direction)[None], slots, *counted)[:, 0],
        )

    def _slots_of(self, versions: Array) -> Array:
        return np.asarray(self._slots[np.searchsorted(self._versions, versions)])

    def _counted(self, rows: slice) -> tuple[Array, Array, Array]:
        """Unsigned, so that the kernels need not allow for negative indices."""
        return self._offsets[rows.start : rows.stop + 1], self._pairs.rows, self._counts.rows


@kernel
def _count(pairs: Array, offsets: Array, size: int) -> tuple[Array, Array, Array]:
    """For each episode, how many distinct pairs it has; then those pairs, and how often each occurs."""
    sizes = np.empty(len(offsets) - 1, np.uint32)
    distinct = np.empty(len(pairs), np.uint32)
    counts = np.zeros(len(pairs), np.uint32)
    place = np.full(size, -1)
    used = 0
    for episode in range(len(sizes)):
        first = used
        for pair in pairs[offsets[episode] : offsets[episode + 1]]:
            if place[pair] < first:
                place[pair] = used
                distinct[used] = pair
                used += 1
            counts[place[pair]] += 1
        sizes[episode] = used - first
    return sizes, distinct[:used], counts[:used]


@kernel
def _gather(tables: Array, slots: Array, offsets: Array, pairs: Array, counts: Array) -> Array:
    """Each episode's total in each of the tables that its row of `slots` names."""
    totals = np.empty(slots.shape)
    for episode in range(len(slots)):
        for j in range(slots.shape[1]):
            total = 0.0
            slot = slots[episode, j]
            for entry in range(offsets[episode], offsets[episode + 1]):
                total += counts[entry] * tables[slot, pairs[entry]]
            totals[episode, j] = total
    return totals


@kernel
def _gather_across(tables: Array, offsets: Array, pairs: Array, counts: Array) -> Array:
    """The same sums in the same order from tables [pairs, versions], so that the inner loop vectorises."""
    totals = np.zeros((len(offsets) - 1, tables.shape[1]))
    for episode in range(len(totals)):
        start, stop = np.int64(offsets[episode]), np.int64(offsets[episode + 1])
        whole = stop - (stop - start) % 4
        for entry in range(start, whole, 4):
            a = pairs[entry]
            b = pairs[entry + 1]
            c = pairs[entry + 2]
            d = pairs[entry + 3]
            p = counts[entry]
            q = counts[entry + 1]
            r = counts[entry + 2]
            s = counts[entry + 3]
            for j in range(tables.shape[1]):
                total = totals[episode, j] + p * tables[a, j] + q * tables[b, j]
                totals[episode, j] = total + r * tables[c, j] + s * tables[d, j]
        for entry in range(whole, stop):
            a = pairs[entry]
            p = counts[entry]
            for j in range(tables.shape[1]):
                totals[episode, j] += p * tables[a, j]
    return totals


@kernel
def _spread(weights: Array, offsets: Array, pairs: Array, counts: Array, size: int) -> Array:
    totals = np.zeros(size)
    for episode in range(len(weights)):
        weight = weights[episode]
        for entry in range(offsets[episode], offsets[episode + 1]):
            totals[pairs[entry]] += weight * counts[entry]
    return totals
