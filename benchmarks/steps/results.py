"""Step counts, which carry over between machines and so are kept in files."""

import json
from pathlib import Path

import numpy as np

AUTO = Path(__file__).with_name("auto.json")
PEERS = Path(__file__).parents[1] / "peers/steps.json"

# Medians of tuned peers from an earlier study. PPO's on the queue is to within 1%.
GIVEN = {"queue": {"spsa": 43_000, "ppo": 198_000}, "CartPole-v1": {"ars": 3400, "ppo": 14_300}}


def ours(name):
    return np.array([np.inf if count is None else count for count in json.loads(AUTO.read_text())[name]])


def least_steps(name):
    """Each peer's median; for one that was cut off, the count at which it was."""
    if name in GIVEN:
        return GIVEN[name]
    peers = json.loads(PEERS.read_text())[name]
    return {peer: found["median"] or found["cut_off"] for peer, found in peers.items()}


def best_peer(name):
    return min(least_steps(name).items(), key=lambda item: item[1])
