"""Times Minari's or RLlib's episode files: PEER BATCHES.npz FOLDER. Prints seconds to write and to read.

Each is handed its own in-memory episodes, ready made, and neither syncs to disk. RLlib is spared Ray Data:
its packed episodes go to and from Parquet through PyArrow, and no Ray is started.
"""

import json
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np


def load(path):
    """Lists of 100 episodes, each (observations with the last one, actions, rewards, log-probabilities)."""
    data = dict(np.load(path))
    seen = data["observations"] if data["observations"].shape[1] > 1 else data["observations"][:, 0]
    last = data["last_observations"].reshape(-1, *seen.shape[1:])
    columns = seen, data["actions"][:, 0], data["rewards"], data["log_probs"]
    parts = zip(*(np.split(column, np.cumsum(data["lengths"])[:-1]) for column in columns), strict=True)
    episodes = [(np.concatenate([part[0], last[i : i + 1]]), *part[1:]) for i, part in enumerate(parts)]
    return [episodes[start : start + 100] for start in range(0, len(episodes), 100)]


def minari(batches, folder):
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    def buffer(observations, actions, rewards, log_probs):
        ends = np.arange(len(rewards)) == len(rewards) - 1
        steps = {"rewards": rewards, "terminations": ends, "truncations": ends & False}
        infos = {"log_prob": np.append(np.nan, log_probs)}
        return EpisodeBuffer(observations=observations, actions=actions, infos=infos, **steps)

    first = batches[0][0][0]
    seen = gymnasium.spaces.Box(-np.inf, np.inf, first.shape[1:]) if first.ndim > 1 else None
    spaces = seen or gymnasium.spaces.Discrete(1000), gymnasium.spaces.Discrete(2)
    storage = MinariStorage.new(folder, *spaces, data_format="hdf5")
    buffers = [[buffer(*episode) for episode in batch] for batch in batches]
    return (
        lambda k: storage.update_episodes(buffers[k]),
        lambda k: list(storage.get_episodes(range(100 * k, 100 * k + 100))),
    )


def rllib(batches, folder):
    import msgpack
    import msgpack_numpy
    import pyarrow as pa
    import pyarrow.parquet as pq
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    def episode(observations, actions, rewards, log_probs):
        return SingleAgentEpisode(
            observations=list(observations) if observations.ndim > 1 else observations.tolist(),
            actions=actions.tolist(),
            rewards=rewards.tolist(),
            extra_model_outputs={"action_logp": log_probs.tolist()},
            terminated=True,
            len_lookback_buffer=0,
        )

    def write(k):
        packed = [msgpack.packb(one.get_state(), default=msgpack_numpy.encode) for one in episodes[k]]
        pq.write_table(pa.table({"item": packed}), folder / f"{k}.parquet")

    def read(k):
        packed = pq.ParquetFile(folder / f"{k}.parquet").read()["item"].to_pylist()
        states = (msgpack.unpackb(item, object_hook=msgpack_numpy.decode) for item in packed)
        return list(map(SingleAgentEpisode.from_state, states))

    episodes = [[episode(*columns) for columns in batch] for batch in batches]
    return write, read


def main(peer, path, folder):
    batches, seconds = load(path), []
    Path(folder).mkdir()
    for work in {"minari": minari, "rllib": rllib}[peer](batches, Path(folder)):
        began = time.perf_counter()
        for k in range(len(batches)):
            work(k)
        seconds.append(time.perf_counter() - began)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
