"""The default learner on a family, judged after every update, and a summary of many seeds."""

import functools
import math
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from benchmarks.common import Row
from benchmarks.steps import product
from benchmarks.suite.judging import HandedOver
from isac_dist.experiment import Experiment
from isac_dist.learners.auto.settings import DEFAULTS

RUNS = int(os.environ.get("ISAC_RUNS", 20))
FIRST_SEED = 100  # Constants were chosen on those below.
CLEARLY_WORSE = 0.5  # In regret, than the start.


class Budget(NamedTuple):
    """Whichever comes first."""

    steps: int
    episodes: int


BUDGET = Budget(int(os.environ.get("ISAC_STEPS", 20_000)), int(os.environ.get("ISAC_EPISODES", 1000)))


class Trial(NamedTuple):
    arrival: float
    """The steps from which on its policy is there, or infinity."""
    regret: float
    """At the end."""
    was_worse: bool
    """Whether it ever handed over a policy clearly worse than its start."""
    converged: bool
    converged_wrongly: bool
    """Whether it said so, and whether it was not there when it first did."""
    milliseconds: float
    """Of the learner's own, for each step."""


def within(budget, problem, seed, settings=DEFAULTS):
    """Each update up to the one that reaches the budget, with its policy."""
    policy = Experiment.new({"problem": problem.simulator()}).task.policy
    for point in product.updates(problem.simulator(), seed, settings):
        yield point, HandedOver(policy, point.parameters)
        if point.steps >= budget.steps or point.episodes >= budget.episodes:
            return


def last_regret(family, seed, budget, settings):
    problem = family.instance(FIRST_SEED + seed)
    *_, (_, actor) = within(budget, problem, FIRST_SEED + seed, settings)
    return problem.regret(problem.value(actor))


def trial(family, seed, budget=BUDGET):
    problem = family.instance(seed)
    arrival = math.inf
    regrets = []
    claims = []
    for point, actor in within(budget, problem, seed):
        value = problem.value(actor)
        regrets.append(problem.regret(value))
        arrival = min(arrival, point.steps) if problem.is_there(value) else math.inf
        if (point.diagnostics.finished or "").startswith("converged"):
            claims.append(problem.is_there(value))
    # The first update hands over the start.
    was_worse = max(regrets) > regrets[0] + CLEARLY_WORSE
    wrongly = bool(claims) and not claims[0]
    return Trial(arrival, regrets[-1], was_worse, bool(claims), wrongly, 1000 * point.seconds / point.steps)


def rows(families):
    with ProcessPoolExecutor() as pool:
        for family in families:
            trials = list(pool.map(functools.partial(trial, family), range(FIRST_SEED, FIRST_SEED + RUNS)))
            middle = Trial(*map(statistics.median, zip(*trials, strict=True)))
            total = Trial(*map(sum, zip(*trials, strict=True)))
            arrivals = [one.arrival for one in trials if math.isfinite(one.arrival)]
            timely = sum(arrival <= 10 * middle.arrival for arrival in arrivals)
            seen = (
                f"{len(arrivals)} of {RUNS} there, {timely} within ten times the median; "
                f"regret {middle.regret:.1%}; {total.was_worse} ever worse than the start; "
                f"{total.converged} converged, {total.converged_wrongly} wrongly; "
                f"{middle.milliseconds:.2g} ms a step"
            )
            yield Row(f"{family.name}: median steps", middle.arrival, source=seen)
