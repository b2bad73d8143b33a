"""Problems of SimOpt (Eckman, Henderson and Shashaani, 2023), unchanged, as black boxes.

Each starts at its own initial solution. Where it has no upper bound, every tuner gets the same generous one.
"""

import functools
import os

import numpy as np

from benchmarks.rules.case import Case


@functools.cache
def _problem(name):
    os.environ["MRG32K3A_BACKEND"] = "rust"
    from simopt.directory import problem_directory

    return problem_directory[name]()


def black_box(name, start, ends):
    def model(rng, x=start):
        problem = _problem(name)
        from mrg32k3a.mrg32k3a import MRG32k3a

        posed = problem.optimization_problem
        assert posed.initial_vector() == start
        streams = [MRG32k3a(tuple(row)) for row in rng.integers(1, 2**31, (posed.n_rngs, 6)).tolist()]
        return {"cost": -problem.minmax[0] * posed.run_replication(np.array(x), streams).objective}

    model.__name__ = name
    return Case(model, None, x=ends)
