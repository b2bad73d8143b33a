"""Telling formats apart, and putting a file in place whole or not at all."""

import shutil
import tempfile
from pathlib import Path

from isac_dist.errors import InputError, IsacError, nearest
from isac_dist.storage.exchange import columnar, delimited, minari_in, minari_out, outgoing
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
    return is_url(name) or _opening(Path(name).expanduser()).startswith(b"SQLite format 3\0")


def read_log(path: Path, renamed: Renamed, encoding: str | None, decimal: str | None) -> Log:
    try:
        if folder := minari_in.data_folder(path):
            return minari_in.read_minari(folder, renamed)
        if path.is_dir():
            if not (files := sorted(file for file in path.rglob("*.parquet") if file.is_file())):
                raise InputError(f"{path} holds neither a Minari dataset nor Parquet files")
            return columnar.read_parquet(path, files, renamed)
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        if _opening(path).startswith(b"PAR1") or path.suffix.lower() in FORMATS["parquet"]:
            return columnar.read_parquet(path, [path], renamed)
        if _opening(path).startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x89HDF", b"\x80", b"{", b"[{")):
            raise InputError(
                f"{path} is not CSV, Parquet, a Minari dataset or a store. Save it as one of them."
            )
        return delimited.read_csv(path, renamed, encoding, decimal)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


def write_log(run: outgoing.Outgoing, path: Path, kind: str, overwrite: bool) -> None:
    """Written beside its place, then renamed."""
    target = path / "data" if kind == "minari" else path
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")
    if path.exists():
        _require_replaceable(path, kind, overwrite)
    try:
        with tempfile.TemporaryDirectory(prefix=".isac-export-", dir=path.parent) as scratch:
            draft = Path(scratch, target.name)
            if kind == "minari":
                minari_out.write_minari(run, draft, path.resolve().name)
                path.mkdir(exist_ok=True)
                shutil.rmtree(target, ignore_errors=True)
            else:
                (outgoing.write_csv if kind == "csv" else outgoing.write_parquet)(run, draft)
            for written in list(Path(scratch).iterdir()):
                written.replace(target.with_name(written.name))
    except OSError as error:
        raise IsacError(f"cannot write {path}: {error.strerror or error}") from None


def _require_replaceable(path: Path, kind: str, overwrite: bool) -> None:
    if kind == "minari":
        if path.is_dir() and not (path / "data").exists():
            return
        alike = (path / "data" / "main_data.hdf5").is_file()
    else:
        alike = path.is_file() and not is_store(str(path))
    if not alike:
        raise InputError(f"{path} exists, and is not something that an export may replace")
    if not overwrite:
        raise InputError(f"{path} exists; --overwrite replaces it")


def _opening(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(16)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
