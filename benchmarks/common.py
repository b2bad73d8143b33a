"""What the benchmarks share: a result row, timing, and episodes to work on."""

import statistics
import time
from typing import NamedTuple

from isac_dist.experiment import Experiment
from isac_dist.rollout.player import Player


class Row(NamedTuple):
    work: str
    measured: float
    at_least: float | None = None
    at_most: float | None = None
    source: str = ""

    def cells(self):
        target, met = "", None
        if self.at_least is not None:
            target, met = f"≥ {self.at_least:g}", self.measured >= self.at_least
        if self.at_most is not None:
            target, met = f"≤ {self.at_most:g}", self.measured <= self.at_most
        verdict = {None: "", True: "yes", False: "NO"}[None if met is None else bool(met)]
        return self.work, float(f"{self.measured:.3g}"), target, verdict, self.source


def seconds(function, *arguments, **keywords):
    began = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - began


def median_seconds(function, repeats=5):
    """After one call that is not counted."""
    function()
    return statistics.median(seconds(function) for _ in range(repeats))


def player_for(problem, **options):
    experiment = Experiment.new({"problem": problem, **options})
    task = experiment.task
    return task, Player(experiment.problem, task.policy, task.options.seed)
