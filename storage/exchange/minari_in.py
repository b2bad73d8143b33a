"""Reading Minari's datasets, in HDF5 or Arrow. The environment that one names is never made."""

import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.dataset

from isac_dist.core.arrays import Array
from isac_dist.core.description import SpaceDescription
from isac_dist.core.errors import InputError
from isac_dist.storage.exchange.facts import METADATA_KEY, Facts
from isac_dist.storage.exchange.log import Log, matrix, require_room
from isac_dist.storage.exchange.minari_spaces import from_minari
from isac_dist.storage.exchange.roles import OTHER_NAMES, Hints, Names, find_roles, plain

Episode = tuple[str, Any]
"""An id, and the episode's arrays by name: an HDF5 group, or dictionaries nested likewise."""

_NAMES = {
    "observation": "observations",
    "action": "actions",
    "reward": "rewards",
    "terminated": "terminations",
    "truncated": "truncations",
}
_IN_INFOS = ("prob", "log_prob", "action_mask", "metrics")
# Gymnasium's FrozenLake, CliffWalking and Taxi put the probability of the transition in `info["prob"]`.
_DOUBTFUL = ("prob", "probability")
_DAMAGE = (
    KeyError,
    ValueError,
    TypeError,
    AttributeError,
    IndexError,
    RecursionError,
    OSError,
    pa.ArrowException,
)

_logger = logging.getLogger(__name__)


def data_folder(path: Path) -> Path | None:
    """Where the dataset's metadata is, if the path is a dataset, that folder or its HDF5 file."""
    folders = [path.parent] if path.name == "main_data.hdf5" else [path / "data", path]
    return next((folder for folder in folders if (folder / "metadata.json").is_file()), None)


def read_minari(folder: Path, hints: Hints) -> Log:
    renamed = hints.columns
    if hints.categories:
        raise InputError("--categories is for columns of text, and a Minari dataset has none")
    if fixed := {role for role, names in renamed.items() if names or role not in ("t", "time")} - set(
        _IN_INFOS
    ):
        raise InputError(f"in a Minari dataset {min(fixed)} has a fixed place; only infos can be named")
    try:
        metadata = json.loads((folder / "metadata.json").read_bytes())
        facts = _facts(metadata, folder)
        require_room(metadata["total_steps"] * (2 * sum(space.width for space in facts.spaces()) + 5), folder)
        if metadata.get("data_format", "hdf5") != "hdf5":
            return _log(folder, _arrow_episodes(folder, metadata), facts, renamed)
        with h5py.File(folder / "main_data.hdf5", "r", locking=False) as file:
            groups = ((i, file[f"episode_{i}"]) for i in range(metadata["total_episodes"]))
            return _log(folder, ((str(g.attrs.get("log_id", i)), g) for i, g in groups), facts, renamed)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{folder} is not a whole Minari dataset: {type(error).__name__}: {error}") from None


def _facts(metadata: dict[str, Any], folder: Path) -> Facts:
    if METADATA_KEY in metadata:
        return Facts.parse(metadata[METADATA_KEY], folder)
    facts: dict[str, Any] = {
        name: from_minari(json.loads(metadata[name])) for name in ("observation_space", "action_space")
    }
    facts["time_limit"] = json.loads(metadata.get("env_spec") or "{}").get("max_episode_steps")
    return Facts.parse(facts, folder)


def _arrow_episodes(folder: Path, metadata: dict[str, Any]) -> Iterator[Episode]:
    """Every column has a row more than the episode has steps. For actions and rewards it is padding."""

    def unpacked(name: str, column: pa.Array) -> Any:
        if pa.types.is_struct(column.type):
            return {field.name: unpacked(name, column.field(i)) for i, field in enumerate(column.type)}
        return column

    for i in range(metadata["total_episodes"]):
        files = sorted(map(str, (folder / str(i)).glob("part-*")))
        table = pyarrow.dataset.dataset(files, format=metadata["data_format"]).to_table()
        columns = {name: table[name].combine_chunks() for name in table.column_names}
        whole = ("observations", "infos")
        yield str(i), {k: unpacked(k, column if k in whole else column[:-1]) for k, column in columns.items()}


