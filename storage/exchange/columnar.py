"""Logs in Parquet, RLlib's column form among them, and in tables that are already in memory."""

import bisect
import itertools
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from isac_dist.errors import InputError
from isac_dist.storage.exchange.facts import METADATA_KEY, Facts
from isac_dist.storage.exchange.log import Log, Place, log_of, require_room
from isac_dist.storage.exchange.roles import NEEDED, Renamed, Roles, find_roles

_RLLIB_ADVICE = (
    "and a pickle can run any code, so it is not opened. Record again with "
    "config.offline_data(output_write_episodes=False, output_compress_columns=[])."
)


def read_parquet(source: Path, files: list[Path], renamed: Renamed) -> Log:
    """The files are read as one table, in this order."""
    tables, numbers = [], 0
    for path in files:
        try:
            with pq.ParquetFile(path) as file:
                names = file.schema_arrow.names
                wanted = {
                    names[i] for places in _roles(file.schema_arrow, renamed, path).values() for i in places
                }
                numbers += _numbers_in(file.metadata, wanted)
                require_room(numbers, source)
                tables.append(file.read([name for name in names if name in wanted or name == "agent_id"]))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from None
    starts = [0, *itertools.accumulate(map(len, tables))]

    def place(row: int) -> str:
        i = bisect.bisect_right(starts, row) - 1
        return f"{files[i]}, row {row - starts[i] + 1}"

    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the files in {source} do not have the same columns: {error}") from None
    return read_table(table, renamed, str(source), place)


def read_table(table: pa.Table, renamed: Renamed, source: str, place: Place | None = None) -> Log:
    roles, names = _roles(table.schema, renamed, source), table.column_names
    if "eps_id" in names and "agent_id" in names and len(table["agent_id"].drop_null().unique()) > 1:
        raise InputError(f"{source} holds several agents; import each agent's rows apart")
    columns = {role: [(names[i], table[i]) for i in places] for role, places in roles.items()}
    stated = (table.schema.metadata or {}).get(METADATA_KEY.encode())
    facts = stated and Facts.parse(stated, source)
    return log_of(source, columns, place or (lambda row: f"{source}, row {row + 1}"), facts)


def _roles(layout: pa.Schema, renamed: Renamed, source: object) -> Roles:
    """RLlib has no column for the time: it writes each episode's steps in order."""
    if layout.names == ["item"]:
        raise InputError(
            f"{source} holds RLlib's packed episodes. These name classes to load, {_RLLIB_ADVICE}"
        )
    if "eps_id" not in layout.names:
        return find_roles(layout.names, renamed, source)
    if any(
        field.name == "obs" and field.type in (pa.string(), pa.large_string(), pa.binary())
        for field in layout
    ):
        raise InputError(f"RLlib pickled the observations in {source}, {_RLLIB_ADVICE}")
    return find_roles(layout.names, renamed, source, [role for role in NEEDED if role != "t"])


def _numbers_in(metadata: pq.FileMetaData, wanted: set[str]) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    columns = (group.column(i) for group in groups for i in range(group.num_columns))
    return sum(column.num_values for column in columns if column.path_in_schema.split(".")[0] in wanted)
