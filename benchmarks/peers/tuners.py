"""Black-box tuners on the cases of benchmarks/rules, with common random numbers.

Each begins at the case's start, and is tried with several replications for each setting. Its result at any
time is the best setting so far that met the constraints; CMA-ES and ASTRO-DF name their own.
Run as a module, with cases' names, it remakes their part of tuners.json.
"""

import contextlib
import json
import sys
import warnings
from pathlib import Path

import cma
import numpy as np
import optuna
import pybobyqa
import simopt_dsl
from simopt_solvers.solver import solve
from simopt_solvers.solvers.astrodf import ASTRODF

from benchmarks.rules.case import BUDGET, SEEDS, Constrained
from benchmarks.rules.cases import CASES
from isac_dist.offpolicy.surface.cube import Cube

RESULTS = Path(__file__).with_suffix(".json")


class SpentError(Exception):
    pass


class Ledger:
    """Counts the replications, and keeps the course of the result."""

    def __init__(self, case, seed, sample):
        self.case = case
        self.seed = seed
        self.sample = sample
        self.cube = Cube(case.variables)
        self.start = self.cube.points(np.array(case.start))
        self.spent = 0
        self.course = [(0, case.start)]
        self._best = np.inf, np.inf

    def measured(self, point, block=0):
        """Another `block` has other random numbers."""
        if self.spent + self.sample > BUDGET:
            raise SpentError
        self.spent += self.sample
        first = 1000 * self.seed + 10**7 * block
        return self.case.measured(self.cube.parameters(point), range(first, first + self.sample))

    def keeping_the_best(self, point):
        cost, *misses = measured = self.measured(point)
        if (rank := (sum(max(miss, 0) for miss in misses), cost)) < self._best:
            self._best = rank
            self.note(point, self.spent)
        return measured

    def note(self, point, spent):
        self.course.append((spent, self.cube.parameters(point).tolist()))


def _study(ledger, sampler):
    variables = ledger.case.variables
    columns = dict(zip(variables.labels, variables.columns, strict=True))

    def objective(trial):
        numbers = [
            (trial.suggest_int if column.is_whole else trial.suggest_float)(name, *column.ends)
            for name, column in columns.items()
        ]
        cost, *misses = ledger.keeping_the_best(ledger.cube.points(np.array(numbers)))
        for place, miss in enumerate(misses):
            trial.set_constraint(str(place), float(miss))
        return cost

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=sampler)
    study.enqueue_trial({n: c.value(x) for (n, c), x in zip(columns.items(), ledger.case.start, strict=True)})
    study.optimize(objective)


def tpe(ledger):
    _study(ledger, optuna.samplers.TPESampler(seed=ledger.seed))


def gaussian_process(ledger):
    _study(ledger, optuna.samplers.GPSampler(seed=ledger.seed))


def cma_es(ledger):
    """Each generation has its own random numbers."""
    start = np.append(ledger.start, [0.5] * (len(ledger.start) == 1))  # It needs two dimensions.
    size = len(ledger.start)
    options = {
        "bounds": [0, 1],
        "seed": ledger.seed + 1,
        "verbose": -9,
        "minstd": np.resize(ledger.cube.least / 4, len(start)),
    }
    search = cma.CMAEvolutionStrategy(start, 0.2, options)
    while True:
        points = search.ask()
        search.tell(points, [ledger.measured(point[:size], search.countiter)[0] for point in points])
        ledger.note(search.result.xfavorite[:size], ledger.spent)


def bobyqa(ledger):
    np.random.seed(ledger.seed)
    bounds = np.zeros(len(ledger.start)), np.ones(len(ledger.start))
    options = {"bounds": bounds, "rhobeg": 0.2, "rhoend": 1e-3, "do_logging": False}
    pybobyqa.solve(lambda point: ledger.keeping_the_best(point)[0], ledger.start, **options)


def astro_df(ledger):
    """It sizes its own samples, from this one up. Its generator gives each replication's seed."""

    def run(decisions, streams):
        seeds = [int(streams[0].random() * 2**31)]
        return {"cost": ledger.case.measured(ledger.cube.parameters(np.array(decisions["x"])), seeds)[0]}, {}

    posed = simopt_dsl.Model()
    point = posed.add_continuous_vector(0.0, 1.0, shape=len(ledger.start), initial=ledger.start.tolist())
    posed.minimize(simopt_dsl.mean(posed.add_simulation(run=run, decisions={"x": point}).metric("cost")))
    solver = ASTRODF("ASTRODF", {"lambda_min": ledger.sample})
    for row in solve(posed, solver, BUDGET, ledger.seed).history.itertuples():
        ledger.note(np.array(row.solution), row.budget)


TUNERS = {
    "TPE": (tpe, (1, 4, 16)),
    "GP": (gaussian_process, (2, 8)),
    "CMA-ES": (cma_es, (1, 4, 16)),
    "BOBYQA": (bobyqa, (1, 4, 16)),
    "ASTRO-DF": (astro_df, (3, 5)),
}
CONSTRAINED_TUNERS = {"TPE": (tpe, (1, 4, 16)), "GP": (gaussian_process, (4, 16))}


def results(case):
    """For each tuner and sample size, each seed's verdict."""

    def trial(tuner, sample, seed):
        ledger = Ledger(case, seed, sample)
        with contextlib.suppress(SpentError), warnings.catch_warnings(action="ignore"):
            tuner(ledger)
        arrival, regret, is_feasible = case.verdict(ledger.course)
        return [arrival, round(float(regret), 4), is_feasible]

    return {
        f"{label}, {sample}": [trial(tuner, sample, seed) for seed in SEEDS]
        for label, (tuner, samples) in (CONSTRAINED_TUNERS if type(case) is Constrained else TUNERS).items()
        for sample in samples
    }


if __name__ == "__main__":
    for name in sys.argv[1:]:
        found = json.loads(RESULTS.read_text()) | {name: results(CASES[name])}
        lines = (f"{json.dumps(name)}: {json.dumps(verdicts)}" for name, verdicts in found.items())
        RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print("{}")
