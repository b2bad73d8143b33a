"""How much sooner more actors answer, with nothing set but `workers`, on models that sleep.

Seconds run from the first episode: until the result is and stays within 2% of the best, and until the run
has stopped by itself and checked its result. They are medians of ISAC_RUNS seeds, 3 by default.
"""

import math
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import isac_dist as isac
from benchmarks.common import Row, ask_peer
from benchmarks.rules import loops, slow, trials
from benchmarks.rules.case import CLOSE_ENOUGH
from benchmarks.rules.cases import CASES
from benchmarks.suite.catalogue import FOR_TUNING
from benchmarks.suite.judging import HandedOver
from isac_dist.experiment import Experiment

SEEDS = range(100, 100 + int(os.environ.get("ISAC_RUNS", 3)))
KINDS = "a rule", "a black box", "a learned policy"


def posed(kind, seed):
    """The options, and the regret of any parameters."""
    shop = CASES["shop"]
    if kind == "a rule":
        return {"problem": slow.shop, "policy": loops.reorder, "vary": shop.options["vary"]}, shop.regret
    if kind == "a black box":
        return {"problem": slow.closed_shop, "vary": shop.options["vary"]}, shop.regret
    problem = next(family for family in FOR_TUNING if family.name == "newsvendor").instance(seed)
    policy = Experiment.new({"problem": problem.simulator()}).task.policy

    def regret(parameters):
        return problem.regret(problem.value(HandedOver(policy, np.array(parameters))))

    return {"problem": slow.Slow(problem.simulator())}, regret


def timed(kind, seed, workers):
    """The seconds until it is there and until it ends, and its episodes."""
    options, regret = posed(kind, seed)
    clock = []

    def note(progress):
        if "starting" not in (progress.doing or ""):
            clock.append(time.monotonic())

    with tempfile.TemporaryDirectory() as folder:
        run = isac.optimize(
            seed=seed, workers=workers, store=Path(folder, "isac.db"), progress=note, **options
        )
        with run.reader() as reader:
            rows = reader.history()
    arrival = math.inf
    for row in reversed(rows):
        if regret(row.parameters) > CLOSE_ENOUGH:
            break
        arrival = row.seconds
    found = arrival, clock[-1] - clock[0], rows[-1].episodes
    print(kind, seed, workers, *(f"{number:.1f}" for number in found), file=sys.stderr, flush=True)
    return found


def measure():
    # One actor is played in the run's own process, which can only favour it.
    # The runs of few actors sleep side by side, and need little of the processors.
    with ProcessPoolExecutor(2 * len(KINDS) * len(SEEDS)) as pool:
        few = {(k, n): [pool.submit(timed, k, seed, n) for seed in SEEDS] for k in KINDS for n in (0, 4)}
        widest = {kind: np.median([timed(kind, seed, 16) for seed in SEEDS], axis=0) for kind in KINDS}
        for kind, many in widest.items():
            one, four = (np.median([job.result() for job in few[kind, n]], axis=0) for n in (0, 4))
            for place, event in enumerate(("there", "ended")):
                for name, fewer, target in (("one", one, 8), ("four", four, 3)):
                    source = f"{many[place]:.1f} s against {fewer[place]:.1f}"
                    source += f"; {many[2]:g} episodes against {fewer[2]:g}" * place
                    ratio = fewer[place] / many[place]
                    yield Row(f"{kind}, {event}: 16 actors over {name}", ratio, target, source=source)
    seconds = np.median(ask_peer(trials.python(), "parallel_optuna", *SEEDS))
    yield Row("the black box, there: seconds of Optuna's TPE with 16 workers", seconds)
