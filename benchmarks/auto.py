"""The default learner on seven classic problems, with all its defaults, against the best tuned peer.

It writes benchmarks/steps/auto.json. The peers' counts are in benchmarks/peers/steps.json.
"""

import functools
import json
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.common import Row
from benchmarks.steps import judges, product, results, twins

SEEDS = range(3000, 3020)  # The learner's constants were chosen on others.
CAPS = {
    "queue": 150_000,
    "CartPole-v1": 50_000,
    "FrozenLake-v1": 50_000,
    "inventory": 10_000,
    "lqr": 50_000,
    "Acrobot-v1": 20_000,
    "Pendulum-v1": 25_000,
}
# Release 0.1.0's medians on the same seeds, of the policy that it handed over. A fifth more is the target.
RELEASED = {
    "queue": 14_000,
    "CartPole-v1": 4800,
    "FrozenLake-v1": 10_000,
    "inventory": 1200,
    "lqr": 8400,
    "Acrobot-v1": 5200,
    "Pendulum-v1": 5600,
}


def trial(name, seed):
    """Steps until it first is good enough, as the peers are judged. On the queue it must also stay so."""
    arrival = None
    for point in product.points(name, seed):
        if point.steps > CAPS[name] or (arrival and name != "queue"):
            break
        is_good = product.value(name, point.parameters) >= judges.goal(name)
        arrival = (arrival or int(point.steps)) if is_good else None
    return arrival


def measure():
    for name in twins.FUNCTIONS:
        twins.require_faithful(name)
    with ProcessPoolExecutor() as pool:
        found = {name: list(pool.map(functools.partial(trial, name), SEEDS)) for name in CAPS}
    results.AUTO.write_text(json.dumps(found) + "\n")
    for name, cap in CAPS.items():
        steps = results.ours(name)
        peer, theirs = results.best_peer(name)
        source = f"{peer} {theirs:,.0f}; {np.isfinite(steps).sum()} of {len(steps)} by {cap:,}"
        yield Row(f"{name}: median steps", np.median(steps), at_most=1.2 * RELEASED[name], source=source)
