"""The store against Minari, RLlib's episode files and bare Parquet, 100 episodes at a time."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import Row, ask_peer, median_seconds, peer_python, player_for, seconds
from benchmarks.store import product, queue_batches
from isac_dist.core.episodes import PER_EPISODE, PER_STEP, Episodes

PEERS = {"minari": ("minari[hdf5,arrow]==0.6.0", "pillow"), "rllib": ("ray[rllib]==2.61.0", "msgpack-numpy")}
PEER_BATCHES = 3


def cartpole_batches():
    """Of a policy that balances for most of the 500 steps."""
    task, player = player_for("CartPole-v1", algorithm="is", policy="softmax")
    parameters = np.zeros(task.policy.size)
    parameters[-3:-1] = 20, 2
    return [player.play(parameters, range(100 * k, 100 * k + 100), k) for k in range(5)]


def bare_parquet(folder, batches):
    """A synced file a batch, with PyArrow's defaults."""

    def write(k, batch):
        columns = {f"observation_{i}": column for i, column in enumerate(batch.observations.T)}
        columns |= {"episode": np.repeat(batch.numbers, batch.lengths), "action": batch.actions[:, 0]}
        with (folder / f"{k}.parquet").open("wb") as file:
            pq.write_table(pa.table(columns | {"reward": batch.rewards, "log_prob": batch.log_probs}), file)
            file.flush()
            os.fsync(file.fileno())

    def read(k):
        table = pq.ParquetFile(folder / f"{k}.parquet").read(use_threads=False)
        return [column.to_numpy() for column in table.columns]

    folder.mkdir()
    writing = sum(seconds(write, k, batch) for k, batch in enumerate(batches))
    return writing, median_seconds(lambda: [read(k) for k in range(len(batches))])


def peer_rates(folder, batches):
    """Steps a second, written and read, by each peer."""
    joined = Episodes.join(batches[:PEER_BATCHES])
    np.savez(folder / "batches.npz", **{name: getattr(joined, name) for name in PER_EPISODE + PER_STEP})
    words = {peer: ("episode_files", peer, folder / "batches.npz", folder / peer) for peer in PEERS}
    return {
        peer: joined.steps / np.array(ask_peer(peer_python(peer, *PEERS[peer]), *words[peer]))
        for peer in PEERS
    }


def measure():
    for problem, batches in (("queue", queue_batches(50)), ("CartPole", cartpole_batches())):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            rounds = [
                (product(folder / f"{turn}.db", batches)[:2], bare_parquet(folder / str(turn), batches))
                for turn in range(5)
            ]
            peers = peer_rates(folder, batches)
        ours, bare = sum(batch.steps for batch in batches) / np.median(rounds, axis=0)
        for i, work in enumerate(("writing", "reading")):
            rates = ", ".join(f"{peer} {rate[i] / 1e6:.2f}M" for peer, rate in peers.items())
            source = f"{ours[i] / 1e6:.1f}M steps/s; {rates}"
            best = max(rate[i] for rate in peers.values())
            yield Row(f"{problem}, {work}: times the faster peer", ours[i] / best, 5, source=source)
            source = f"Parquet {bare[i] / 1e6:.1f}M steps/s"
            yield Row(
                f"{problem}, {work}: time over bare Parquet's", bare[i] / ours[i], at_most=2, source=source
            )
