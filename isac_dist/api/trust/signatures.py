"""What this user has run or allowed, kept as Jupyter keeps its trusted notebooks.

Each signature is an empty file in the user's data folder, named by an HMAC under a key that lies there too.
None is in a store, so no copy, import or edit of a store can bring trust with it.
"""

import contextlib
import hmac
import secrets
from collections.abc import Iterable
from pathlib import Path

import platformdirs
from filelock import FileLock

_KEY_BYTES = 32

# What could not be written down holds for as long as the process lives.
_unwritten: set[tuple[Path, str]] = set()


def sign(fingerprints: Iterable[str]) -> None:
    folder = _folder()
    for fingerprint in fingerprints:
        try:
            _make_key(folder)
            _signature(folder, fingerprint).touch()
        except OSError:
            _unwritten.add((folder, fingerprint))


def is_signed(fingerprint: str) -> bool:
    folder = _folder()
    with contextlib.suppress(OSError):
        if _signature(folder, fingerprint).exists():
            return True
    return (folder, fingerprint) in _unwritten


def _folder() -> Path:
    """Without a home, one that cannot exist. A relative one could have come along with a store."""
    with contextlib.suppress(RuntimeError):
        if (data := platformdirs.user_data_path("isac-dist", appauthor=False)).is_absolute():
            return data / "trust"
    return Path(__file__, "trust")


def _signature(folder: Path, fingerprint: str) -> Path:
    return folder / hmac.digest((folder / "key").read_bytes(), fingerprint.encode(), "sha256").hex()


def _make_key(folder: Path) -> None:
    """It appears whole, and only once, however many runs start together."""
    if (folder / "key").exists():
        return
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(folder / "key.lock"):
        if not (folder / "key").exists():
            (folder / "draft").write_bytes(secrets.token_bytes(_KEY_BYTES))
            (folder / "draft").replace(folder / "key")
