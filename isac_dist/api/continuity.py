"""Whether stored episodes still tell the truth about the simulator and policy at hand."""

import logging
from typing import Any, NamedTuple

import numpy as np

from isac_dist.core.description import Description, SourceFacts
from isac_dist.core.episodes import FIRST_CHECK, Episodes, Recording
from isac_dist.core.errors import EpisodeError, InputError
from isac_dist.evaluation.sameness import changed_parts
from isac_dist.experiment import Experiment
from isac_dist.learners.catalogue import make_learner
from isac_dist.options.settings import OBJECTIVES
from isac_dist.policies.catalogue import is_built_in
from isac_dist.rollout.player import Player
from isac_dist.rollout.replay import Replay, policy_difference, replay
from isac_dist.storage.store import liveness
from isac_dist.storage.store.failures import recording_of
from isac_dist.storage.store.reader import RunReader
from isac_dist.watchdog.watchdog import supervision


class _Effort(NamedTuple):
    """A replay takes at most these steps, and these seconds or this share of the run's, whichever is more."""

    steps: int
    seconds: float
    share: float


_ROUTINE = _Effort(200, 1.0, 0.01)  # The same code may read other data.
_AFTER_EDIT = _Effort(5000, 3.0, 0.05)
_EPISODES = 50
_UNSEEDED = "the simulator's code has changed, and it cannot be seeded, so no replay can clear it"

_log = logging.getLogger(__name__)


def require_unchanged(
    reader: RunReader, experiment: Experiment, allow_changes: bool = False, step_timeout: float | None = None
) -> None:
    """Raises an InputError that says what differs. `step_timeout` is one that replaces the run's own."""
    stored = reader.record().description
    for key, value in experiment.facts().items():
        if not _is_same(value, stored.get(key)):
            raise InputError(
                f"the simulator's {key.replace('_', ' ')} has changed since {reader.name!r} began"
            )
    make_learner(experiment.task)  # It checks the policy's and the features' sizes.
    if source := experiment.task.options.source:
        if RunReader(reader.database, source).record().created != stored["source"]["created"]:
            raise InputError(f"the source {source!r} is no longer the run that {reader.name!r} began with")
    elif difference := _difference(reader, experiment, stored, step_timeout):
        if not allow_changes:
            raise InputError(
                f"{difference}. The stored episodes would mislead the learner: undo the change, or start a "
                "new run. If the change is harmless, resume with --allow-changes."
            )
        _log.warning("%s; going on as asked", difference)


def source_facts(source: RunReader, experiment: Experiment) -> SourceFacts:
    """What a run that learns from another's episodes keeps of that run."""
    record = source.record()
    for key in ("observation_space", "action_space"):
        if record.description[key] != experiment.facts()[key]:
            raise InputError(
                f"the source {source.name!r} has another {key.replace('_', ' ')} than this problem"
            )
    if varied := record.description.get("varied"):
        raise InputError(f"the source {source.name!r} is of several problems: its {varied[0]} varies")
    if any(record.options.get(key) != getattr(experiment.task.options, key) for key in OBJECTIVES):
        raise InputError(f"the source {source.name!r} has another objective")
    if not (episodes := source.missing(range(FIRST_CHECK))[0].start):
        raise InputError(f"the source {source.name!r} has no episodes, or its first ones were pruned")
    policy = record.options.get("policy")
    options = experiment.task.options
    if options.ratios == "mixture" and policy != options.policy and not (policy and is_built_in(policy)):
        raise InputError(
            f"a mixture needs the policy of {source.name!r}: give it as --policy, or use --ratios own"
        )
    return {"created": record.created, "episodes": episodes, "policy": policy}


def _is_same(fact: Any, stored: Any) -> bool:
    """Stated probabilities may round otherwise on another machine."""
    are_probabilities = isinstance(fact, list) and np.shape(fact) == np.shape(stored)
    return bool(np.allclose(fact, stored) if are_probabilities else fact == stored)


def _difference(
    reader: RunReader, experiment: Experiment, stored: Description, timeout: float | None
) -> str | None:
    latest = reader.latest()
    stop = latest[0].episodes if latest else _EPISODES
    chunks = list(reader.chunks(range(max(stop - _EPISODES, 0), stop)))
    if not chunks:  # There may be inherited ones, which cannot be replayed.
        changed = changed_parts(stored, experiment.description(), ()) if "sources" in stored else []
        return (
            f"the simulator's {changed[0]} has changed"
            if changed and "problem" not in experiment.task.objects
            else None
        )
    episodes = Episodes.join(chunks)
    task = experiment.task
    now = experiment.provenance()
    last = episodes.part(
        len(episodes) - int((episodes.policies == episodes.policies[-1]).sum()), len(episodes)
    )
    (parameters,) = reader.policies(range(last.policies[0], last.policies[0] + 1)).values()
    if difference := policy_difference(
        task.policy, task.policy.checked(parameters, "the stored policy"), last
    ):
        return f"the policy has changed: {difference}"
    known = stored.get("cleared", stored)
    edited = now["code"] != known["code"]
    if stored.get("repeatable") is False:
        return _UNSEEDED if edited else None
    effort = _AFTER_EDIT if edited or "problem" in task.objects else _ROUTINE
    spent = liveness.owner_of(reader.database, reader.name).seconds
    seconds = max(effort.seconds, effort.share * spent)
    if effort is _ROUTINE and spent / reader.spent()[1] > seconds:
        return None  # Even one step would cost more.
    timeout = timeout or stored.get("placement", {}).get("step_timeout")
    try:
        first, is_seeded = _replay(experiment, recording_of(reader, episodes), effort.steps, seconds, timeout)
    except EpisodeError as error:
        return f"a stored episode cannot be replayed: {error.cause}"
    if first.difference is None:
        if edited:
            _log.warning("the code has been edited, but it repeats the stored steps tried (%d)", first.steps)
        return None
    if not is_seeded:
        return _UNSEEDED if edited else None
    if edited or now["libraries"] == known["libraries"]:
        what = "the simulator or the rule" if task.policy.rule(parameters) else "the simulator"
        return f"{what} has changed: {first.difference}"
    _log.warning("upgraded libraries give other random numbers, so the run will not repeat to the bit")
    return None


def _replay(
    experiment: Experiment, recording: Recording, steps: int, seconds: float, timeout: float | None
) -> tuple[Replay, bool]:
    """A replay, and whether the simulator is seeded: one that is departs from the record twice alike."""
    task = experiment.task
    with supervision(timeout, "replaying stored steps, to see that the simulator is the same") as watchdog:
        player = Player(watchdog.announcing(experiment.problem), task.policy, task.options.seed)
        with watchdog.watching(player):
            first = replay(player.retrace, recording, steps, seconds)
            if first.difference is None:
                return first, True
            return first, replay(player.retrace, recording, first.steps + 1).trace == first.trace
