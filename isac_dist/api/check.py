"""`isac check`: what is wrong with a simulator or a policy, before a long run finds out."""

from collections.abc import Callable
from typing import NamedTuple, Unpack

import numpy as np

from isac_dist.api.sources import heir_of, take_sources
from isac_dist.core.arrays import Array
from isac_dist.core.compiling import working_seconds
from isac_dist.core.episodes import Episodes, Recording
from isac_dist.core.errors import EpisodeError, IsacError, named_values
from isac_dist.core.variables import Variables
from isac_dist.experiment import Experiment
from isac_dist.learners.catalogue import make_learner
from isac_dist.options.config import new_run_options
from isac_dist.options.definitions import documented
from isac_dist.options.keywords import OptimizeOptions
from isac_dist.options.settings import Budget, split
from isac_dist.policies import checks
from isac_dist.problems.loading import Problem
from isac_dist.rollout.pacing import Hurried, with_env
from isac_dist.rollout.player import Player
from isac_dist.rollout.replay import replay
from isac_dist.rollout.seeding import ADVICE, FIXED_SEED, SeedSpy
from isac_dist.watchdog.watchdog import Watchdog, supervision

_EPISODES = 200
_REPLAYED_STEPS = 1000
_DECISIONS = 200
_SECONDS = 3.0  # For starting episodes, and again for replaying them.
_EPISODE_SECONDS = 10.0  # After these, an episode of slow steps is cut short.


class Finding(NamedTuple):
    check: str
    passed: bool
    detail: str


@documented
def check(problem: object = None, **options: Unpack[OptimizeOptions]) -> list[Finding]:
    """Play a few episodes under the initial policy, storing nothing."""
    given, _, placement = split(new_run_options(problem, options))
    _, sources = take_sources(given)
    given, forerunner = heir_of(sources, given, Budget())
    defining = {key: value for key, value in given.items() if key not in ("name", "or_resume")}
    experiment = Experiment.new(defining, forerunner=forerunner)
    try:
        make_learner(experiment.task)
        with supervision(placement.step_timeout, "checking the simulator") as watchdog:
            return _findings(experiment, watchdog)
    finally:
        experiment.problem.close()


def _findings(experiment: Experiment, watchdog: Watchdog) -> list[Finding]:
    policy = experiment.task.policy
    chosen = experiment.task.options
    parameters = np.array(chosen.behaviour[0] if chosen.behaviour else chosen.initial)
    hurried = Hurried(experiment.problem.env, _EPISODE_SECONDS, working_seconds)
    player = Player(watchdog.announcing(with_env(experiment.problem, hurried)), policy, chosen.seed)
    findings: list[Finding] = []

    def attempt(name: str, find: Callable[[], str | None], otherwise: str) -> None:
        try:
            with watchdog.watching(player):
                fault = find()
        except IsacError as error:
            fault = str(error)
        findings.append(Finding(name, fault is None, fault or otherwise))

    parts: list[Episodes] = []
    attempt("episodes", lambda: _play(player, parameters, parts), "they end, with finite rewards")
    hurried.relax()
    if hurried.has_cut and findings[0].passed:
        findings[0] = Finding(
            "episodes", True, "rewards are finite; a slow episode was not played to its end"
        )
    if parts:
        episodes = Episodes.join(parts)
        some = episodes.decisions.part(np.linspace(0, episodes.steps - 1, _DECISIONS).astype(int))
        attempt("spaces", lambda: _spaces(experiment, episodes), "observations lie in their space")
        cut = episodes.numbers[-1:].tolist() if hurried.has_cut else ()
        recording = Recording(episodes, cut, {0: parameters})
        attempt(
            "seeding",
            lambda: _seeding(player, experiment.problem, recording),
            "the same seed gives the same episode",
        )
    elif policy.pairs:
        some = policy.pairs
    else:
        return findings
    if policy.variables and not hurried.has_cut:
        attempt(
            "ranges", lambda: _ranges(player, policy.variables, parameters), "it plays at both ends of them"
        )
    if policy.rule(parameters):
        return findings
    attempt("probabilities", lambda: checks.total_fault(policy, parameters, some), "they sum to one")
    attempt(
        "sampling", lambda: checks.sampling_fault(policy, parameters, some), "it follows the probabilities"
    )
    attempt("gradient", lambda: checks.gradient_fault(policy, parameters, some), "it agrees with differences")
    return findings


def _play(player: Player, parameters: Array, parts: list[Episodes]) -> None:
    deadline = working_seconds() + _SECONDS
    for part in player.stints(parameters, range(_EPISODES)):
        parts.append(part)
        if working_seconds() > deadline:
            break


def _ranges(player: Player, variables: Variables, parameters: Array) -> str | None:
    for ends in zip(*(column.ends for column in variables.columns), strict=True):
        try:
            player.play(np.append(ends, parameters[variables.size :]), range(1))
        except EpisodeError as error:
            return f"at {named_values(variables.named(ends))}: {error.cause}"
    return None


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


def _seeding(player: Player, problem: Problem, recording: Recording) -> str | None:
    spy = SeedSpy(player, problem)
    if difference := replay(spy.retrace, recording, _REPLAYED_STEPS, _SECONDS).difference:
        return f"a replay with the same seed differs: {difference}. {ADVICE}"
    return f"{FIXED_SEED}. {ADVICE}" if spy.finds_fixed_seed(recording.episodes) else None
