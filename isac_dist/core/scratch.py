"""What Ray's processes on one machine share on its disk, and settings that are changed for a while."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from isac_dist.core.errors import IsacError

# A socket's path holds 103 bytes on macOS. Ray adds up to 64 to its folder, which adds 13 to the private one.
_LONGEST_FOR_SOCKETS = 103 - 64 - 13
_SESSION_PREFIX = "ray-"


def private_folder(parent: str | None = None) -> Path:
    """This user's own. It is never removed, since what reads it may outlive a driver that is killed."""
    parent = parent or tempfile.gettempdir()
    try:
        Path(parent).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=parent) as probe:
            user = os.fstat(probe.fileno()).st_uid
        folder = Path(parent, f"isac-{user}")
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise IsacError(f"cannot write in the temporary folder {parent}: {error.strerror}") from None
    if folder.lstat().st_uid != user:
        raise IsacError(f"{folder} belongs to another user. Remove it, or set TMPDIR.")
    return folder.resolve()


@contextlib.contextmanager
def session_folder() -> Iterator[Path]:
    """For one Ray instance. After an error or a kill it stays, with Ray's logs, until the next is made.

    Its owner holds a lock in it, which the system releases however the process ends.
    """
    parent = private_folder(os.environ.get("RAY_TMPDIR"))
    if os.name == "posix" and len(os.fsencode(parent)) > _LONGEST_FOR_SOCKETS:
        parent = private_folder("/tmp")
    with FileLock(parent / "sessions.lock"):  # So that no folder is seen before its owner has locked it.
        for earlier in parent.glob(f"{_SESSION_PREFIX}*"):
            if not _is_owned(earlier):
                shutil.rmtree(earlier, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(prefix=_SESSION_PREFIX, dir=parent))
        owner = FileLock(folder / "owner.lock")
        owner.acquire()
    try:
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        owner.release()


def _is_owned(folder: Path) -> bool:
    try:
        with FileLock(folder / "owner.lock", timeout=0):
            return False
    except Timeout, FileNotFoundError:  # The second: its owner is removing it.
        return True


@contextlib.contextmanager
def changed(settings: MutableMapping[str, Any], changes: Mapping[str, Any]) -> Iterator[None]:
    before = {key: settings[key] for key in changes if key in settings}
    settings.update(changes)
    try:
        yield
    finally:
        for key in changes:
            settings.pop(key, None)
        settings.update(before)
