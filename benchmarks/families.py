"""The default learner on the half of the suite that may be used for tuning, with all its defaults.

Each family is run with ISAC_RUNS seeds, 20 by default, for ISAC_STEPS steps, 30,000 by default.
"""

import functools
import math
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from benchmarks.common import Row
from benchmarks.steps import product
from benchmarks.suite.catalogue import FOR_TUNING
from benchmarks.suite.judging import HandedOver
from isac_dist.experiment import Experiment

RUNS = int(os.environ.get("ISAC_RUNS", 20))
STEPS = int(os.environ.get("ISAC_STEPS", 30_000))


class Trial(NamedTuple):
    arrival: float
    """The steps from which on its policy is there, or infinity."""
    regret: float
    """At the end."""
    milliseconds: float
    """Of the learner's own, for each step."""


def trial(family, seed, steps=STEPS):
    """Every update within the budget is judged. The first is, even if it is past it."""
    problem = family.instance(seed)
    policy = Experiment.new({"problem": problem.simulator()}).task.policy
    found = None
    for point in product.updates(problem.simulator(), seed):
        if found and point.steps > steps:
            break
        value = problem.value(HandedOver(policy, point.parameters))
        arrival = (
            min(found.arrival if found else math.inf, point.steps) if problem.is_there(value) else math.inf
        )
        found = Trial(arrival, problem.regret(value), 1000 * point.seconds / point.steps)
    return found


def measure():
    with ProcessPoolExecutor() as pool:
        for family in FOR_TUNING:
            trials = list(pool.map(functools.partial(trial, family), range(RUNS)))
            middle = Trial(*map(statistics.median, zip(*trials, strict=True)))
            arrived = sum(math.isfinite(one.arrival) for one in trials)
            seen = f"{arrived} of {RUNS} there at {STEPS:,}; median regret then {middle.regret:.1%}"
            yield Row(f"{family.name}: median steps", middle.arrival, source=seen)
            yield Row(f"{family.name}: the learner's ms a step", middle.milliseconds, at_most=2)
