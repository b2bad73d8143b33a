"""Writing a run as a Minari dataset in HDF5."""

import json
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.description import SpaceDescription
from isac_dist.core.episodes import Episodes
from isac_dist.storage.exchange.facts import METADATA_KEY
from isac_dist.storage.exchange.minari_spaces import to_minari
from isac_dist.storage.exchange.outgoing import Outgoing
from isac_dist.storage.store.tables import on_last_steps

_FORMAT_VERSION = "0.5.0"  # Minari opens the versions that it knows, so the oldest with this layout.


def write_minari(run: Outgoing, steps_path: Path, metadata_path: Path, dataset: str) -> None:
    seen, done = (space.description for space in run.facts.spaces())
    with h5py.File(steps_path, "w", track_order=True) as file:
        for episodes, rows in run:
            for i, log_id in enumerate(rows["log_id"].to_pylist()):
                group = file.create_group(f"episode_{run.episodes + i}")
                group.attrs.update(id=run.episodes + i, total_steps=episodes.lengths[i])
                if log_id or episodes.numbers[i] != run.episodes + i:
                    group.attrs["log_id"] = log_id or str(episodes.numbers[i])
                _put_episode(group, episodes.part(i, i + 1), seen, done, run.metrics)
    name = re.sub(r"[^-\w]+", "-", dataset)
    metadata = {
        "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
        "total_episodes": run.episodes,
        "total_steps": run.steps,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "observation_space": json.dumps(to_minari(seen)),
        "action_space": json.dumps(to_minari(done)),
        "algorithm_name": run.record.algorithm,
        "dataset_size": round(steps_path.stat().st_size / 1e6, 1),
        "minari_version": _FORMAT_VERSION,
        METADATA_KEY: run.facts.model_dump(),
    }
    metadata_path.write_text(json.dumps(metadata), "utf-8")


def _put_episode(
    group: Any, episode: Episodes, seen: SpaceDescription, done: SpaceDescription, metrics: list[str]
) -> None:
    _put(group, "observations", np.vstack([episode.observations, episode.last_observations]), seen)
    _put(group, "actions", episode.actions, done)
    group["rewards"] = episode.rewards
    group["terminations"] = on_last_steps(episode, episode.terminated)
    group["truncations"] = on_last_steps(episode, episode.truncated)
    group["infos/log_prob"] = np.append(np.nan, episode.log_probs)
    for name in metrics:  # HDF5 would take a slash for a folder.
        group[f"infos/metrics.{name.replace('/', '_')}"] = np.append(0.0, episode.metric(name))
    if episode.masks.shape[1]:
        group["infos/action_mask"] = np.pad(episode.masks, ((0, 1), (0, 0)), constant_values=True).view(
            np.int8
        )


def _put(group: Any, name: str, rows: Array, space: SpaceDescription) -> Array:
    """Write the value at the front of each row, and return the rest of the rows."""
    if "parts" not in space:
        size = len(space["low"])
        group[name] = rows[:, :size].astype(space["dtype"]).reshape(len(rows), *space["shape"])
        return rows[:, size:]
    keys = space.get("keys") or [f"_index_{i}" for i in range(len(space["parts"]))]
    for key, part in zip(keys, space["parts"], strict=True):
        rows = _put(group.require_group(name), str(key), rows, part)
    return rows
