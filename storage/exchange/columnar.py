"""Logs in Parquet, RLlib's column form among them, and in tables that are already in memory."""

import bisect
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from isac_dist.core.errors import InputError
from isac_dist.storage.exchange import rllib
from isac_dist.storage.exchange.cells import FileTable, log_of
from isac_dist.storage.exchange.facts import METADATA_KEY, Facts
from isac_dist.storage.exchange.log import Log, Place, require_room
from isac_dist.storage.exchange.roles import Hints, find_roles


class _File(NamedTuple):
    path: Path
    header: list[str]
    table: pa.Table
    """The columns that have a role."""
    numbers: int


def read_parquet(source: Path, paths: list[Path], hints: Hints) -> Log:
    """The files are read as one table, in this order."""
    writes = _read_writes(source, paths, hints)
    files = list(itertools.chain(*writes))
    if all(rllib.is_recording(file.header) for file in files):
        rllib.warn_of_lost_rows([(write[0].path.parent, _joined(write, source)) for write in writes])
    starts = [0, *itertools.accumulate(len(file.table) for file in files)]

    def place(row: int) -> str:
        i = bisect.bisect_right(starts, row) - 1
        return f"{files[i].path}, row {row - starts[i] + 1}"

    return read_table(_joined(files, source), hints, str(source), place, files[0].header)


def read_table(
    table: pa.Table, hints: Hints, source: str, place: Place | None = None, whole_header: Sequence[str] = ()
) -> Log:
    """`whole_header` is the file's, if the table has only some of its columns."""
    header = table.column_names + [name for name in whole_header if name not in table.column_names]
    roles = find_roles(header, hints.columns, source)
    if "eps_id" in header and "agent_id" in header and len(table["agent_id"].drop_null().unique()) > 1:
        raise InputError(f"{source} holds several agents; import each agent's rows apart")
    stated = (table.schema.metadata or {}).get(METADATA_KEY.encode())
    facts = stated and Facts.parse(stated, source)
    place = place or (lambda row: f"{source}, row {row + 1}")
    return log_of(FileTable(source, header, roles, table.column, place, facts), hints)


def _read_writes(source: Path, paths: list[Path], hints: Hints) -> list[list[_File]]:
    """The files in groups that were written together, less any group whose rows RLlib wrote again later."""
    writes: dict[object, list[_File]] = {}  # By their first episode, if a later one may repeat them.
    held = 0
    for name, group in itertools.groupby(paths, rllib.write_of):
        write: list[_File] = []
        for path in group:
            write.append(_read_file(path, hints, source, held))
            held += write[-1].numbers
        table = _joined(write, source)
        first_id = table["eps_id"][0] if rllib.is_recording(table.column_names) and len(table) else None
        if first_id in writes and rllib.repeats(table, _joined(writes[first_id], source)):
            held -= sum(file.numbers for file in writes.pop(first_id))
        writes[name if first_id is None or first_id in writes else first_id] = write
    return list(writes.values())


def _read_file(path: Path, hints: Hints, source: Path, held: int) -> _File:
    """`held` is how many numbers are in memory already."""
    try:
        with pq.ParquetFile(path) as file:
            header = file.schema_arrow.names
            if header == ["item"]:
                raise InputError(
                    f"{path} holds RLlib's packed episodes. These name classes to load, {rllib.ADVICE}"
                )
            wanted = {
                header[i] for places in find_roles(header, hints.columns, path).values() for i in places
            }
            if "eps_id" in header:
                wanted |= {"agent_id", *rllib.COLUMNS}
            numbers = _numbers_in(file.metadata, wanted)
            require_room(held + numbers, source)
            return _File(path, header, file.read([name for name in header if name in wanted]), numbers)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _joined(files: list[_File], source: Path) -> pa.Table:
    try:
        return pa.concat_tables([file.table for file in files], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the files in {source} do not have the same columns: {error}") from None


def _numbers_in(metadata: pq.FileMetaData, wanted: set[str]) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    columns = (group.column(i) for group in groups for i in range(group.num_columns))
    return sum(column.num_values for column in columns if column.path_in_schema.split(".")[0] in wanted)
