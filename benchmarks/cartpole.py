"""`isac run CartPole-v1 --algorithm isac`, untuned: the last ten batches' mean return over the first's."""

import tempfile
from pathlib import Path

import isac_dist as isac
from benchmarks.common import Row


def measure():
    gains = []
    for seed in range(10):
        with tempfile.TemporaryDirectory() as folder:
            run = isac.optimize(
                "CartPole-v1", algorithm="isac", seed=seed, workers=0, store=Path(folder, "isac.db")
            )
            returns = run.episodes()["total_reward"].to_numpy().reshape(-1, run.options["batch"])
            gains.append(returns[-10:].mean() / returns[0].mean())
    source = f"gains from {min(gains):.1f} to {max(gains):.1f}"
    yield Row("seeds of 10 that triple their return", sum(gain >= 3 for gain in gains), 8, source=source)
