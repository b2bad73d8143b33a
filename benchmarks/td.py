"""The error of `--method distribution` on the gridworld, beside that of the paper's algorithm."""

import itertools

import numpy as np

from benchmarks.common import Row
from isac_dist.papers.simulation import Simulation
from isac_dist.papers.td_comparison import EXPONENTS, PAPER, StepSizes
from isac_dist.problems.gridworld import td_error, td_limit

BATCH, SLIP = 5000, 0.1


def distribution_errors(runs, episodes, slip=0.0):
    simulation = Simulation("gridworld", "td", method="distribution", batch=BATCH, arg={"slip": slip})
    last = [next(itertools.islice(simulation.learn(run), episodes // BATCH, None)) for run in range(runs)]
    return td_error(np.array(last), td_limit(0.9, slip))


def median(work, errors, at_most=None):
    source = f"{len(errors)} runs, {errors.min():.2g} to {errors.max():.2g}"
    return Row(work, np.median(errors), at_most=at_most, source=source)


def measure():
    yield median("median RMS error at 100,000 episodes", distribution_errors(25, 100_000), 0.07)
    yield median("at 1,000,000 episodes", distribution_errors(5, 1_000_000), 0.01)
    ours = median(f"at 100,000 episodes and slip {SLIP}", distribution_errors(15, 100_000, SLIP))
    errors = np.concatenate([job() for job in StepSizes(runs=15, slip=SLIP).jobs(0)])[:, PAPER]
    best = np.median(errors, axis=0).argmin()
    papers = median(f"the paper's algorithm there, at its best α, 2^{EXPONENTS[best]}", errors[:, best])
    yield from (ours, papers, Row("the ratio of those two", ours.measured / papers.measured, at_most=0.5))
