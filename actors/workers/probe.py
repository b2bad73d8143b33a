"""What a run finds out about its simulator after the first batch, at a small share of that batch's cost."""

import time

from isac_dist.actors.workers.messages import Probe
from isac_dist.core.arrays import Array
from isac_dist.core.description import Findings
from isac_dist.core.episodes import FIRST_SPARE_RESET, Recording
from isac_dist.learners.base import Task
from isac_dist.learners.catalogue import learner_class
from isac_dist.problems.loading import Problem
from isac_dist.rollout.player import Player
from isac_dist.rollout.replay import replay
from isac_dist.rollout.seeding import ADVICE, FIXED_SEED, SeedSpy
from isac_dist.storage.store.reader import RunReader

_STEPS = 32  # To replay, if time allows.
_REPLAY_SHARE = 0.1
_REPLAY_SECONDS = 1.0  # Always allowed, like the next limit: too little to notice.
_STARTS_SHARE = 0.2
_STARTS_SECONDS = 5.0
_TIMING_SECONDS = 0.5  # A reset is timed over and over for this long, so a busy moment decides nothing.


def first_probe(reader: RunReader, task: Task) -> Probe:
    """Slow spare resets are dropped, unless the user asked for them with --starts."""
    starts = task.options.starts or 0
    insist = starts != learner_class(task.options.algorithm).defaults(task).get("starts")
    return Probe(_STEPS, 0.0, None if reader.arrays("starts") else starts, insist)


def probe_without(request: Probe, episode: int) -> Probe:
    """A request that stops short of this failure. A process's death is put down to the first spare reset."""
    spare = episode - FIRST_SPARE_RESET
    if 0 <= spare < (request.starts or 0):
        return request._replace(starts=spare)
    return request._replace(episodes=0)


def seeding(player: Player, problem: Problem, recording: Recording, request: Probe) -> Findings:
    """Whether a seed repeats its episode, and whether all seeds are alike."""
    spy = SeedSpy(player, problem)
    replayed = replay(spy.retrace, recording, _STEPS, max(_REPLAY_SECONDS, _REPLAY_SHARE * request.seconds))
    findings: Findings = {"repeatable": replayed.difference is None, "replayed_steps": replayed.steps}
    if spy.finds_fixed_seed(recording.episodes):
        findings["fixed_seed"] = True
    return findings


def spare_starts(player: Player, request: Probe) -> Array | None:
    """All that were ordered or, if they are slow, none: any number between would depend on the machine."""
    if request.starts is None:
        return None
    allowed = max(_STARTS_SECONDS, _STARTS_SHARE * request.seconds)
    affordable = request.insist or not request.starts or _resets_within(player, allowed / request.starts)
    return player.starts(request.starts if affordable else 0)


def warnings(findings: Findings, starts: Array | None, request: Probe) -> list[str]:
    found = []
    if findings.get("repeatable") is False:
        found.append("the simulator ignores its seed, so this run is not repeatable")
    if findings.get("fixed_seed"):
        found.append(f"the run's values are not reliable: {FIXED_SEED}. {ADVICE}.")
    if request.starts and starts is not None and not len(starts):
        found.append("resets are slow, so the run draws no spare ones, as with --starts 0")
    return found


def _resets_within(player: Player, seconds: float) -> bool:
    end = time.monotonic() + _TIMING_SECONDS
    while (began := time.monotonic()) < end:
        player.starts(1)
        if time.monotonic() - began < seconds:
            return True
    return False
