"""A critic that counts what followed each action in each state, and assumes nothing else."""

import numpy as np
from scipy import sparse

from isac_dist.core.arrays import Array, row_keys, typical
from isac_dist.core.spaces import Space
from isac_dist.learners.auto.critics.base import Anchors, Backup, Foresight, Outlook
from isac_dist.learners.auto.transitions import DistinctSteps
from isac_dist.offpolicy.counting import share


class CountedCritic:
    """Every state that was seen is an anchor. There, an untried action is taken to do as the tried ones."""

    is_brittle = False

    def __init__(self, steps: DistinctSteps, starts: Array, done: Space, foresight: Foresight) -> None:
        """`starts` are the episodes' first observations."""
        assert done.count
        self._steps = steps
        self._foresight = foresight
        self._keys, examples, self._states = np.unique(row_keys(steps.observations), True, True)
        visits = np.bincount(self._states, steps.counts)
        self.anchors = Anchors(steps.observations[examples], steps.masks[examples], visits / visits.sum())
        self.centre, self.spread = typical(self.anchors.observations)
        self._arrivals = self._arrivals_of(steps)
        self._starts = np.isin(self._keys, row_keys(starts)) / len(np.unique(row_keys(starts)))
        self._cells = self._states * done.count + done.index(steps.actions)
        self._tries = np.bincount(self._cells, steps.counts, len(visits) * done.count).reshape(-1, done.count)
        self.pairs = self._tries.size
        self.is_exact = bool(np.count_nonzero(self._tries) == len(steps.counts))
        self._frequencies = self._tries / visits[:, None]

    def outlook(self, actions: Array) -> Outlook:
        """The actions must be all of the space's, in order."""
        steps = self._steps
        count = len(self._tries)
        outcomes = steps.continues * steps.counts / self._tries.ravel()[self._cells]

        def by_tried(chances: Array) -> sparse.csr_array:
            entries = outcomes * chances.ravel()[self._cells]
            return sparse.csr_array((entries, (self._states, self._arrivals)), (count, count))

        def moves(chances: Array) -> Backup:
            untried = np.sum(chances, axis=1, where=self._tries == 0, keepdims=True)
            return Backup(by_tried(chances + untried * self._frequencies), np.asarray, np.asarray)

        def visits(chances: Array) -> Array:
            onward = self._foresight.discount * by_tried(chances).T
            present = total = self._starts
            for _ in range(self._foresight.horizon):
                present = onward @ present
                total = total + present
            return np.asarray(total)

        def later(values: Array) -> Array:
            return self._means(steps.continues * values[self._arrivals])

        # As in R-max, an untried action may lead to nothing but new ones.
        novelty = np.where(self._tries, 1 / (1 + self._tries), self._foresight.horizon)
        return Outlook(self._means(steps.rewards), novelty, moves, later, self._foresight, visits)

    def targets(self, steps: DistinctSteps, values: Array) -> Array:
        """Each transition's reward, and the value of what it led to."""
        later = steps.continues * values[self._arrivals_of(steps)]
        return np.asarray(steps.rewards + self._foresight.discount * later)

    def noise(self, weights: Array) -> float:
        counts = self._steps.counts
        targets = self.targets(self._steps, weights)
        errors = targets - self._means(targets).ravel()[self._cells]
        return float(np.sqrt(counts @ errors**2 / max(counts.sum() - np.count_nonzero(self._tries), 1)))

    def _arrivals_of(self, steps: DistinctSteps) -> Array:
        """A state that was reached but never left is taken to be like the one before it."""
        following = row_keys(steps.following)
        known = np.where(np.isin(following, self._keys), following, row_keys(steps.observations))
        return np.searchsorted(self._keys, known)

    def _means(self, quantities: Array) -> Array:
        """From one for each transition to [states, actions]."""
        sums = np.bincount(self._cells, quantities * self._steps.counts, self._tries.size)
        means = share(sums.reshape(self._tries.shape), self._tries)
        return np.where(self._tries > 0, means, (means * self._frequencies).sum(axis=1, keepdims=True))
