"""One worker on CartPole-v1, sampling and storing, against a bare loop and Stable-Baselines3; and memory."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np

import isac_dist as isac
from benchmarks.auto_time import SB3
from benchmarks.common import ROOT, Row, ask_peer, median_seconds, peer_python, player_for
from benchmarks.store import EMPTY_RUN
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.ownership import create_run
from isac_dist.storage.store.writer import RunWriter


def bare(steps=20_000):
    env = gymnasium.make("CartPole-v1", disable_env_checker=True)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(2, size=steps).tolist():
        if any(env.step(action)[2:4]):
            env.reset()


def large_update(algorithm):
    """Run as a process of its own, whose peak memory in GB it prints."""
    from benchmarks.steps.twins import twin

    with tempfile.TemporaryDirectory() as folder:
        options = {"policy": "network:68,68", "batch": 5000, "window": 5000, "iterations": 1, "fresh": 0}
        run = isac.optimize(
            twin("Pendulum-v1"), algorithm=algorithm, workers=0, store=Path(folder, "a.db"), **options
        )
        assert len(run.parameters) >= 5000 and run.history()[0]["steps"] == 10**6
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def measure():
    floor, peer = 20_000 / median_seconds(bare), ask_peer(peer_python("sb3", *SB3), "learners", "collect")
    _, player = player_for("CartPole-v1")
    with (
        tempfile.TemporaryDirectory() as folder,
        Database(Location.of(Path(folder, "a.db")), True) as database,
    ):
        for episodes in (90, 900):
            writer, steps = RunWriter(database, create_run(database, None, EMPTY_RUN, {}, [])), []

            def batch(episodes=episodes, writer=writer, steps=steps):
                played = player.play(np.zeros(10), range(len(steps) * episodes, (len(steps) + 1) * episodes))
                writer.add_episodes(played, 1)
                steps.append(played.steps)

            rate = 1 / median_seconds(batch, 9) * np.median(steps)
            work, source = f"batches of {np.median(steps):,.0f} steps", f"{rate:,.0f} steps/s against"
            yield Row(f"{work}, over a bare loop", rate / floor, 0.5, source=f"{source} {floor:,.0f}")
            yield Row(f"{work}, over Stable-Baselines3", rate / peer, 10, source=f"{source} {peer:,.0f}")
    for algorithm in ("isac", "auto"):
        printed = subprocess.check_output([sys.executable, "-m", __name__, algorithm], cwd=ROOT)
        yield Row(f"{algorithm}: GB for 5,000 parameters and a million steps", float(printed), at_most=2)


if __name__ == "__main__":
    large_update(sys.argv[1])