def _log(folder: Path, episodes: Iterator[Episode], facts: Facts, renamed: Names) -> Log:
    seen, done = (space.description for space in facts.spaces())
    ids = []
    parts = []
    infos = None
    for log_id, episode in episodes:
        infos = _infos(episode, renamed, folder) if infos is None else infos
        ids.append(log_id)
        parts.append(_steps(episode, seen, done, infos))
        if len({len(rows) for rows in parts[-1].values()}) > 1:
            raise InputError(f"in episode {len(ids) - 1} of {folder}, the arrays differ in length")
    numbers = {role: np.concatenate([part[role] for part in parts]) for role in (parts[0] if parts else ())}
    if not len(numbers.get("t", ())):
        raise InputError(f"{folder} has no steps")
    episode = np.repeat(np.arange(len(parts)), [len(part["t"]) for part in parts])
    labels = {"episode": pa.array(episode), "log_id": pa.array(ids).take(episode)}
    names = _NAMES | {"t": "t", "next_observation": "observations"}

    def place(row: int) -> str:
        return f"{folder}, episode {episode[row]}, step {numbers['t'][row, 0]}"

    columns = {role: [name] for role, name in names.items()}
    for role, found in (infos or {}).items():
        columns[role] = found if role == "metrics" else [f"infos/{found[0]}"]
    return Log(str(folder), labels, numbers, columns, place, facts)


def _infos(episode: Any, renamed: Names, folder: Path) -> dict[str, list[str]]:
    names = list(episode.get("infos") or ())
    named = {plain(name) for given in renamed.values() for name in given}
    doubtful = [name for name in names if plain(name) in _DOUBTFUL and plain(name) not in named]
    names = [name for name in names if name not in doubtful]
    left_out = dict.fromkeys(OTHER_NAMES.keys() - set(_IN_INFOS), ())
    roles = find_roles(names, {**left_out, **renamed}, f"the infos of {folder}", needed=())
    if doubtful and not roles.keys() & {"prob", "log_prob"}:
        _logger.warning(
            f"infos/{doubtful[0]} is not used, since Gymnasium's environments keep the probability of the "
            f"transition there. Only if it is that of the action, say --column prob={doubtful[0]}"
        )
    return {role: [names[place] for place in places] for role, places in roles.items()}


def _steps(
    episode: Any, seen: SpaceDescription, done: SpaceDescription, infos: Mapping[str, list[str]]
) -> dict[str, Array]:
    observations = _flat(episode["observations"], seen)
    steps = {role: _rows(episode[_NAMES[role]]) for role in ("reward", "terminated", "truncated")}
    steps |= {"observation": observations[:-1], "next_observation": observations[1:]}
    count = len(observations) - 1
    steps |= {"action": _flat(episode["actions"], done), "t": np.arange(count)[:, None]}
    for role, names in infos.items():
        # Info t + 1 comes with the result of action t, and a mask belongs to the observation beside it.
        rows = np.hstack([_rows(episode["infos"][name]) for name in names])
        steps[role] = rows[1:] if len(rows) > count and role != "action_mask" else rows[:count]
    return steps


def _flat(value: Any, space: SpaceDescription) -> Array:
    if "parts" not in space:
        return _rows(value)
    places = range(len(space["parts"]))
    keys = space.get("keys") or [f"_index_{i}" if "_index_0" in value else i for i in places]
    return np.hstack([_flat(value[str(key)], part) for key, part in zip(keys, space["parts"], strict=True)])


def _rows(leaf: Any) -> Array:
    if isinstance(leaf, pa.Array):
        return matrix("", leaf, str)
    if leaf.dtype.kind not in "biuf":
        raise ValueError(f"{leaf.name} holds images or text, not numbers")
    require_room(leaf.size, leaf.name)
    return np.asarray(leaf[()]).reshape(len(leaf), -1)
