"""The queue through the interface that any compiled problem gets, against a bare Numba loop."""

import numba
import numpy as np

from benchmarks.common import Row, median_seconds, player_for

THETA = 36.0


@numba.njit
def bare_loop(episodes, observations, actions, rewards, log_probs):
    i = 0
    for _ in range(episodes):
        length = min(np.random.geometric(0.03), 100)
        while length > 0:
            p = 1 / (1 + np.exp(-0.1 * (length - THETA)))
            fast = np.random.random() < p
            observations[i], actions[i], rewards[i] = length, fast, -(length + 35.0 * fast)
            log_probs[i] = np.log(p if fast else 1 - p)
            length -= np.random.random() < (0.5 if fast else 0.2)
            i += 1
    return i


def measure():
    _, player = player_for("queue")
    for episodes in (100, 10_000):
        buffers = [np.zeros(episodes * 300, kind) for kind in (int, int, float, float)]
        counts = []

        def bare(episodes=episodes, buffers=buffers, counts=counts):
            counts.append(bare_loop(episodes, *buffers))

        def ours(episodes=episodes):
            return sum(part.steps for part in player.stints(np.array([THETA]), range(episodes)))

        floor = 1 / median_seconds(bare, 21) * np.median(counts)
        rate = ours() / median_seconds(ours, 21)
        source = f"{rate / 1e6:.1f}M against {floor / 1e6:.1f}M steps/s"
        yield Row(
            f"queue, {episodes:,} episodes at a time, over a bare loop", rate / floor, 0.5, source=source
        )
