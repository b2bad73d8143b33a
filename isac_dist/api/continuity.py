"""Whether stored episodes still tell the truth about the simulator and policy at hand."""

import logging
from typing import Any

import numpy as np

from isac_dist.episodes import FIRST_CHECK, Episodes
from isac_dist.errors import InputError
from isac_dist.experiment import Experiment, make_learner
from isac_dist.policies.catalogue import is_built_in
from isac_dist.rollout.player import Player
from isac_dist.rollout.replay import policy_difference, replay
from isac_dist.storage.reader import RunReader

# Steps to replay: a few as a matter of course, and more if the user's code has been edited.
_STEPS, _STEPS_AFTER_EDIT = 200, 5000
_EPISODES = 50

_log = logging.getLogger(__name__)


def require_unchanged(reader: RunReader, experiment: Experiment, allow_changes: bool = False) -> None:
    """Raises an InputError that says what differs."""
    stored = reader.record().description
    for key, value in experiment.facts().items():
        same = (
            np.allclose(value, stored[key])
            if isinstance(value, list) and np.shape(value) == np.shape(stored[key])
            else value == stored[key]
        )
        if not same:
            raise InputError(
                f"the simulator's {key.replace('_', ' ')} has changed since {reader.name!r} began"
            )
    make_learner(experiment.task)  # It checks the policy's and the features' sizes.
    if source := experiment.task.options.source:
        if RunReader(reader.database, source).record().created != stored["source"]["created"]:
            raise InputError(f"the source {source!r} is no longer the run that {reader.name!r} began with")
    elif difference := _difference(reader, experiment, stored):
        if not allow_changes:
            raise InputError(
                f"{difference}. The stored episodes would mislead the learner: undo the change, or start a "
                "new run. If the change is harmless, resume with --allow-changes."
            )
        _log.warning("%s; going on as asked", difference)


def source_facts(source: RunReader, experiment: Experiment) -> dict[str, Any]:
    """What a run that learns from another's episodes keeps of that run."""
    record = source.record()
    for key in ("observation_space", "action_space"):
        if record.description[key] != experiment.facts()[key]:
            raise InputError(
                f"the source {source.name!r} has another {key.replace('_', ' ')} than this problem"
            )
    if not (episodes := source.missing(range(FIRST_CHECK))[0].start):
        raise InputError(f"the source {source.name!r} has no episodes, or its first ones were pruned")
    policy, options = record.options.get("policy"), experiment.task.options
    if options.ratios == "mixture" and policy != options.policy and not (policy and is_built_in(policy)):
        raise InputError(
            f"a mixture needs the policy of {source.name!r}: give it as --policy, or use --ratios own"
        )
    return {"created": record.created, "episodes": episodes, "policy": policy}


def _difference(reader: RunReader, experiment: Experiment, stored: dict[str, Any]) -> str | None:
    latest = reader.latest()
    stop = latest[0].episodes if latest else _EPISODES
    chunks = list(reader.chunks(range(max(stop - _EPISODES, 0), stop)))
    if not chunks:
        return None
    episodes, task, now = Episodes.join(chunks), experiment.task, experiment.provenance()
    last = episodes.part(
        len(episodes) - int((episodes.policies == episodes.policies[-1]).sum()), len(episodes)
    )
    (parameters,) = reader.policies(range(last.policies[0], last.policies[0] + 1)).values()
    if difference := policy_difference(
        task.policy, task.policy.checked(parameters, "the stored policy"), last
    ):
        return f"the policy has changed: {difference}"
    edited = now["code"] != stored["code"]
    if stored.get("repeatable") is not False:
        player = Player(experiment.problem, task.policy, task.options.seed)
        steps = _STEPS_AFTER_EDIT if edited or "problem" in task.objects else _STEPS
        first = replay(player, episodes, steps)
        if first.difference is None:
            return None
        if replay(player, episodes, steps).trace == first.trace:  # Otherwise it is simply not seeded.
            if edited or now["libraries"] == stored["libraries"]:
                return f"the simulator has changed: {first.difference}"
            _log.warning(
                "upgraded libraries give other random numbers, so the run will not repeat to the bit"
            )
    return (
        "the simulator's code has changed, and it cannot be seeded, so no replay can clear it"
        if edited
        else None
    )
