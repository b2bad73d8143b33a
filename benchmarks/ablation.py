"""What each mechanism of the default learner is worth, on the half of the suite that may be used for tuning.

A row is the geometric mean of the final regret without it, over that with it, on the same instances.
Each family has ISAC_RUNS seeds, 3 by default, and a quarter of the budget of `families`.
"""

import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.common import Row
from benchmarks.steps.mechanisms import WITHOUT
from benchmarks.suite import trials
from benchmarks.suite.catalogue import FOR_TUNING
from isac_dist.learners.auto.settings import DEFAULTS

RUNS = int(os.environ.get("ISAC_RUNS", 3))
LEAST_REGRET = 0.005  # Differences below this do not matter.


def measure():
    budget = trials.BUDGET._make(limit // 4 for limit in trials.BUDGET)
    with ProcessPoolExecutor() as pool:

        def log_regrets(settings):
            jobs = [
                [pool.submit(trials.last_regret, family, seed, budget, settings) for seed in range(RUNS)]
                for family in FOR_TUNING
            ]
            return np.log([[max(job.result(), LEAST_REGRET) for job in row] for row in jobs]).mean(axis=1)

        whole = log_regrets(DEFAULTS)
        for mechanism, settings in WITHOUT.items():
            ratios = np.exp(log_regrets(settings) - whole)
            worst = f"{ratios.max():.3g} on {FOR_TUNING[ratios.argmax()].name}"
            yield Row(f"without {mechanism}", np.exp(np.log(ratios).mean()), at_least=1, source=worst)
