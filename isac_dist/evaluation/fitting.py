"""Which stored episodes a policy was fitted to, and so cannot be judged on."""

from collections.abc import Sequence

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.evaluation.evidence import Evidence
from isac_dist.learners.catalogue import algorithm
from isac_dist.storage.store.records import Iteration

_PRINTED = 1e-5  # Parameters that were copied from the screen are this near the stored ones.

Fit = tuple[Iteration | None, ...]
"""For each run, the last update whose episodes shaped a policy."""


def fits(runs: Sequence[Evidence], targets: Array) -> list[Fit]:
    """One for each target. A run that began at another's result inherits what that was fitted to."""
    found = []
    columns = [_updates_at(run, targets) for run in runs]
    for row in zip(*columns, strict=True):
        updates = list(row)
        heirs = [place for place, update in enumerate(row) if update]
        for heir in heirs:  # It grows as forerunners are found.
            initial = np.array([runs[heir].record.options["initial"]])
            for place, run in enumerate(runs):
                if not updates[place] and (update := _updates_at(run, initial)[0]):
                    updates[place] = update
                    heirs.append(place)
        found.append(tuple(updates))
    return found


def _updates_at(run: Evidence, targets: Array) -> list[Iteration | None]:
    """For each target, the last update that arrived at it. The initial policy was fitted to nothing."""
    found: list[Iteration | None] = [None] * len(targets)
    initial = run.record.options["initial"]
    if not algorithm(run.record.algorithm).optimises or len(initial) != targets.shape[1]:
        return found
    has_moved = False
    for update in run.reader.updates(len(initial)):
        has_moved = has_moved or update.parameters != initial
        matches = np.isclose(targets, update.parameters, rtol=_PRINTED, atol=0).all(axis=1)
        for place in np.flatnonzero(matches & has_moved):
            found[place] = update
    return found
