"""The copy of a user's files that a run on a cluster keeps in its store."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from isac_dist.actors.shipping.bundle import Bundle, under
from isac_dist.core import passwords
from isac_dist.core.errors import InputError
from isac_dist.options.settings import Options
from isac_dist.storage.store.location import Location

_log = logging.getLogger(__name__)


class Found(NamedTuple):
    """A run's options and files as this machine has them. `copied` says that they came from the store."""

    options: Options
    files: list[str]
    copied: bool


@contextlib.contextmanager
def run_files(bundle: Bundle | None, options: Options, insist: bool = False) -> Iterator[Found]:
    """The user's own files if they are here, edited or not; otherwise, or if `insist`, the store's."""
    if bundle is None:
        yield Found(options, [], False)
        return
    own = not insist and any(Path(path).exists() for path in bundle.code or bundle.files)
    prefix = bundle.place(copy=not own)
    if prefix:
        _log.warning("using the store's copy of %s", ", ".join(Path(path).name for path in bundle.files))
    files = [under(prefix, path) for path in bundle.files if Path(under(prefix, path)).exists()]
    folder = Path(under(prefix, bundle.folder))
    with contextlib.chdir(folder if files and folder.is_dir() else Path.cwd()):
        yield Found(bundle.options(options, prefix), files, not own)


def require_no_password(bundle: Bundle, location: Location) -> None:
    password = location.url.password
    for path, content in bundle.files.items():
        if password and f":{password}@".encode() in content:
            raise InputError(
                f"{path} holds the store's password, and a run on a cluster keeps its files in the store. "
                "Take the URL from ISAC_STORE instead."
            )
        if any(map(passwords.is_noted, passwords.find(content.decode(errors="replace")))):
            raise InputError(
                f"{path} holds the password of an argument, and a run on a cluster keeps its files in the "
                "store. Leave the file out, or take the password out of it."
            )
