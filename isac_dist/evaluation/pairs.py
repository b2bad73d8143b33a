"""The gain of one policy over another, from the episodes of final checks that had the same luck."""

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import FIRST_BASELINE, FIRST_CHECK
from isac_dist.core.formulas import Formula
from isac_dist.core.measures import Totals, rescored
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.own import paired_gain
from isac_dist.options.settings import Options
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import ALL_EPISODES

NO_GAIN = Answer(0.0, 0.0, 0.0, 0.0, 0.0, None)
"""Of a policy over itself."""


def checked(reader: RunReader, numbers: range, objective: Formula | None, gamma: float) -> Totals | None:
    """Of those of these episodes that are stored, under this objective."""
    own = Options.from_json(reader.record().options).objective
    parts = [Totals.of(rescored(part, own, objective), gamma) for part in reader.stretches(numbers)]
    return Totals.join(parts) if parts else None


def gain_of(first: Totals | None, second: Totals | None, objective: Formula | None) -> Answer | None:
    """Their rows are paired, as far as both go."""
    if first is None or second is None or (count := min(len(first.returns), len(second.returns))) < 2:
        return None
    return paired_gain(*(totals.part(slice(count)).objective(objective) for totals in (first, second)))


def stored_gain(
    reader: RunReader, first: Array, second: Array, objective: Formula | None, gamma: float
) -> Answer | None:
    """If a check played the two beside each other, in either role."""
    if np.array_equal(first, second):
        return NO_GAIN
    versions = reader.policies(ALL_EPISODES[FIRST_CHECK:])
    for version in sorted(versions, reverse=True):
        result = version - FIRST_BASELINE + FIRST_CHECK
        for roles in ((result, version), (version, result)) if result in versions else ():
            if np.array_equal([versions[role] for role in roles], [first, second]):
                one, other = (checked(reader, reader.played_by(role), objective, gamma) for role in roles)
                return gain_of(one, other, objective)
    return None
