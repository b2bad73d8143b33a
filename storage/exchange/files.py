"""Telling formats apart, and reading a log in any of them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from isac_dist import destinations
from isac_dist.errors import InputError, nearest
from isac_dist.storage.exchange import columnar, delimited, minari_in
from isac_dist.storage.exchange.log import Log
from isac_dist.storage.exchange.roles import Renamed

FORMATS = {
    "parquet": (".parquet", ".pq"),
    "csv": (".csv", ".csv.gz", ".csv.zst", ".csv.bz2"),
    "store": (".db", ".sqlite", ".sqlite3"),
    "minari": (),
}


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


def read_log(path: Path, renamed: Renamed, encoding: str | None, decimal: str | None) -> Log:
    with _reading(path):
        if folder := minari_in.data_folder(path):
            return minari_in.read_minari(folder, renamed)
        if path.is_dir():
            if not (files := sorted(file for file in path.rglob("*.parquet") if file.is_file())):
                raise InputError(f"{path} holds neither a Minari dataset nor Parquet files")
            return columnar.read_parquet(path, files, renamed)
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        if destinations.opening(path).startswith(b"PAR1") or path.suffix.lower() in FORMATS["parquet"]:
            return columnar.read_parquet(path, [path], renamed)
        if destinations.opening(path).startswith(
            (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x89HDF", b"\x80", b"{", b"[{")
        ):
            raise InputError(
                f"{path} is not CSV, Parquet, a Minari dataset or a store. Save it as one of them."
            )
        return delimited.read_csv(path, renamed, encoding, decimal)


@contextlib.contextmanager
def _reading(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
