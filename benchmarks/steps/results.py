"""Step counts, which carry over between machines and so are kept in files."""

import json
from pathlib import Path

import numpy as np

AUTO = Path(__file__).with_name("auto.json")
PEERS = Path(__file__).parents[1] / "peers/steps.json"

# Each row's problem, and which of the learner's counts it is judged by.
ROWS = {
    "queue": ("queue", "stays"),
    "CartPole-v1, greedy": ("CartPole-v1", "greedy"),
    "CartPole-v1, stochastic": ("CartPole-v1", "first"),
    "FrozenLake-v1": ("FrozenLake-v1", "greedy"),
    "inventory": ("inventory", "first"),
    "lqr": ("lqr", "first"),
    "Acrobot-v1": ("Acrobot-v1", "greedy"),
    "Pendulum-v1": ("Pendulum-v1", "greedy"),
}
TARGETS = {"queue": 21_000, "CartPole-v1, greedy": 1700, "CartPole-v1, stochastic": 7500}
# Medians of tuned peers from the study that set those three targets. PPO's on the queue is to within 1%.
GIVEN = {
    "queue": {"spsa": 43_000, "ppo": 198_000},
    "CartPole-v1, greedy": {"ars": 3400, "ppo": 14_300},
    "CartPole-v1, stochastic": {"ppo": 15_400},
}


def _counts(stored):
    return np.array([np.inf if count is None else count for count in stored], float)


def ours(name, kind):
    return _counts(json.loads(AUTO.read_text()).get(name, {}).get(kind, []))


def peer_steps(row):
    if row in GIVEN:
        return {peer: _counts([median]) for peer, median in GIVEN[row].items()}
    return {peer: _counts(found["steps"]) for peer, found in json.loads(PEERS.read_text())[row].items()}


def least_steps(row):
    """Each peer's median; for one that was cut off, the count at which it was."""
    if row in GIVEN:
        return GIVEN[row]
    return {
        peer: found["median"] or found["cut_off"]
        for peer, found in json.loads(PEERS.read_text())[row].items()
    }


def best_peer(row):
    return min(least_steps(row).items(), key=lambda item: item[1])
