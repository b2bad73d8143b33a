"""Runs each peer on the families that are set aside, or on those named, and updates results.json.

A peer tries each of its settings on one instance of a family, and plays the best on five others. The two
slowest get a smaller budget.
"""

import contextlib
import functools
import json
import math
import sys

import torch

from benchmarks.peers.suite import counted, networks, searches
from benchmarks.peers.suite.arena import Arena, Finished
from benchmarks.suite.catalogue import FOR_TUNING, SET_ASIDE
from benchmarks.suite.peers import RESULTS
from benchmarks.suite.trials import BUDGET, FIRST_SEED

SEEDS = range(FIRST_SEED, FIRST_SEED + 5)
STEPS = {networks.sac: 3000, networks.dqn: 10_000}
SETTINGS = {
    counted.counted: [{"bonus": bonus, "gamma": gamma} for bonus in (0.1, 1.0) for gamma in (0.9, 0.98)],
    searches.cma_es: [
        {"episodes": episodes, "deviation": size} for episodes in (1, 4) for size in (0.1, 0.5)
    ],
    searches.spsa: [{"episodes": 1, "a": a, "c": c} for a in (0.03, 0.3) for c in (0.1, 0.5)],
    searches.ars: [{"directions": 4, "rate": size / 2, "deviation": size} for size in (0.05, 0.2, 0.6)],
    networks.ppo: [
        {"learning_rate": 1e-3, "n_steps": 512, "batch_size": 128, "gamma": 0.98},
        {"learning_rate": 3e-3, "n_steps": 128, "batch_size": 128, "gamma": 0.9},
    ],
    networks.dqn: [
        {"learning_rate": 1e-3, "batch_size": 64, "exploration": 0.1, "gamma": 0.98},
        {"learning_rate": 3e-4, "batch_size": 128, "exploration": 0.3, "gamma": 0.9},
    ],
    networks.sac: [{"learning_rate": 3e-3, "gamma": 0.98}, {"learning_rate": 1e-3, "gamma": 0.9}],
}


def play(peer, problem, seed, settings):
    arena = Arena(problem, BUDGET._replace(steps=STEPS.get(peer, BUDGET.steps)))
    with contextlib.suppress(Finished):
        peer(arena, seed, **settings)
    return arena.arrival, arena.regret, arena.steps


def against(family):
    instance = functools.cache(family.instance)
    is_discrete = Arena(instance(0), BUDGET).is_discrete
    unsuited = {networks.sac} if is_discrete else {networks.dqn, counted.counted}
    for peer in [peer for peer in SETTINGS if peer not in unsuited]:
        best = min(SETTINGS[peer], key=functools.partial(play, peer, instance(0), 0))
        arrivals, regrets, steps = zip(*(play(peer, instance(s), s, best) for s in SEEDS), strict=True)
        yield (
            peer.__name__,
            {
                "settings": best,
                "arrivals": [count if math.isfinite(count) else None for count in arrivals],
                "regrets": [round(regret, 4) for regret in regrets],
                "steps": steps,
            },
        )


torch.set_num_threads(1)
for family in [one for one in FOR_TUNING + SET_ASIDE if one.name in sys.argv[1:]] or SET_ASIDE:
    found = dict(against(family))
    kept = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    lines = [f"{json.dumps(name)}: {json.dumps(row)}" for name, row in (kept | {family.name: found}).items()]
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
print("null")
