"""Whether the default learner's thinking costs more than it saves, and what more workers buy."""

import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

import isac_dist as isac
from benchmarks.common import Row, ask_peer, peer_python, seconds
from benchmarks.steps import judges, results
from isac_dist.actors.placement.local_ray import local_ray
from isac_dist.problems.queue import queue

SB3 = "torch==2.13.0", "stable-baselines3", "sb3-contrib", "noisyopt", "numba", "scipy"


class Sleeping(gymnasium.Wrapper):
    def __init__(self, seconds):
        super().__init__(queue().env())
        self.seconds = seconds

    def step(self, action):
        if self.seconds:
            time.sleep(self.seconds)
        return self.env.step(action)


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


def arrival(options):
    """The update from which the queue's policy stays within 0.1% of the best, found without sleeping."""
    history = isac.optimize(Sleeping(0), workers=0, max_steps=80_000, **options).history()
    poor = [
        row for row in history[:-1] if judges.exact_value("queue", row["parameters"]) < judges.goal("queue")
    ]
    return history[poor[-1]["iteration"] if poor else 0]


def widths(store):
    """Of 11 seeds, the one with the median count of updates is timed on Ray, with its actors' start."""
    starts = [{"seed": seed, "initial": np.random.default_rng(seed).uniform(0, 100)} for seed in range(11)]
    with local_ray(17):
        for width in (4, 16):
            runs = [
                start | {"policy": "threshold", "width": width, "fresh": 0, "store": store}
                for start in starts
            ]
            found = sorted(((arrival(run), run) for run in runs), key=lambda pair: pair[0]["iteration"])
            row, options = found[len(found) // 2]
            wall = seconds(
                isac.optimize, Sleeping(0.005), workers=width, iterations=row["iteration"], **options
            )
            source = f"{row['iteration']} updates, {row['steps']:,} steps"
            yield Row(f"queue at 5 ms a step, width {width}: seconds", wall, source=source)


def measure():
    with tempfile.TemporaryDirectory() as folder:
        yield from against_peers(Path(folder, "isac.db"))
        yield from widths(Path(folder, "isac.db"))
