"""A learner's steps until its policy is good enough, driven without a store so that many seeds are cheap."""

import functools
import time
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.steps import judges
from benchmarks.steps.twins import FUNCTIONS, twin
from isac_dist.core.episodes import Episodes
from isac_dist.experiment import Experiment, make_learner
from isac_dist.offpolicy.window import Window
from isac_dist.rollout.player import Player
from isac_dist.storage.store.records import Batch


class Point(NamedTuple):
    steps: int
    parameters: np.ndarray
    seconds: float
    """Of processor time in the learner so far."""
    diagnostics: object


def updates(problem, seed, reuse=True, **options):
    """The same updates as `isac.optimize(problem, seed=seed, **options)` makes, one Point each.

    Without `reuse`, an update sees its own batch only, and batches grow as they would with it.
    """
    experiment = Experiment.new({"problem": problem, "algorithm": "auto", "seed": seed, **options})
    task, learner = experiment.task, make_learner(experiment.task)
    player, window = Player(experiment.problem, task.policy, seed), Window(task.policy, task.options.window)
    state, batch, steps, seconds = learner.init(), Batch(0, 0, 0, 0, 0), 0, 0.0
    while True:
        plan = learner.plan(state)
        batch = Batch(
            0, batch.numbers.stop, plan.episodes, batch.first_policy + batch.policies, len(plan.policies)
        )
        policies = dict(enumerate(plan.policies, batch.first_policy))
        new = Episodes.join([player.play(policies[j], share, j) for j, share in batch.shares(batch.numbers)])
        began = time.process_time()
        with threadpool_limits(1):
            window = window if reuse else Window(task.policy, len(new))
            window.extend(new, policies)
            state, diagnostics = learner.step(state, window)
        steps, seconds = steps + new.steps, seconds + time.process_time() - began
        if not reuse:
            state |= {"wanted": state["wanted"] * steps / new.steps}
        yield Point(steps, state["parameters"], seconds, diagnostics)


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
