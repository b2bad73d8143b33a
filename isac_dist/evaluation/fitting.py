"""Which stored episodes a policy was fitted to, and so cannot be judged on."""

from collections.abc import Iterator, Sequence

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.evaluation.evidence import OPTIMISERS
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Iteration, RunRecord

_PRINTED = 1e-5  # Parameters that were copied from the screen are this near the stored ones.
_NUMBERS_AT_ONCE = 10**6

Fit = tuple[Iteration | None, ...]
"""For each run, the last update whose episodes shaped a policy."""


def fits(readers: Sequence[RunReader], records: Sequence[RunRecord], targets: Array) -> list[Fit]:
    """One for each target. A run that began at another's result inherits what that was fitted to."""
    found = []
    columns = [_updates_at(reader, record, targets) for reader, record in zip(readers, records, strict=True)]
    for row in zip(*columns, strict=True):
        updates, heirs = list(row), [place for place, update in enumerate(row) if update]
        for heir in heirs:  # It grows as forerunners are found.
            initial = np.array([records[heir].options["initial"]])
            for place, record in enumerate(records):
                if not updates[place] and (update := _updates_at(readers[place], record, initial)[0]):
                    updates[place] = update
                    heirs.append(place)
        found.append(tuple(updates))
    return found


def updates(reader: RunReader, size: int) -> Iterator[Iteration]:
    """A run's history, a page at a time. `size` is the number of parameters in each row."""
    last, page = reader.latest(), max(_NUMBERS_AT_ONCE // (size + 100), 1)
    for first in range(1, last[0].iteration + 1 if last else 0, page):
        yield from reader.history(first, min(first + page - 1, last[0].iteration))


def _updates_at(reader: RunReader, record: RunRecord, targets: Array) -> list[Iteration | None]:
    """For each target, the last update that arrived at it. The initial policy was fitted to nothing."""
    found: list[Iteration | None] = [None] * len(targets)
    initial = record.options["initial"]
    if record.algorithm not in OPTIMISERS or len(initial) != targets.shape[1]:
        return found
    has_moved = False
    for update in updates(reader, len(initial)):
        has_moved = has_moved or update.parameters != initial
        matches = np.isclose(targets, update.parameters, rtol=_PRINTED, atol=0).all(axis=1)
        for place in np.flatnonzero(matches & has_moved):
            found[place] = update
    return found
