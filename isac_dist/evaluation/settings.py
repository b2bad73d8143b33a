"""The episodes of runs that vary keywords, as evidence on any values of those."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, row_keys
from isac_dist.core.episodes import FIRST_CHECK
from isac_dist.core.measures import Totals, rescored
from isac_dist.core.variables import Variables
from isac_dist.evaluation.evidence import FITTED, UNPLAYED
from isac_dist.evaluation.figures import Estimate, from_nothing, from_own
from isac_dist.learners.catalogue import algorithm
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.tries import Tries
from isac_dist.offpolicy.surface.values import Smoothed
from isac_dist.offpolicy.value.answer import FEWEST_EPISODES, Answer
from isac_dist.offpolicy.value.own import own_value
from isac_dist.options.settings import Options
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import ALL_EPISODES

_NEARBY = 0.05  # In every number, as a share of its range.
_TRIES_FOR_A_METRIC = 100  # The nearest. A model may have many metrics, and each has a surrogate of its own.
_CHANGING = "the policy was still being learned in the episodes at these settings; --fresh plays new ones"


class _Part(NamedTuple):
    tries: Tries
    totals: Totals
    lucks: Array
    is_fair: Array
    """Whether no search made use of the episode."""


class SettingsEvidence:
    """It runs no code. The runs must have one problem and the same ranges. `options` give the objective."""

    def __init__(self, readers: Sequence[RunReader], options: Options) -> None:
        self.cube = Cube(Variables(options.vary))
        self._objective = options.objective
        self._gamma = options.gamma
        self._results = [row.parameters for reader in readers for row in reader.latest() if row.episodes]
        parts = [part for reader in readers for part in (self._inherited(reader), self._own(reader)) if part]
        self.episodes = 0
        if parts:
            self.tries = Tries.join([part.tries for part in parts], [len(part.lucks) for part in parts])
            self.totals = Totals.join([part.totals for part in parts])
            self._lucks = np.concatenate([part.lucks for part in parts])
            self._is_fair = np.concatenate([part.is_fair for part in parts])
            self.episodes = len(self._lucks)

    def answer(self, parameters: Array) -> tuple[Answer, Estimate]:
        """The objective's value, and a way to any other."""
        if not self.episodes:
            return Answer.unknown(UNPLAYED), from_nothing(UNPLAYED)
        own = self._fair(parameters)
        if len(own) >= (1 if parameters.tolist() in self._results else FEWEST_EPISODES):
            return self._own_value(parameters, own), from_own(self.totals.part(own))
        doubt = self._doubt(parameters)
        value = Smoothed(self.cube, self.tries, parameters[None]).value(
            self.totals.objective(self._objective)
        )
        rough = Smoothed(self.cube, self.tries, parameters[None], _TRIES_FOR_A_METRIC)
        return value.doubted(doubt), lambda subject: rough.value(self.totals.measure(subject)).doubted(doubt)

    def gain(self, first: Array, second: Array) -> Answer:
        """By the surrogate."""
        if not self.episodes:
            return Answer.unknown(UNPLAYED)
        smoothed = Smoothed(self.cube, self.tries, np.array([first, second]))
        return smoothed.gain(self.totals.objective(self._objective)).doubted(
            self._doubt(first) or self._doubt(second)
        )

    def _doubt(self, parameters: Array) -> str | None:
        if len(parameters) > self.cube.size:
            return _CHANGING
        return FITTED if parameters.tolist() in self._results else None

    def _fair(self, parameters: Array) -> Array:
        """The places of the episodes at just these parameters that did not choose them, each luck once."""
        places = self.tries.part((self.tries.parameters == parameters).all(axis=1)).places
        places = places[self._is_fair[places]]
        return np.asarray(places[np.sort(np.unique(self._lucks[places], return_index=True)[1])])

    def _own_value(self, parameters: Array, own: Array) -> Answer:
        measure = self.totals.objective(self._objective)
        if len(parameters) > self.cube.size:  # Other episodes had other policies.
            return own_value(measure.part(own))
        apart = np.abs(self.cube.points(self.tries.parameters) - self.cube.points(parameters)).max(axis=1)
        return own_value(
            measure.part(own), measure.part(np.setdiff1d(self.tries.part(apart <= _NEARBY).places, own))
        )

    def _own(self, reader: RunReader) -> _Part | None:
        record = reader.record()
        own = Options.from_json(record.options).objective
        parts = [
            (part.policies, part.streams, Totals.of(rescored(part, own, self._objective), self._gamma))
            for part in reader.stretches(ALL_EPISODES)
        ]
        if not parts:
            return None
        versions, streams = (np.concatenate([part[place] for part in parts]) for place in (0, 1))
        lucks = row_keys(streams, np.full(len(streams), record.options["seed"], float))
        tries = Tries.of(versions, lucks, versions)
        policies = reader.policies(ALL_EPISODES)
        tries = tries._replace(
            parameters=np.array([policies[version] for version in tries.parameters.tolist()])
        )
        is_fair = (versions >= FIRST_CHECK) | (not algorithm(record.algorithm).optimises)
        return _Part(tries, Totals.join([part[2] for part in parts]), lucks, is_fair)

    def _inherited(self, reader: RunReader) -> _Part | None:
        """Those that played the same rule on the same simulator."""
        inheritance = reader.inheritance()
        if not (inheritance and (is_usable := inheritance.is_placed & inheritance.is_same).any()):
            return None
        inheritance = inheritance.chosen(is_usable)
        own = Options.from_json(reader.record().options).objective
        totals = Totals.of(rescored(inheritance.episodes, own, self._objective), self._gamma)
        lucks = row_keys(inheritance.episodes.streams)
        return _Part(Tries.inherited(inheritance), totals, lucks, np.zeros(len(lucks), bool))
