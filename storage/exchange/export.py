"""Putting an export's files in place: all of them or none, and over nothing but an earlier export."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from isac_dist.core import destinations
from isac_dist.core.destinations import Kind
from isac_dist.core.errors import InputError
from isac_dist.storage.exchange import minari_out, outgoing
from isac_dist.storage.exchange.delimited import facts_file
from isac_dist.storage.exchange.files import FORMATS

_PARQUET = Kind("a Parquet file", rb"PAR1", FORMATS["parquet"])
_CSV = Kind("a CSV file", rb"episode,t,observation", FORMATS["csv"])
_FACTS = Kind("an export's description of its spaces", rb'\{"observation_space":\{"type":')
_MINARI_STEPS = Kind("a Minari dataset's data", rb"\x89HDF")
_MINARI_METADATA = Kind("a Minari dataset's metadata", rb'\s*\{.*"total_episodes"')


def write_log(run: outgoing.Outgoing, path: Path, form: str, overwrite: bool) -> None:
    if form == "minari":
        files = {path / "data/main_data.hdf5": _MINARI_STEPS, path / "data/metadata.json": _MINARI_METADATA}
        with _dataset_folders(path), _drafts(path, files, overwrite) as (steps, metadata):
            minari_out.write_minari(run, steps, metadata, path.resolve().name)
    elif form == "csv":
        with _drafts(path, {path: _CSV, facts_file(path): _FACTS}, overwrite) as (steps, facts):
            outgoing.write_csv(run, steps, facts)
    else:
        with _drafts(path, {path: _PARQUET}, overwrite) as (steps,):
            outgoing.write_parquet(run, steps)


@contextlib.contextmanager
def _drafts(path: Path, files: dict[Path, Kind], overwrite: bool) -> Iterator[list[Path]]:
    """The first of the files holds the steps."""
    with contextlib.ExitStack() as stack:
        drafts = [stack.enter_context(destinations.replacing(file, kind)) for file, kind in files.items()]
        if next(iter(files)).exists() and not overwrite:
            raise InputError(f"{path} exists; --overwrite replaces it")
        yield drafts


@contextlib.contextmanager
def _dataset_folders(path: Path) -> Iterator[None]:
    """Make those that a Minari dataset needs, and remove them again if it cannot be written."""
    data = path / "data"
    destinations.require_apart_from_stores(path)
    with destinations.explained(path):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
        if path.is_file() or (data.exists() and not (data / "main_data.hdf5").is_file()):
            raise InputError(f"{path} exists and is not a Minari dataset in HDF5; choose another path")
        with contextlib.ExitStack() as undo:
            for folder in (path, data):
                if not folder.exists():
                    folder.mkdir()
                    undo.callback(folder.rmdir)
            yield
            undo.pop_all()
