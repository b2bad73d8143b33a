"""Whether the default learner's thinking costs more than it saves, and what more workers buy."""

import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

import isac_dist as isac
from benchmarks.common import Row, ask_peer, peer_python, seconds
from benchmarks.steps import judges, results
from isac_dist.actors.local_ray import local_ray
from isac_dist.problems.queue import queue

SB3 = "torch==2.13.0", "stable-baselines3", "sb3-contrib", "noisyopt", "numba", "scipy"


class Sleeping(gymnasium.Wrapper):
    def step(self, action):
        time.sleep(0.001)
        return self.env.step(action)


def against_peers(store):
    rates = ask_peer(peer_python("sb3", *SB3), "learners", "rates")
    for label, (name, kind) in results.ROWS.items():
        options = {"policy": judges.POLICIES[name], "workers": 0, "fresh": 0, "store": store}
        isac.optimize(name, iterations=2, **options)
        steps, peers = np.median(results.ours(name, kind)), results.least_steps(label)
        ours, ppo = seconds(isac.optimize, name, max_steps=int(steps), **options), peers["ppo"] / rates[name]
        yield Row(
            f"{label}: time over PPO's", ours / ppo, at_most=1, source=f"{ours:.1f} s against {ppo:.1f} s"
        )
        # The other peers' own work is counted as free.
        ours, best = (
            ours + steps / 1000,
            min(count / 1000 + ppo * (peer == "ppo") for peer, count in peers.items()),
        )
        source = f"{ours:.1f} s against {best:.1f} s"
        yield Row("  at 1 ms a step, over the quickest peer's", ours / best, at_most=1, source=source)


def widths(store):
    """Until the sleeping queue's policy first is within 1% of the best."""
    with local_ray(17):
        for width in (4, 16):
            found = []
            for seed, initial in enumerate((5, 70, 90)):
                options = {
                    "policy": "threshold",
                    "initial": initial,
                    "seed": seed,
                    "fresh": 0,
                    "store": store,
                }
                run = isac.optimize(Sleeping(queue().env()), workers=width, max_steps=15_000, **options)
                query = (
                    f"select steps, seconds from iterations where run = '{run.name}' "
                    "and parameters[1] between 27.3 and 45.7 order by iteration limit 1"
                )
                found += [list(row.values()) for row in isac.sql(query, store=store).to_pylist()]
            steps, wall = np.median(found, axis=0)
            yield Row(
                f"sleeping queue, width {width}: seconds to 1%",
                wall,
                source=f"{steps:,.0f} steps; {len(found)} of 3 starts",
            )


def measure():
    with tempfile.TemporaryDirectory() as folder:
        yield from against_peers(Path(folder, "isac.db"))
        yield from widths(Path(folder, "isac.db"))
