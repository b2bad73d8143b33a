"""Pooling the stored runs of one problem, without the episodes that the policy was fitted to."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.description import ProblemFacts
from isac_dist.core.episodes import FIRST_BASELINE, FIRST_CHECK, Episodes
from isac_dist.core.errors import InputError
from isac_dist.evaluation.evidence import FITTED, UNPLAYED, Evidence, caveat
from isac_dist.evaluation.sameness import as_in
from isac_dist.learners.catalogue import algorithm
from isac_dist.offpolicy.sample import Source
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import ALL_EPISODES, Iteration, RunRecord

_PRINTED = 1e-5  # Parameters that were copied from the screen are this near the stored ones.

Fit = tuple[Iteration | None, ...]
"""For each run, the last update whose episodes shaped a policy."""


class Split(NamedTuple):
    """The episodes that judge a policy, those that only inform, and any reason not to believe the result."""

    judging: list[Source]
    background: list[Source]
    reason: str | None


class PooledRuns:
    def __init__(self, runs: list[Evidence], facts: ProblemFacts, window: int | None) -> None:
        """Only each run's newest `window` episodes judge, if that is given."""
        self.runs = runs
        self.facts = facts
        self._window = window

    @functools.cached_property
    def caveat(self) -> str | None:
        """Why no value from these runs can be believed, if there is a reason."""
        return next(filter(None, (caveat(run.reader, run.record) for run in self.runs)), None)

    @functools.cached_property
    def metrics(self) -> list[str]:
        """The names that any of the runs has recorded or inherited."""
        names = [(*run.reader.metric_names(), *run.record.outcome.get("metrics", ())) for run in self.runs]
        return sorted(set().union(*names))

    def gamma(self) -> float:
        gammas = {run.record.options.get("gamma", 1.0) for run in self.runs}
        if len(gammas) > 1:
            raise InputError("the runs have different discounts; choose one with --gamma")
        return float(gammas.pop())

    def splits(self, targets: Array, baseline: Array | None = None) -> Iterator[tuple[list[int], Split]]:
        """The places of the targets that were fitted to the same episodes, with the split that they share.

        Episodes that a `baseline` was fitted to are set aside for all.
        """
        groups: dict[tuple[int, ...], tuple[list[int], Fit]] = {}
        floor = fits(self.runs, baseline[None])[0] if baseline is not None else (None,) * len(self.runs)
        for place, own in enumerate(fits(self.runs, targets)):
            fit = tuple(
                max(pair, key=lambda row: row.episodes if row else -1)
                for pair in zip(own, floor, strict=True)
            )
            key = tuple(update.episodes if update else 0 for update in fit)
            groups.setdefault(key, ([], fit))[0].append(place)
        for places, fit in groups.values():
            yield places, self._split(fit)

    def _split(self, fit: Fit) -> Split:
        judging = list[Source]()
        background = list[Source]()
        for run, update in zip(self.runs, fit, strict=True):
            if source := run.record.options.get("source"):
                raise InputError(
                    f"{run.record.name!r} learned from the episodes of {source!r}; evaluate that run"
                )
            # Another run's episodes of the same seed and numbers had the same luck.
            fitted = max(
                other_update.episodes if other_update and _share_luck(run.record, other.record) else 0
                for other, other_update in zip(self.runs, fit, strict=True)
            )
            judging += run.source(self._unfitted(run, fitted), judging + background)
            if update:
                background += run.source(run.reader.chunks(run.recent(update)), judging + background)
            if not fitted and not next(run.reader.chunks(ALL_EPISODES), None):
                if "sources" not in run.record.description:
                    raise InputError(f"the run {run.record.name!r} has no stored steps")
                judging += run.held_out()
        if varied := [name for run in self.runs for name in run.record.description.get("varied", ())]:
            reason = f"the simulator's {varied[0]} differs among the episodes, so they are not of one problem"
            return Split(judging or background, [], reason)
        if judging:
            return Split(judging, background, self.caveat)
        return Split(background, [], FITTED if background else UNPLAYED)

    def _unfitted(self, run: Evidence, fitted: int) -> Iterator[Episodes]:
        """Those after the first `fitted`. A check counts as played at the update that it checks."""
        numbers = range(FIRST_CHECK) if self._window is None else _last(run.reader, self._window)
        for chunk in run.reader.chunks(range(max(numbers.start, fitted), numbers.stop)):
            yield as_in(self.facts, chunk) if run.record.is_log else chunk
        if self._window is None or fitted:
            # So that a result has one value, the baseline's episodes judge only what was fitted to nothing.
            checks = run.reader.chunks(ALL_EPISODES[FIRST_CHECK : FIRST_BASELINE if fitted else None])
            yield from (chunk for chunk in checks if chunk.policies[0] >= FIRST_CHECK + fitted)


def _last(reader: RunReader, count: int) -> range:
    """The newest episodes, up to the first that a live run still lacks. None of them only checks a result."""
    gaps = reader.missing(range(FIRST_CHECK))
    latest = reader.latest()
    stop = next(gap.start for gap in gaps if gap.stop > (latest[0].episodes if latest else gaps[-1].start))
    return range(max(stop - count, 0), stop)


def _share_luck(one: RunRecord, other: RunRecord) -> bool:
    return not one.is_log and one.options["seed"] == other.options["seed"]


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
