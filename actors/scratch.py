"""What Ray's processes on one machine share on its disk, and settings that are changed for a while."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from isac_dist.errors import IsacError


def private_folder() -> Path:
    """This user's own. It is never removed, since what reads it may outlive a driver that is killed."""
    folder = Path(tempfile.gettempdir(), f"isac-ray-home-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise IsacError(f"{folder} belongs to another user. Remove it, or set TMPDIR.")
    return folder.resolve()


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
