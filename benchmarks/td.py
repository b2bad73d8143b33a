"""The error of `--method distribution` on the gridworld, beside that of the paper's algorithm."""

import itertools

import numpy as np

from benchmarks.common import Row
from isac_dist.api.papers.bench import Bench
from isac_dist.api.papers.td_comparison import EXPONENTS
from isac_dist.problems.gridworld import td_error, td_limit

BATCH, SLIP = 10_000, 0.1


def errors(runs, episodes, slip=0.0, **options):
    bench = Bench("gridworld", "td", batch=BATCH, arg={"slip": slip})
    last = [
        next(itertools.islice(bench.learn(run, **options), episodes // BATCH, None)) for run in range(runs)
    ]
    return td_error(np.array(last), td_limit(0.9, slip))


def spread(values):
    return f"{len(values)} runs, {values.min():.2g} to {values.max():.2g}"


def measure():
    for runs, episodes, target in ((25, 100_000, 0.07), (5, 1_000_000, 0.01)):
        found = errors(runs, episodes, method="distribution")
        yield Row(f"median RMS error, {episodes:,} episodes", np.median(found), None, target, spread(found))
    ours = errors(9, 100_000, SLIP, method="distribution")
    yield Row(f"the same at slip {SLIP}, 100,000 episodes", np.median(ours), source=spread(ours))
    papers = {exponent: errors(9, 100_000, SLIP, step_size=2.0**exponent) for exponent in EXPONENTS}
    best = min(papers, key=lambda exponent: np.median(papers[exponent]))
    source = f"α = 2^{best}, {spread(papers[best])}"
    yield Row("the paper's algorithm there, at its best α", np.median(papers[best]), source=source)
    yield Row("the first over the second", np.median(ours) / np.median(papers[best]), at_most=0.5)
