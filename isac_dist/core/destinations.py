"""The one rule for writing a file where another may be.

A command replaces only its own kind of output, judged by what the file holds, and never a store or the files
that SQLite keeps beside one. Links are followed first. The new file takes the old one's place only when it is
complete.
"""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from isac_dist.core.errors import InputError

_STORE_SIGNATURE = b"SQLite format 3\0"
# The files that SQLite keeps beside a store, and how each begins unless it is empty or zeroed.
_SQLITE_FILES = {
    "-wal": rb"\Z|\x00|\x37\x7f\x06",
    "-shm": rb"\Z|\x00|\x18\xe2\x2d",
    "-journal": rb"\Z|\x00|\xd9\xd5\x05",
}
_LOCK_SUFFIX = "-lock"
_CODE_SUFFIXES = (".py", ".pyi", ".pyw")
_OPENING_BYTES = 4096  # Every signature lies well within these.


class Kind(NamedTuple):
    """A kind of output."""

    noun: str
    """As in "it is not a report"."""
    signature: bytes
    """A regular expression that the start of such a file matches."""
    suffixes: tuple[str, ...] = ()
    """Endings that mark a file as of this kind, whatever it holds. Only for a user who asks to overwrite."""


def require_replaceable(path: Path, kind: Kind) -> None:
    """Raise unless a file of this kind may be written at the path."""
    with explained(path):
        real = _followed(path)
        if not real.parent.is_dir():
            raise InputError(f"cannot write {path}: the folder {real.parent} does not exist")
        require_apart_from_stores(path)
        if holds_store(real):
            raise InputError(f"{path} is a store, which is never replaced; choose another path")
        if not real.exists():
            return
        if not (_is_vacant(real) or _is_of_kind(real, kind)):
            raise InputError(f"{path} exists and is not {kind.noun}; choose another path, or remove it first")
        if not os.access(real, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")


@contextlib.contextmanager
def replacing(path: Path, kind: Kind) -> Iterator[Path]:
    """Gives a draft to write, which moves to the path if the block ends well."""
    require_replaceable(path, kind)
    with explained(path):
        real = _followed(path)
        with tempfile.TemporaryDirectory(prefix=".isac-", dir=real.parent) as scratch:
            draft = Path(scratch, path.name)
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            require_replaceable(path, kind)  # Writing may have taken long.
            if real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)


def write_text(path: Path, text: str, kind: Kind) -> None:
    """In UTF-8. A pipe or a terminal holds nothing to lose, and is written as it is."""
    with explained(path):
        is_stream = path.is_fifo() or path.is_char_device()
        with contextlib.nullcontext(path) if is_stream else replacing(path, kind) as draft:
            draft.write_text(text, encoding="utf-8")


def require_free_for_store(path: Path) -> None:
    """Raise if making a store at the path would destroy something. One that is there already passes."""
    with explained(path):
        real = _followed(path)
        require_apart_from_stores(path)
        vacant = not real.exists() or _is_vacant(real)
        if holds_store(real):  # Asked second, since another process may be making it just now.
            return
        if not vacant:
            raise InputError(f"{path} exists and is not a database; choose another path for the store")
        # SQLite would delete these. If they are its own, they are left from a store that was removed.
        for suffix, signature in _SQLITE_FILES.items():
            neighbour = real.with_name(real.name + suffix)
            if not re.match(signature, opening(neighbour)) and not holds_store(real):
                raise InputError(f"a store at {path} would destroy {neighbour}; choose another path")


def require_apart_from_stores(path: Path) -> None:
    """The files beside a store come and go, so their names are kept free even while they are absent."""
    with explained(path):
        real = _followed(path)
        for suffix in (*_SQLITE_FILES, _LOCK_SUFFIX):
            store = real.parent / real.name[: -len(suffix)]
            if real.name.lower().endswith(suffix) and holds_store(store):
                raise InputError(f"{path} belongs to the store {store}; choose another path")


def holds_store(path: Path) -> bool:
    """Whether it is a SQLite file, ours or another program's.

    One that is in use is known by the files beside it, and is not opened: on POSIX, closing a file drops all
    of the process's locks on it, SQLite's too.
    """
    real = _followed(path)
    in_use = real.is_file() and all(Path(f"{real}{suffix}").is_file() for suffix in ("-wal", "-shm"))
    return in_use or opening(real).startswith(_STORE_SIGNATURE)


def opening(path: Path) -> bytes:
    """A file's first bytes. What is not a regular file has none."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_OPENING_BYTES)


def _followed(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_vacant(path: Path) -> bool:
    """An empty file, such as `mkstemp` makes, only holds a place. An empty module is still code."""
    return path.is_file() and path.stat().st_size == 0 and path.suffix.lower() not in _CODE_SUFFIXES


def _is_of_kind(path: Path, kind: Kind) -> bool:
    by_name = path.is_file() and path.name.lower().endswith(kind.suffixes)
    return by_name or bool(re.match(kind.signature, opening(path), re.DOTALL))


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write into an error for users."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
