"""Black-box tuners on the cases of benchmarks/rules, with common random numbers. Prints JSON.

Each begins at the rule's defaults, and is tried with several replications for each setting. Its result at any
time is the best setting so far, or for CMA-ES the mean of its distribution.
"""

import contextlib
import json
import sys
from concurrent.futures import ProcessPoolExecutor

import cma
import numpy as np
import optuna
import pybobyqa

from benchmarks.rules.cases import BUDGET, CASES, SEEDS
from isac_dist.offpolicy.surface.cube import Cube

SAMPLES = (1, 4, 16)


class SpentError(Exception):
    pass


class Ledger:
    """Counts the replications, and keeps the course of the result."""

    def __init__(self, case, seed, sample):
        self.cube = Cube(case.variables)
        self.start = self.cube.points(np.array(case.start))
        self.spent = 0
        self.course = [(0, case.start)]
        self._case = case
        self._seeds = range(1000 * seed, 1000 * seed + sample)
        self._least = np.inf

    def cost(self, point, block=0):
        """Another `block` has other random numbers."""
        if self.spent + len(self._seeds) > BUDGET:
            raise SpentError
        self.spent += len(self._seeds)
        return self._case.cost(self.cube.parameters(point), [seed + 10**7 * block for seed in self._seeds])

    def keeping_the_best(self, point):
        if (cost := self.cost(point)) < self._least:
            self._least = cost
            self.note(point)
        return cost

    def note(self, point):
        self.course.append((self.spent, self.cube.parameters(point).tolist()))


def tpe(ledger, case, seed):
    columns = dict(zip(case.variables.labels, case.variables.columns, strict=True))

    def objective(trial):
        numbers = [
            (trial.suggest_int if column.is_whole else trial.suggest_float)(name, *column.ends)
            for name, column in columns.items()
        ]
        return ledger.keeping_the_best(ledger.cube.points(np.array(numbers)))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({name: c.value(x) for (name, c), x in zip(columns.items(), case.start, strict=True)})
    study.optimize(objective)


def cma_es(ledger, case, seed):
    """Each generation has its own random numbers."""
    start = np.append(ledger.start, [0.5] * (len(ledger.start) == 1))  # It needs two dimensions.
    size = len(ledger.start)
    options = {
        "bounds": [0, 1],
        "seed": seed + 1,
        "verbose": -9,
        "minstd": np.resize(ledger.cube.least / 4, len(start)),
    }
    search = cma.CMAEvolutionStrategy(start, 0.2, options)
    while True:
        points = search.ask()
        search.tell(points, [ledger.cost(point[:size], search.countiter) for point in points])
        ledger.note(search.result.xfavorite[:size])


def bobyqa(ledger, case, seed):
    np.random.seed(seed)
    bounds = np.zeros(len(ledger.start)), np.ones(len(ledger.start))
    pybobyqa.solve(
        ledger.keeping_the_best, ledger.start, bounds=bounds, rhobeg=0.2, rhoend=1e-3, do_logging=False
    )


TUNERS = {"TPE": tpe, "CMA-ES": cma_es, "BOBYQA": bobyqa}


def results(name):
    """For each tuner and sample size, each seed's arrival and last regret."""
    case = CASES[name]

    def trial(tuner, sample, seed):
        ledger = Ledger(case, seed, sample)
        with contextlib.suppress(SpentError):
            tuner(ledger, case, seed)
        return case.arrival(ledger.course), case.regret(ledger.course[-1][1])

    return {
        f"{label}, {sample}": [trial(tuner, sample, seed) for seed in SEEDS]
        for label, tuner in TUNERS.items()
        for sample in SAMPLES
    }


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print(json.dumps(dict(zip(sys.argv[1:], pool.map(results, sys.argv[1:]), strict=True))))
