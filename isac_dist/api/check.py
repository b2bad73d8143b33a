"""`isac check`: what is wrong with a simulator or a policy, before a long run finds out."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from isac_dist.actors.watchdog import watched
from isac_dist.arrays import Array
from isac_dist.config import with_config
from isac_dist.episodes import Episodes
from isac_dist.errors import IsacError
from isac_dist.experiment import Experiment, make_learner
from isac_dist.options import split
from isac_dist.policies import checks
from isac_dist.rollout.player import Player
from isac_dist.rollout.replay import replay

_EPISODES, _SECONDS, _REPLAYED_STEPS, _DECISIONS = 200, 3.0, 1000, 200


class Finding(NamedTuple):
    check: str
    passed: bool
    detail: str


def check(problem: Any = None, **options: Any) -> list[Finding]:
    """Play a few episodes under the initial policy, storing nothing. `options` are those of `optimize`."""
    given, _, placement = split(with_config({"problem": problem, **options}))
    experiment = Experiment.new({key: value for key, value in given.items() if key not in ("name", "store")})
    make_learner(experiment.task)
    policy, chosen = experiment.task.policy, experiment.task.options
    parameters = np.array(chosen.behaviour[0] if chosen.behaviour else chosen.initial)
    player = Player(experiment.problem, policy, chosen.seed)
    findings: list[Finding] = []

    def attempt(name: str, find: Callable[[], str | None], otherwise: str) -> None:
        try:
            with watched(player, placement.step_timeout):
                fault = find()
        except IsacError as error:
            fault = str(error)
        findings.append(Finding(name, fault is None, fault or otherwise))

    parts: list[Episodes] = []
    attempt("episodes", lambda: _play(player, parameters, parts), "they end, with finite rewards")
    if parts:
        episodes = Episodes.join(parts)
        some = episodes.decisions.part(np.linspace(0, episodes.steps - 1, _DECISIONS).astype(int))
        attempt("spaces", lambda: _spaces(experiment, episodes), "observations lie in their space")
        attempt("seeding", lambda: _seeding(player, episodes), "the same seed gives the same episode")
    elif policy.pairs:
        some = policy.pairs
    else:
        return findings
    attempt("probabilities", lambda: checks.total_fault(policy, parameters, some), "they sum to one")
    attempt(
        "sampling", lambda: checks.sampling_fault(policy, parameters, some), "it follows the probabilities"
    )
    attempt("gradient", lambda: checks.gradient_fault(policy, parameters, some), "it agrees with differences")
    return findings


def _play(player: Player, parameters: Array, parts: list[Episodes]) -> None:
    deadline = None
    for part in player.stints(parameters, range(_EPISODES)):
        parts.append(part)
        deadline = deadline or time.monotonic() + _SECONDS  # The first stint may have compiled.
        if time.monotonic() > deadline:
            break


def _spaces(experiment: Experiment, episodes: Episodes) -> str | None:
    space = experiment.problem.observation_space
    seen = np.vstack([episodes.observations, episodes.last_observations])
    slack = 1e-6 * np.abs(seen)
    beyond = (seen < space.low - slack) | (seen > space.high + slack)
    if beyond.any():
        row, column = np.argwhere(beyond)[0]
        bounds = f"{space.low[column]:g} to {space.high[column]:g}"
        return f"column {column} of an observation is {seen[row, column]:g}, outside its bounds of {bounds}"
    return None


def _seeding(player: Player, episodes: Episodes) -> str | None:
    difference = replay(player, episodes, _REPLAYED_STEPS).difference
    advice = "Draw all randomness from `rng`, or from self.np_random after super().reset(seed=seed)"
    return difference and f"a replay with the same seed differs: {difference}. {advice}"
