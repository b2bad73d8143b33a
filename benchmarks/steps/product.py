"""A learner's steps until its policy is good enough, driven without a store so that many seeds are cheap."""

import functools
import time
from typing import NamedTuple

import numpy as np

from benchmarks.steps import judges
from benchmarks.steps.twins import FUNCTIONS, twin
from isac_dist.experiment import Experiment
from isac_dist.learners.loop import LearningLoop
from isac_dist.offpolicy.window import Window
from isac_dist.rollout.player import Player


class Point(NamedTuple):
    steps: int
    parameters: np.ndarray
    seconds: float
    """Of processor time in the learner so far."""
    diagnostics: object


class TimedLoop(LearningLoop):
    """Without `reuse`, an update sees its own batch only, and batches grow as they would with it."""

    def __init__(self, task, reuse):
        super().__init__(task)
        self.reuse = reuse
        self.steps, self.seconds = 0, 0.0

    def update(self, new, policies):
        if not self.reuse:
            self.window = Window(self.window.policy, len(new))
        began = time.process_time()
        diagnostics = super().update(new, policies)
        self.seconds += time.process_time() - began
        self.steps += new.steps
        if not self.reuse:
            self.state |= {"wanted": self.state["wanted"] * self.steps / new.steps}
        return diagnostics


def updates(problem, seed, reuse=True, **options):
    """The same updates as `isac.optimize(problem, seed=seed, **options)` makes, one Point each."""
    experiment = Experiment.new({"problem": problem, "algorithm": "auto", "seed": seed, **options})
    loop = TimedLoop(experiment.task, reuse)
    for _, diagnostics in loop.run(Player(experiment.problem, experiment.task.policy, seed).play):
        yield Point(loop.steps, loop.state["parameters"], loop.seconds, diagnostics)


def points(name, seed, reuse=True, **options):
    """On a benchmark problem. The queue starts anywhere from 0 to 100."""
    if name == "queue":
        options["initial"] = np.random.default_rng(seed).uniform(0, 100)
    return updates(
        twin(name) if name in FUNCTIONS else name, seed, reuse, policy=judges.POLICIES[name], **options
    )


@functools.cache
def _judge(name):
    return Player(*judges.setting(name), 2**40)


def value(name, parameters):
    """Of the policy as it is, which samples its actions."""
    if name in judges.WITHIN:
        return judges.exact_value(name, parameters)
    if name == "FrozenLake-v1":
        return judges.lake_value(judges.setting(name)[1].table(parameters))
    return _judge(name).play(parameters, range(100)).returns().mean()


def greedy_value(name, parameters):
    return judges.greedy_value(name, judges.greedy_actor(name, parameters))
