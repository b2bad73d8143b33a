"""The episodes of runs that vary keywords, as evidence on any values of those."""

from collections.abc import Sequence

import numpy as np

from isac_dist.core.arrays import Array, row_keys
from isac_dist.core.episodes import FIRST_CHECK
from isac_dist.core.errors import InputError
from isac_dist.core.variables import Variables
from isac_dist.evaluation.evidence import FITTED
from isac_dist.learners.catalogue import algorithm
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.tries import Tries, outcomes_of
from isac_dist.offpolicy.surface.values import own_value, smoothed_value
from isac_dist.offpolicy.value.answer import FEWEST_EPISODES, Answer
from isac_dist.options.settings import Options
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import ALL_EPISODES

_NEARBY = 0.05  # In every number, as a share of its range.
_CHANGING = "the policy was still being learned in the episodes at these settings; --fresh plays new ones"


class SettingsEvidence:
    """It runs no code. The runs must have one problem, one objective and the same ranges."""

    def __init__(self, readers: Sequence[RunReader], options: Options) -> None:
        variables = Variables(options.vary)
        self._cube = Cube(variables)
        self._objective = options.objective
        self._results = [row.parameters for reader in readers for row in reader.latest()]
        tries, outcomes, lucks, is_fair = zip(
            *(self._read(reader, options.gamma) for reader in readers), strict=True
        )
        self._tries = Tries(*map(np.concatenate, zip(*tries, strict=True)))
        self._outcomes = np.concatenate(outcomes)
        self._lucks = np.concatenate(lucks)
        self._is_fair = np.concatenate(is_fair)
        self.episodes = len(self._outcomes)

    def own(self, parameters: Array) -> Answer | None:
        """From the episodes at just these parameters that did not choose them, if there are any."""
        counts = self._tries.counts
        is_own = (self._tries.parameters == parameters).all(axis=1).repeat(counts) & self._is_fair
        if not is_own.any():
            return None
        own = self._outcomes[is_own][np.sort(np.unique(self._lucks[is_own], return_index=True)[1])]
        if len(parameters) > self._cube.size:  # Other episodes had other policies.
            return own_value(own, self._objective)
        apart = np.abs(self._cube.points(self._tries.parameters) - self._cube.points(parameters)).max(axis=1)
        return own_value(own, self._objective, self._outcomes[(apart <= _NEARBY).repeat(counts) & ~is_own])

    def answer(self, parameters: Array) -> Answer:
        own = self.own(parameters)
        is_result = parameters.tolist() in self._results
        if own and (is_result or own.ess >= FEWEST_EPISODES):
            return own
        smoothed = smoothed_value(self._cube, self._tries, self._objective, parameters)
        return smoothed.doubted(
            _CHANGING if len(parameters) > self._cube.size else FITTED if is_result else None
        )

    def _read(self, reader: RunReader, gamma: float) -> tuple[Tries, Array, Array, Array]:
        """The tries; and for each episode its outcomes, its luck, and whether no search made use of it."""
        record = reader.record()
        parts = [
            (part.policies, part.streams, outcomes_of(part, self._objective, gamma))
            for part in reader.stretches(ALL_EPISODES)
        ]
        if not parts:
            raise InputError(f"the run {reader.name!r} has no stored steps")
        versions, streams, outcomes = map(np.concatenate, zip(*parts, strict=True))
        lucks = row_keys(streams, np.full(len(streams), record.options["seed"], float))
        tries = Tries.of(versions, lucks, outcomes, reader.policies(ALL_EPISODES))
        return tries, outcomes, lucks, (versions >= FIRST_CHECK) | (not algorithm(record.algorithm).optimises)
