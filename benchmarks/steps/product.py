"""A learner's steps until its policy is good enough, driven without a store so that many seeds are cheap."""

import dataclasses
import functools
import time
from typing import NamedTuple

import numpy as np

from benchmarks.steps import judges
from benchmarks.steps.twins import FUNCTIONS, twin
from isac_dist.experiment import Experiment
from isac_dist.learners.auto.dispatch import Auto
from isac_dist.learners.auto.settings import DEFAULTS
from isac_dist.learners.loop import LearningLoop
from isac_dist.rollout.player import Player


class Point(NamedTuple):
    steps: int
    episodes: int
    parameters: np.ndarray
    seconds: float
    """Of processor time in the learner so far."""
    diagnostics: object


class TimedLoop(LearningLoop):
    def __init__(self, task, settings):
        super().__init__(task)
        self.learner = Auto.for_task(task, settings)
        self.seconds = 0.0

    def update(self, new, policies):
        began = time.process_time()
        diagnostics = super().update(new, policies)
        self.seconds += time.process_time() - began
        return diagnostics


def updates(problem, seed, settings=DEFAULTS, **options):
    """The same updates as `isac.optimize(problem, seed=seed, **options)` makes, one Point each."""
    experiment = Experiment.new({"problem": problem, "algorithm": "auto", "seed": seed, **options})
    loop = TimedLoop(experiment.task, settings)
    steps = 0
    for new, diagnostics in loop.run(Player(experiment.problem, experiment.task.policy, seed).play):
        steps += new.steps
        yield Point(steps, new.numbers[-1] + 1, loop.state["parameters"], loop.seconds, diagnostics)


@functools.cache
def _problem(name):
    """A twin is played as Python, which for so few steps is quicker than compiling it."""
    return dataclasses.replace(twin(name), compiled=False) if name in FUNCTIONS else name


def points(name, seed):
    """On one of the seven classic problems. The queue starts anywhere from 0 to 100."""
    options = {"initial": np.random.default_rng(seed).uniform(0, 100)} if name == "queue" else {}
    return updates(_problem(name), seed, **options)


@functools.cache
def _policy(name):
    return Experiment.new({"problem": _problem(name)}).task.policy


def value(name, parameters):
    """Of the default policy, as it is handed over."""
    if name in judges.WITHIN:
        return judges.exact_value(name, parameters)
    policy = _policy(name)
    if name == "FrozenLake-v1":
        return judges.lake_value(policy.table(parameters))
    rng = np.random.default_rng(0)

    def act(seen):
        actions = policy.draws(parameters, seen, np.empty((len(seen), 0), bool), rng)
        return actions[:, 0] if policy.action_space.scalar else actions

    return judges.mean_return(name, act)
