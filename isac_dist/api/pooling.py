"""From stored runs of one problem to the sample and the policies of an evaluation."""

import logging
import os
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from isac_dist import references
from isac_dist.api.run import Run
from isac_dist.arrays import Array
from isac_dist.episodes import FIRST_CHECK, Episodes
from isac_dist.errors import InputError
from isac_dist.evaluation.behaviour import Behaviour
from isac_dist.evaluation.sample import Sample, Source
from isac_dist.policies.base import Policy
from isac_dist.policies.catalogue import make_policy
from isac_dist.rollout.replay import policy_difference
from isac_dist.storage.reader import RunReader
from isac_dist.storage.records import ALL_EPISODES, IMPORTED, RunRecord

MAX_SAMPLE_BYTES = 2**32
_VERIFIED_EPISODES = 32

_log = logging.getLogger(__name__)


class Pool:
    """`policy` is the target's family, if it is not the first run's."""

    def __init__(self, runs: list[Run], policy: Any = None) -> None:
        self.runs, self.records = runs, [run.record() for run in runs]
        self._given = (
            references.absolute(os.fspath(policy)) if isinstance(policy, str | os.PathLike) else policy
        )
        self._description = _common_description(self.records)
        self._families: dict[Any, Policy] = {}
        self._behaviours: dict[tuple[Policy, bytes], Behaviour] = {}
        self._bytes = 0

    def gamma(self) -> float:
        gammas = {record.options.get("gamma", 1.0) for record in self.records}
        if len(gammas) > 1:
            raise InputError("the runs have different discounts; choose one with --gamma")
        return float(gammas.pop())

    def target_family(self) -> Policy:
        if self._given is not None:
            return self._family(self._given)
        return self._family(self._own_policy(self.runs[0], self.records[0]))

    def default_targets(self) -> Array:
        """The first run's result; or the initial parameters of a family that is not that run's."""
        run, record, family = self.runs[0], self.records[0], self.target_family()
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

    def sample(self, window: int | None, gamma: float, mixture: bool) -> Sample:
        sources = [self._source(*pair, window, mixture) for pair in zip(self.runs, self.records, strict=True)]
        return Sample(sources, self._description, gamma)

    def _source(self, run: Run, record: RunRecord, window: int | None, mixture: bool) -> Source:
        with run.reader() as reader:
            if source := record.options.get("source"):
                raise InputError(f"{run.name!r} learned from the episodes of {source!r}; evaluate that run")
            if not (chunks := list(self._chunks(reader, window))):
                raise InputError(f"the run {run.name!r} has no stored steps")
            episodes = Episodes.join(chunks)
            if record.algorithm == IMPORTED:  # It has no seed, but two imports of one log are one log.
                return Source(
                    episodes, -1 - zlib.crc32(episodes.rewards.tobytes() + episodes.actions.tobytes()), {}
                )
            behaviours = self._played(run, record, reader, episodes) if mixture else {}
            spare = (reader.arrays("starts") or {}).get("observations")
            return Source(episodes, record.options["seed"], behaviours, spare)

    def _chunks(self, reader: RunReader, window: int | None) -> Iterator[Episodes]:
        for chunk in reader.chunks(ALL_EPISODES if window is None else _last(reader, window)):
            self._bytes += chunk.nbytes
            if self._bytes > MAX_SAMPLE_BYTES:
                raise InputError(
                    f"the episodes take over {MAX_SAMPLE_BYTES >> 30} GiB; use fewer, with --window"
                )
            yield chunk

    def _played(
        self, run: Run, record: RunRecord, reader: RunReader, episodes: Episodes
    ) -> dict[int, Behaviour]:
        """None at all if the policy's code is gone, or no longer gives the stored probabilities."""
        numbers = np.unique(episodes.policies)
        stored: dict[int, Array] = {}
        for group in filter(len, np.split(numbers, [np.searchsorted(numbers, FIRST_CHECK)])):
            stored |= reader.policies(range(int(group[0]), int(group[-1]) + 1))
        try:
            family = self._family(self._own_policy(run, record))
            for place in np.unique(np.linspace(0, len(episodes) - 1, _VERIFIED_EPISODES, dtype=int)):
                parameters = family.checked(stored[int(episodes.policies[place])], "the stored policy")
                if difference := policy_difference(family, parameters, episodes.part(place, place + 1)):
                    raise InputError(f"its policy has changed: {difference}")
        except InputError as error:
            _log.warning("using the logged probabilities of %r, not mixture weights: %s", run.name, error)
            return {}
        return {
            number: self._behaviours.setdefault((family, parameters.tobytes()), Behaviour(family, parameters))
            for number, parameters in stored.items()
        }

    def _own_policy(self, run: Run, record: RunRecord) -> Any:
        stored = run.objects.get("policy", record.options["policy"])
        if stored is None:
            raise InputError(f"{run.name!r} is a log with no policy of its own; name one with --policy")
        if not references.is_object_label(stored):
            return stored
        if self._given is None or isinstance(self._given, str):
            raise InputError(f"the policy was the object {stored}; pass it again, in Python, as policy=")
        return self._given

    def _family(self, source: Any) -> Policy:
        key = source if isinstance(source, str) else id(source)
        if key not in self._families:
            self._families[key] = make_policy(source, self._description)
        return self._families[key]


def _last(reader: RunReader, count: int) -> range:
    """The newest episodes, up to the first that a live run still lacks. None of them only checks a result."""
    gaps = reader.missing(range(FIRST_CHECK))
    latest = reader.latest()
    stop = next(gap.start for gap in gaps if gap.stop > (latest[0].episodes if latest else gaps[-1].start))
    return range(max(stop - count, 0), stop)


def _common_description(records: list[RunRecord]) -> dict[str, Any]:
    """A log says nothing of its problem but the spaces, so only those must agree."""
    named = [record for record in records if record.problem != "<imported>"] or records[:1]

    def identity(record: RunRecord) -> dict[str, Any]:
        keys = ["observation_space", "action_space"]
        if not any(record is other for other in named):
            return {key: record.description[key] for key in keys}
        facts = {key: record.description.get(key) for key in (*keys, "time_limit", "starts", "first_action")}
        return {"problem": record.problem, "arg": record.options.get("arg") or {}, **facts}

    for record in records:
        for key, value in identity(record).items():
            if value != identity(named[0])[key]:
                raise InputError(
                    f"{record.name!r} and {named[0].name!r} are not runs of one problem: "
                    f"they differ in {key.replace('_', ' ')}"
                )
    return named[0].description
