"""Whether the default learner's thinking costs more than it saves."""

import tempfile
from pathlib import Path

import numpy as np

import isac_dist as isac
from benchmarks.common import Row, ask_peer, peer_python, seconds
from benchmarks.steps import judges, results

SB3 = "torch==2.13.0", "stable-baselines3", "sb3-contrib", "noisyopt", "numba", "scipy"


def against_peers(store):
    rates = ask_peer(peer_python("sb3", *SB3), "learners", "rates")
    for name in judges.POLICIES:
        options = {"workers": 0, "fresh": 0, "store": store}
        isac.optimize(name, iterations=2, **options)
        steps, peers = np.median(results.ours(name)), results.least_steps(name)
        ours, ppo = seconds(isac.optimize, name, max_steps=int(steps), **options), peers["ppo"] / rates[name]
        yield Row(
            f"{name}: time over PPO's", ours / ppo, at_most=1, source=f"{ours:.1f} s against {ppo:.1f} s"
        )
        # The other peers' own work is counted as free.
        ours, best = (
            ours + steps / 1000,
            min(count / 1000 + ppo * (peer == "ppo") for peer, count in peers.items()),
        )
        source = f"{ours:.1f} s against {best:.1f} s"
        yield Row("  at 1 ms a step, over the quickest peer's", ours / best, at_most=1, source=source)


def measure():
    with tempfile.TemporaryDirectory() as folder:
        yield from against_peers(Path(folder, "isac.db"))
