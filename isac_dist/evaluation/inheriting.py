"""Copying the episodes of a new run's sources, and telling which of them speak of its own problem."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isac_dist.core.arrays import Array, row_keys
from isac_dist.core.episodes import FIRST_CHECK, Episodes
from isac_dist.core.errors import InputError
from isac_dist.core.inheritance import Inheritance
from isac_dist.core.measures import rescored
from isac_dist.core.variables import Variable
from isac_dist.evaluation.sameness import as_in, is_same_simulator
from isac_dist.experiment import Experiment
from isac_dist.experiment.posing import require_known_metrics
from isac_dist.options.settings import Options
from isac_dist.policies.rules import Rule
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import RunRecord

MAX_SOURCES = 20
MAX_STEPS = 2_000_000
MAX_BYTES = 2**28
"""The sources share these two equally. Of a larger one, the newest episodes are taken."""

_HELD_OUT = 4  # One episode in so many, where weights could judge the result.
_REPLAYED = 8  # Episodes on which a rule must repeat its stored actions, to count as the same.
_REPLAYED_STEPS = 200  # Of each.


def inheritance(sources: Sequence[RunReader], heir: Experiment) -> Inheritance:
    """The episodes of final checks stay behind, so that they remain fair."""
    if len(sources) > MAX_SOURCES:
        raise InputError(f"a run may have at most {MAX_SOURCES} sources")
    parts = [_from_source(reader, heir, len(sources)) for reader in sources]
    # A search keeps the last tries, so those of another simulator come first.
    parts.sort(key=lambda part: bool(part.is_same.any()))
    episodes = Episodes.join([part.episodes for part in parts])
    owners = np.repeat(np.arange(len(parts)), [len(part.episodes) for part in parts])
    versions = np.unique(row_keys(owners, episodes.policies), return_inverse=True)[1]
    episodes = replace(episodes, numbers=np.arange(len(episodes)), policies=versions)
    return Inheritance(episodes, *(np.concatenate([part[place] for part in parts]) for place in range(1, 5)))


def _from_source(reader: RunReader, heir: Experiment, sharing: int) -> Inheritance:
    record = reader.record()
    options = heir.task.options
    theirs = Options.from_json(record.options)
    episodes = _newest(reader, record, sharing)
    try:
        require_known_metrics(options, {*episodes.metrics, *["reward"] * (not theirs.objective)})
        episodes = as_in(heir.facts(), episodes)
    except InputError as error:
        raise InputError(f"the source {reader.name!r} cannot be used: {error}") from None
    episodes = rescored(episodes, theirs.objective, options.objective)
    if record.is_log or theirs.seed != options.seed:  # No episode of the heir's has such a number.
        keys = row_keys(episodes.streams, np.full(len(episodes), _luck_of(record), float))
        episodes = replace(episodes, scenarios=-1 - (keys >> np.uint64(16)).astype(np.int64))

    settings, are_known = _settings(reader, record, episodes, heir)
    columns = heir.task.policy.variables.columns
    of_simulator = np.array(["simulator" in column.of for column in columns], bool)
    is_same = are_known[:, of_simulator].all(axis=1) & is_same_simulator(record, options, heir.description())
    is_placed = are_known.all(axis=1) & (record.variables.size == len(columns) > 0)
    is_placed &= _is_same_rule(record, heir, episodes.chosen(np.flatnonzero(is_placed)), settings[is_placed])
    can_weigh = np.isfinite(episodes.log_probs).all() and episodes.log_probs.any() and not of_simulator.any()
    is_held_out = is_same & can_weigh & (np.arange(len(episodes)) % _HELD_OUT == _HELD_OUT - 1)
    return Inheritance(episodes, settings, is_placed, is_same, is_held_out)


def _luck_of(record: RunRecord) -> int:
    return -zlib.crc32(record.created.encode()) if record.is_log else record.options["seed"]


def _newest(reader: RunReader, record: RunRecord, sharing: int) -> Episodes:
    count, steps = reader.spent()
    affordable = max(MAX_STEPS // sharing * count // max(steps, 1), 1)
    parts: list[Episodes] = []
    held = 0
    for part in reader.stretches(range(max(count - affordable, 0), FIRST_CHECK)):
        parts.append(part)
        held += part.nbytes
        while held > MAX_BYTES // sharing and len(parts) > 1:
            held -= parts.pop(0).nbytes
    if not parts:
        raise InputError(f"the source {reader.name!r} has no steps of its own; name the run that played them")
    episodes = Episodes.join(parts)
    if record.description.get("last_observations") is False:
        return replace(episodes, last_observations=episodes.observations[episodes.offsets[1:] - 1])
    return episodes


def _settings(
    reader: RunReader, record: RunRecord, episodes: Episodes, heir: Experiment
) -> tuple[Array, Array]:
    """[episodes, numbers] of the heir's, and whether each is known. Its start stands in for the rest."""
    variables = heir.task.policy.variables
    start = np.array(heir.task.options.initial)[: variables.size]
    versions, rows = np.unique(episodes.policies, return_inverse=True)
    settings = np.full((len(versions), variables.size), np.nan)
    policies = reader.policies(range(versions[0], versions[-1] + 1)) if record.variables else {}
    for row, version in zip(settings, versions.tolist() if policies else (), strict=False):
        named = record.variables.named(policies[version])
        row[:] = [number for variable in variables for number in _numbers(variable, named)]
    return np.where(np.isnan(settings), start, settings)[rows], ~np.isnan(settings)[rows]


def _numbers(variable: Variable, named: dict[str, object]) -> list[float]:
    """A number outside a narrower range still tells the surrogate something."""
    places = variable.places or 1
    value = named.get(variable.name, np.nan)
    values = value if variable.places and isinstance(value, list) else [value]
    if len(values) != places:
        return [np.nan] * places
    if variable.choices:
        return [variable.choices.index(one) if one in variable.choices else np.nan for one in values]
    return [one if isinstance(one, int | float) else np.nan for one in values]


def _is_same_rule(record: RunRecord, heir: Experiment, episodes: Episodes, settings: Array) -> bool:
    """By what it does on some stored observations. If it cannot be run on them, by its name."""
    rule = heir.task.policy
    if not (isinstance(rule, Rule) and len(episodes)):
        return False
    try:
        for place in np.linspace(0, len(episodes) - 1, _REPLAYED).astype(int).tolist():
            steps = episodes.part(place, place + 1).decisions.part(slice(_REPLAYED_STEPS))
            if not np.allclose(rule.greedy(settings[place], steps.observations, steps.masks), steps.actions):
                return False
    except InputError:
        return bool(record.options["policy"] == heir.task.options.policy)
    return True
