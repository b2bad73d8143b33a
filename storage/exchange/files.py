"""Telling formats apart, and reading a log in any of them."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from isac_dist.core import destinations
from isac_dist.core.errors import InputError, nearest
from isac_dist.storage.exchange import columnar, delimited, json_lines, minari_in
from isac_dist.storage.exchange.log import Log
from isac_dist.storage.exchange.roles import Hints

FORMATS = {
    "parquet": (".parquet", ".pq"),
    "csv": (".csv", ".csv.gz", ".csv.zst", ".csv.bz2"),
    "store": (".db", ".sqlite", ".sqlite3"),
    "minari": (),
}
# A ZIP archive such as .xlsx, an old Office file, HDF5, and a pickle.
_OTHER_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x89HDF", b"\x80")


def format_for(target: str, chosen: str | None) -> str:
    """Of what is to be written. A name without a suffix is a folder, which only Minari has."""
    if chosen is not None and chosen not in FORMATS:
        raise InputError(f"unknown format {chosen!r}.{nearest(chosen, FORMATS)}")
    if is_url(target):
        return "store"
    by_suffix = (name for name, suffixes in FORMATS.items() if target.lower().endswith(suffixes))
    if found := chosen or next(by_suffix, None if Path(target).suffix else "minari"):
        return found
    raise InputError(f"end the path with .parquet, .csv or .db, or give --format.{nearest('', FORMATS)}")


def is_url(name: str) -> bool:
    return "://" in name or "password=" in name or name.lower().startswith(("postgres:", "postgresql:"))


def is_store(name: str) -> bool:
    with _reading(name):
        return is_url(name) or destinations.holds_store(Path(name).expanduser())


def read_log(path: Path, hints: Hints) -> Log:
    with _reading(path):
        if folder := minari_in.data_folder(path):
            return minari_in.read_minari(folder, hints)
        if path.is_dir():
            if not (files := sorted(file for file in path.rglob("*.parquet") if file.is_file())):
                raise InputError(f"{path} holds neither a Minari dataset nor Parquet files")
            return columnar.read_parquet(path, files, hints)
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        if destinations.opening(path).startswith(b"PAR1") or path.suffix.lower() in FORMATS["parquet"]:
            return columnar.read_parquet(path, [path], hints)
        if destinations.opening(path).startswith(_OTHER_SIGNATURES):
            raise InputError(
                f"{path} is not CSV, JSON Lines, Parquet, a Minari dataset or a store. Save it as one."
            )
        return _read_text(path, hints)


def _read_text(path: Path, hints: Hints) -> Log:
    advice = "Save it as UTF-8, or say --encoding utf-16 or the like."
    try:
        with io.TextIOWrapper(pa.input_stream(path), hints.encoding, "replace") as file:
            opening = file.read(delimited.MAX_ROW_BYTES).removeprefix("\ufeff")
    except LookupError, UnicodeError:
        raise InputError(f"{path} cannot be read in the encoding {hints.encoding!r}") from None
    if "\0" in opening.partition("\n")[0]:
        raise InputError(f"{path} is not UTF-8 text. {advice}")
    if not (json_lines.is_json(opening) or {".jsonl", ".ndjson"} & set(path.suffixes)):
        return delimited.read_csv(path, opening, hints)
    try:
        with io.TextIOWrapper(pa.input_stream(path), hints.encoding) as file:
            return json_lines.read_json(path, file, hints)
    except UnicodeError:
        raise InputError(f"{path} is not {hints.encoding} text. {advice}") from None


@contextlib.contextmanager
def _reading(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
