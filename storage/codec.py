"""Episodes and arrays as bytes. A chunk is an LZ4-compressed Arrow IPC stream with a row an episode."""

import io
import zipfile
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from isac_dist.arrays import Array
from isac_dist.episodes import PER_EPISODE, PER_STEP, Episodes
from isac_dist.storage.database import StoreError

# zstd would save a third of the space, and take three times as long.
_WRITING = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_READING = pa.ipc.IpcReadOptions(use_threads=False)


def encode_episodes(episodes: Episodes) -> bytes:
    columns = {name: _to_arrow(getattr(episodes, name)) for name in PER_EPISODE if name != "lengths"}
    arrays = {name: getattr(episodes, name) for name in PER_STEP} | {"rewards": _narrowed(episodes.rewards)}
    steps = {name: _to_arrow(values) for name, values in arrays.items() if values.size}
    fields = pa.StructArray.from_arrays(list(steps.values()), list(steps))
    columns["steps"] = pa.LargeListArray.from_arrays(pa.array(episodes.offsets), fields)
    batch, sink = pa.record_batch(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_WRITING) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def decode_episodes(data: bytes) -> Episodes:
    try:
        batch = pa.ipc.open_stream(data, options=_READING).read_next_batch()
        batch.validate()
        steps = batch["steps"]
        columns = {name: _to_numpy(batch[name]) for name in PER_EPISODE if name != "lengths"}
        columns["lengths"] = np.diff(steps.offsets.to_numpy())
        columns["masks"] = np.empty((len(steps.values), 0), bool)
        fields = dict(zip(steps.values.type.names, steps.values.flatten(), strict=True))
        columns["rewards"] = fields.pop("rewards").to_numpy().astype(float, copy=False)
        columns |= {name: _to_numpy(values) for name, values in fields.items()}
        return Episodes(**columns)
    except (pa.ArrowException, OSError, KeyError, TypeError, StopIteration) as error:
        raise StoreError(f"a chunk of steps in the store is damaged: {error}") from None


def encode_arrays(arrays: Mapping[str, Array]) -> bytes:
    """An .npz archive. Unlike SQL's numbers it keeps every bit, NaN and −0.0 included."""
    sink = io.BytesIO()
    np.savez(sink, allow_pickle=False, **arrays)
    return sink.getvalue()


def decode_arrays(data: bytes) -> dict[str, Array]:
    try:
        return dict(np.load(io.BytesIO(data), allow_pickle=False))
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise StoreError(f"a learner's state in the store is damaged: {error}") from None


def _narrowed(rewards: Array) -> Array:
    """As small integers, if that keeps every bit."""
    with np.errstate(invalid="ignore"):
        whole = rewards.astype(np.int16)
    return whole if whole.astype(float).tobytes() == rewards.tobytes() else rewards


def _to_arrow(values: Array) -> pa.Array:
    flat = values.ravel()
    if flat.dtype == np.int64:  # Narrow integers compress several times faster.
        flat = flat.astype(np.min_scalar_type(min(int(flat.min()), -int(flat.max()) - 1, -1)))
    array = pa.array(flat)
    return array if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(array, values.shape[1])


def _to_numpy(array: pa.Array) -> Array:
    if pa.types.is_fixed_size_list(array.type):
        return _to_numpy(array.values).reshape(len(array), -1)
    values: Array = array.to_numpy(zero_copy_only=False)
    return values.astype(np.int64) if values.dtype.kind == "i" else values
