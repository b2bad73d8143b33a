"""What the benchmarks share: a result row, timing, and episodes to work on."""

import json
import os
import statistics
import subprocess
import time
import venv
from pathlib import Path
from typing import NamedTuple

from isac_dist.experiment import Experiment
from isac_dist.rollout.player import Player

ROOT = Path(__file__).parents[1]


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
    """By default, for the plainest family of policies."""
    experiment = Experiment.new({"problem": problem, "algorithm": "isac", **options})
    task = experiment.task
    return task, Player(experiment.problem, task.policy, task.options.seed)


def peer_python(name, *requirements):
    """The interpreter of an environment that holds one peer, made on first use."""
    folder = Path(os.environ.get("ISAC_PEERS", ROOT)) / f".venv-{name}"
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *requirements], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def ask_peer(python, module, *words):
    """Run a module of benchmarks/peers there, on one thread. Its last line of output is JSON."""
    command = [python, "-m", f"benchmarks.peers.{module}", *map(str, words)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment).splitlines()[-1])
