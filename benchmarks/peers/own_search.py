"""The default learner on benchmarks/rules, in the tuners' environment, as SimOpt needs an older NumPy."""

import functools
import itertools
import json
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.rules.case import BUDGET, SEEDS
from benchmarks.rules.cases import CASES
from benchmarks.steps import product


def trial(name, seed):
    """The last update is the one within the budget."""
    case = CASES[name]
    options = {key: value for key, value in case.options.items() if value is not None}
    points = itertools.takewhile(lambda p: p.episodes <= BUDGET, product.updates(seed=seed, **options))
    return case.verdict([(point.episodes, point.parameters) for point in points])


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print(json.dumps([list(pool.map(functools.partial(trial, name), SEEDS)) for name in sys.argv[1:]]))
