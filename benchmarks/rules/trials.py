"""The default learner on some cases, beside the best of the tuners in benchmarks/peers/tuners.py."""

import functools
import itertools
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.common import ROOT, Row, ask_peer, peer_python
from benchmarks.rules.cases import BUDGET, CASES, SEEDS
from benchmarks.steps import product

REQUIREMENTS = str(ROOT), "optuna", "cma", "Py-BOBYQA", "simpy", "ciw"


def trial(name, seed):
    """Its arrival and last regret. The last update is the one within the budget."""
    case = CASES[name]
    points = itertools.takewhile(lambda p: p.episodes <= BUDGET, product.updates(seed=seed, **case.options))
    course = [(point.episodes, point.parameters) for point in points]
    return case.arrival(course), case.regret(course[-1][1])


def rows(cases):
    peers = ask_peer(peer_python("tuners", *REQUIREMENTS), "tuners", *(case.name for case in cases))
    with ProcessPoolExecutor() as pool:
        for case in cases:
            arrival, regret = np.median(list(pool.map(functools.partial(trial, case.name), SEEDS)), axis=0)
            medians = {peer: tuple(np.median(found, axis=0)) for peer, found in peers[case.name].items()}
            peer = min(medians, key=medians.get)
            theirs, their_regret = medians[peer]
            source = f"regret {regret:.1%}; {peer}: {theirs:g}, regret {their_regret:.1%}"
            target = theirs / 2 if np.isfinite(theirs) else None
            yield Row(f"{case.name}: median replications", arrival, at_most=target, source=source)
