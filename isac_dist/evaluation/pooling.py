"""From stored runs of one problem to the policies of an evaluation, and the episodes that judge each."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from isac_dist.api.run import Run
from isac_dist.core import references
from isac_dist.core.arrays import Array
from isac_dist.core.episodes import FIRST_CHECK, Episodes
from isac_dist.core.errors import InputError
from isac_dist.evaluation.evidence import Evidence, caveat, warn_of_logged_probabilities
from isac_dist.evaluation.fitting import Fit, fits
from isac_dist.evaluation.sameness import as_in
from isac_dist.offpolicy.sample import Source
from isac_dist.offpolicy.step_mixture import Behaviours
from isac_dist.policies.base import Policy
from isac_dist.policies.catalogue import make_policy
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import ALL_EPISODES, IMPORTED, RunRecord

_FITTED = "the policy was fitted to these episodes, which flatter it; --fresh plays new ones"


class Split(NamedTuple):
    """The episodes that judge a policy, those that only inform, and any reason not to believe the result."""

    judging: list[Source]
    background: list[Source]
    reason: str | None


class Pool:
    """`description` is of the runs' problem. `policy` is the target's family, if not the first run's."""

    def __init__(self, runs: list[Run], description: Mapping[str, Any], policy: Any = None) -> None:
        self.runs, self.description = runs, description
        self.records = [run.record() for run in runs]
        self._given = (
            references.absolute(os.fspath(policy)) if isinstance(policy, str | os.PathLike) else policy
        )
        self._families: dict[Any, Policy] = {}
        self._behaviours = Behaviours()

    @functools.cached_property
    def caveat(self) -> str | None:
        """Why no value from these runs can be believed, if there is a reason."""
        for run, record in zip(self.runs, self.records, strict=True):
            with run.reader() as reader:
                if reason := caveat(reader, record):
                    return reason
        return None

    def gamma(self) -> float:
        gammas = {record.options.get("gamma", 1.0) for record in self.records}
        if len(gammas) > 1:
            raise InputError("the runs have different discounts; choose one with --gamma")
        return float(gammas.pop())

    @functools.cached_property
    def target_family(self) -> Policy:
        if self._given is not None:
            return self._family(self._given)
        return self._own_family(self.runs[0], self.records[0])

    def default_targets(self) -> Array:
        """The first run's result; or the initial parameters of a family that is not that run's."""
        run, record, family = self.runs[0], self.records[0], self.target_family
        stored = record.options["policy"]
        if self._given is not None and stored not in (self._given, references.object_label(self._given)):
            return family.initial(0)[None]
        chosen: dict[str, Any] = {
            "td": [record.options.get("target")],
            "collect": record.options.get("behaviour"),
        }
        return family.checked_many(
            chosen.get(record.algorithm) or [run.parameters.tolist()], "the run's policy"
        )

    def splits(self, targets: Array, window: int | None, mixture: bool) -> Iterator[tuple[list[int], Split]]:
        """The places of the targets that were fitted to the same episodes, with the split that they share."""
        with contextlib.ExitStack() as stack:
            readers = [stack.enter_context(run.reader()) for run in self.runs]
            runs = [
                Evidence(reader, record, self._played(run, record) if mixture else None, self._behaviours)
                for run, record, reader in zip(self.runs, self.records, readers, strict=True)
            ]
            groups: dict[tuple[int, ...], tuple[list[int], Fit]] = {}
            for place, fit in enumerate(fits(readers, self.records, targets)):
                key = tuple(update.episodes if update else 0 for update in fit)
                groups.setdefault(key, ([], fit))[0].append(place)
            for places, fit in groups.values():
                yield places, self._split(runs, fit, window)

    def _split(self, runs: list[Evidence], fit: Fit, window: int | None) -> Split:
        judging, background = list[Source](), list[Source]()
        for run, update in zip(runs, fit, strict=True):
            if source := run.record.options.get("source"):
                raise InputError(
                    f"{run.record.name!r} learned from the episodes of {source!r}; evaluate that run"
                )
            # Another run's episodes of the same seed and numbers had the same luck.
            fitted = max(
                other_update.episodes if other_update and _share_luck(run.record, other.record) else 0
                for other, other_update in zip(runs, fit, strict=True)
            )
            judging += run.source(self._unfitted(run, fitted, window), judging + background)
            if update:
                background += run.source(run.reader.chunks(run.recent(update)), judging + background)
            if not fitted and not next(run.reader.chunks(ALL_EPISODES), None):
                raise InputError(f"the run {run.record.name!r} has no stored steps")
        if judging:
            return Split(judging, background, self.caveat)
        return Split(background, [], _FITTED)

    def _unfitted(self, run: Evidence, fitted: int, window: int | None) -> Iterator[Episodes]:
        """Those after the first `fitted`. A check counts as played at the update that it checks."""
        numbers = range(FIRST_CHECK) if window is None else _last(run.reader, window)
        for chunk in run.reader.chunks(range(max(numbers.start, fitted), numbers.stop)):
            yield as_in(self.description, chunk) if run.record.algorithm == IMPORTED else chunk
        if window is None or fitted:
            checks = run.reader.chunks(ALL_EPISODES[FIRST_CHECK:])
            yield from (chunk for chunk in checks if chunk.policies[0] >= FIRST_CHECK + fitted)

    def _played(self, run: Run, record: RunRecord) -> Policy | None:
        """The family of the run's own policies, unless it is a log or their code is gone."""
        if record.algorithm == IMPORTED:
            return None
        try:
            return self._own_family(run, record)
        except InputError as error:
            warn_of_logged_probabilities(run.name, error)
            return None

    def _own_family(self, run: Run, record: RunRecord) -> Policy:
        stored = record.options["policy"]
        if stored is None:
            raise InputError(f"{run.name!r} is a log with no policy of its own; name one with --policy")
        if references.is_object_label(stored) and "policy" not in run.objects:
            if self._given is None or isinstance(self._given, str):
                raise InputError(f"the policy was the object {stored}; pass it again, in Python, as policy=")
            return self._family(self._given)
        with run.code("policy", policy=stored if stored == self._given else None) as code:
            return self._family(code.source("policy"))

    def _family(self, source: Any) -> Policy:
        key = source if isinstance(source, str) else id(source)
        if key not in self._families:
            self._families[key] = make_policy(source, self.description)
        return self._families[key]


def _last(reader: RunReader, count: int) -> range:
    """The newest episodes, up to the first that a live run still lacks. None of them only checks a result."""
    gaps = reader.missing(range(FIRST_CHECK))
    latest = reader.latest()
    stop = next(gap.start for gap in gaps if gap.stop > (latest[0].episodes if latest else gaps[-1].start))
    return range(max(stop - count, 0), stop)


def _share_luck(one: RunRecord, other: RunRecord) -> bool:
    return one.algorithm != IMPORTED and one.options["seed"] == other.options["seed"]
