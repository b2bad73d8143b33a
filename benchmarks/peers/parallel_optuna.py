"""For each seed, the seconds until Optuna's best setting of the slow shop is and stays close enough.

It has 16 workers, and plays each setting once on common random numbers, which is its best on this model.
"""

import json
import sys
import time

import optuna

from benchmarks.rules import slow
from benchmarks.rules.cases import CASES

TRIALS = 200


def arrival(seed):
    case = CASES["shop"]
    ranges = case.options["vary"]
    course = []

    def objective(trial):
        return slow.closed_shop(
            seed, **{name: trial.suggest_int(name, *ends) for name, ends in ranges.items()}
        )["cost"]

    def note(study, _):
        course.append((1000 * (time.monotonic() - began), [study.best_params[name] for name in ranges]))

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True))
    study.enqueue_trial(case.variables.named(case.start))
    began = time.monotonic()
    study.optimize(objective, TRIALS, n_jobs=16, callbacks=[note])
    return case.verdict(course)[0] / 1000


if __name__ == "__main__":
    optuna.logging.disable_default_handler()
    print(json.dumps([arrival(int(seed)) for seed in sys.argv[1:]]))
