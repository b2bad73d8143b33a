"""The default learner without a budget, on the half of the suite that may be used for tuning.

A row is the share of runs that are there when they stop, within ten times the steps that it took.
Each family has ISAC_RUNS seeds, 3 by default.
"""

import functools
import math
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from benchmarks.common import Row
from benchmarks.suite import trials
from benchmarks.suite.catalogue import FOR_TUNING

RUNS = int(os.environ.get("ISAC_RUNS", 3))
CUT_OFF = trials.Budget(steps=150_000, episodes=20_000)


class Ending(NamedTuple):
    steps: int
    arrival: float
    word: str
    slowing: float
    """The learner's time for a step in the last update, over that in the whole run."""


def ending(family, seed):
    problem = family.instance(seed)
    arrival = math.inf
    points = []
    for point, actor in trials.within(CUT_OFF, problem, seed):
        arrival = min(arrival, point.steps) if problem.is_there(problem.value(actor)) else math.inf
        points.append(point)
        if point.diagnostics.finished:
            break
    before, last = points[-2:]
    slowing = (last.seconds - before.seconds) / (last.steps - before.steps) / (last.seconds / last.steps)
    return Ending(last.steps, arrival, (last.diagnostics.finished or "cut off").partition(":")[0], slowing)


def measure():
    seeds = range(trials.FIRST_SEED, trials.FIRST_SEED + RUNS)
    with ProcessPoolExecutor() as pool:
        for family in FOR_TUNING:
            ends = list(pool.map(functools.partial(ending, family), seeds))
            timely = [end.word != "cut off" and end.steps <= 10 * end.arrival < math.inf for end in ends]
            seen = "; ".join(f"{end.word} at {end.steps:,}, there from {end.arrival:,}" for end in ends)
            slowing = statistics.median(end.slowing for end in ends)
            yield Row(
                family.name, statistics.mean(timely), at_least=0.95, source=f"{seen}; slowing {slowing:.2g}"
            )
