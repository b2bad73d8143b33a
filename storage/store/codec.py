"""Episodes and arrays as bytes. A chunk is an LZ4-compressed Arrow IPC stream with a row an episode.

Chunks and arrays both end in a seal: the CRC-32 of all that precedes it, and a mark. Those that 0.1.0 wrote
have none, and end in two zero bytes, which no single damaged byte can make of the mark.
"""

import io
import zipfile
import zlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import PER_EPISODE, PER_STEP, Episodes
from isac_dist.storage.store.database import StoreError

# zstd would save a third of the space, and take three times as long.
_WRITING = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_READING = pa.ipc.IpcReadOptions(use_threads=False)

_METRIC = "metrics."
_MARK = b"CRC1"
_SEAL_BYTES = 8
_ZIP_COUNT = slice(-12, -10)  # Where an archive with no comment says how many members it has.


class DamageError(StoreError):
    """Stored bytes that are not as they were written. Whoever read them knows where they are from."""

    def __init__(self, reason: object) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"data in the store is damaged: {self.reason}"


def is_sealed(data: bytes) -> bool:
    return not data.endswith(b"\0\0")


def encode_episodes(episodes: Episodes) -> bytes:
    columns = {name: _to_arrow(getattr(episodes, name)) for name in PER_EPISODE if name != "lengths"}
    arrays = {name: getattr(episodes, name) for name in PER_STEP} | {"rewards": _narrowed(episodes.rewards)}
    arrays |= {_METRIC + name: _narrowed(values) for name, values in episodes.metrics.items()}
    if episodes.scenarios is not None:
        columns["scenarios"] = _to_arrow(episodes.scenarios)
    steps = {name: _to_arrow(values) for name, values in arrays.items() if values.size}
    fields = pa.StructArray.from_arrays(list(steps.values()), list(steps))
    columns["steps"] = pa.LargeListArray.from_arrays(pa.array(episodes.offsets), fields)
    batch = pa.record_batch(columns)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=_WRITING) as writer:
        writer.write_batch(batch)
    return _sealed(sink.getvalue())


def decode_episodes(data: bytes) -> Episodes:
    stream = _unsealed(data)
    try:
        batch = pa.ipc.open_stream(stream, options=_READING).read_next_batch()
        batch.validate(full=not is_sealed(data))
        steps = batch["steps"]
        columns = {name: _to_numpy(batch[name]) for name in PER_EPISODE if name != "lengths"}
        columns["lengths"] = np.diff(steps.offsets.to_numpy())
        columns["masks"] = np.empty((len(steps.values), 0), bool)
        fields = dict(zip(steps.values.type.names, steps.values.flatten(), strict=True))
        columns["rewards"] = fields.pop("rewards").to_numpy().astype(float, copy=False)
        metrics = {
            name.removeprefix(_METRIC): fields.pop(name).to_numpy().astype(float, copy=False)
            for name in list(fields)
            if name.startswith(_METRIC)
        }
        columns |= {name: _to_numpy(values) for name, values in fields.items()}
        scenarios = _to_numpy(batch["scenarios"]) if "scenarios" in batch.schema.names else None
        return Episodes(**columns, metrics=metrics, scenarios=scenarios)
    except (
        pa.ArrowException,
        OSError,
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
        StopIteration,
    ) as error:
        raise DamageError(f"it cannot be unpacked ({error})") from None


def encode_arrays(arrays: Mapping[str, Array]) -> bytes:
    """An .npz archive. Unlike SQL's numbers it keeps every bit, NaN and −0.0 included."""
    sink = io.BytesIO()
    np.savez(sink, allow_pickle=False, **arrays)
    return _sealed(sink.getvalue())


def decode_arrays(data: bytes) -> dict[str, Array]:
    """Without a seal, the archive's own checksums and count still cover every array."""
    packed = _unsealed(data)
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            members = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
        if len(members) != int.from_bytes(packed[_ZIP_COUNT], "little"):
            raise ValueError("an array is missing")
        return {name: np.load(io.BytesIO(member), allow_pickle=False) for name, member in members.items()}
    except (zipfile.BadZipFile, zlib.error, ValueError, OSError, EOFError, RuntimeError) as error:
        raise DamageError(f"it cannot be unpacked ({error})") from None


def _sealed(content: bytes | pa.Buffer) -> bytes:
    return b"".join((content, _seal_of(content)))


def _unsealed(data: bytes) -> memoryview:
    if not is_sealed(data):
        return memoryview(data)
    content = memoryview(data)[:-_SEAL_BYTES]
    if data[-_SEAL_BYTES:] != _seal_of(content):
        raise DamageError("its checksum does not match")
    return content


def _seal_of(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little") + _MARK


def _narrowed(numbers: Array) -> Array:
    """As small integers, if that keeps every bit."""
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(np.int16)
    return whole if whole.astype(float).tobytes() == numbers.tobytes() else numbers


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
    return values.astype(np.int64) if values.dtype.kind in "iu" else values
