"""Where a store is. A location never shows its password."""

import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil
import sqlalchemy as sa

from isac_dist.core import passwords
from isac_dist.core.errors import InputError

DEFAULT_STORE = "isac.db"

_NETWORK_FILE_SYSTEMS = {
    *("9p", "afpfs", "afs", "beegfs", "ceph", "cifs", "davfs", "gcsfuse", "glusterfs", "gpfs", "lustre"),
    *("nfs", "nfs4", "rclone", "s3fs", "smb3", "smbfs", "sshfs", "webdav"),
}

_USE_POSTGRESQL = "Use PostgreSQL: --store postgresql://user:password@host/database"

type StoreName = str | os.PathLike[str] | Location | None


@dataclass(frozen=True, repr=False)
class Location:
    url: sa.URL

    @classmethod
    def of(cls, store: StoreName) -> Location:
        """From a SQLite path or a database URL; failing that from ISAC_STORE; failing that the default."""
        if isinstance(store, Location):
            return store
        text = os.fspath(store or os.environ.get("ISAC_STORE") or DEFAULT_STORE)
        if "://" not in text:
            has_password = "password=" in text or ("@" in text and passwords.find(text))
            if has_password or text.lower().startswith(("postgres:", "postgresql:")):
                raise InputError("give PostgreSQL as a URL: postgresql://user:password@host/database")
            return cls._file(text)
        try:
            url = sa.make_url(text)
        except sa.exc.ArgumentError, ValueError:
            url = None
        if url is None or ("@" in f"{url.host}{url.database}" and url.get_backend_name() != "sqlite"):
            raise InputError("the store's URL cannot be read. In a password, write @ as %40 and / as %2F.")
        if url.get_backend_name() == "sqlite":
            return cls._file(url.database or ":memory:")
        if url.get_backend_name() not in ("postgresql", "postgres"):
            raise InputError(f"a store is SQLite or PostgreSQL, not {url.get_backend_name()}")
        return cls(url.set(drivername="postgresql+psycopg"))

    @classmethod
    def _file(cls, name: str) -> Location:
        if name == ":memory:":
            raise InputError("a store must be a file or a server, so that every worker sees it")
        return cls(sa.URL.create("sqlite", database=str(Path(name).expanduser().resolve())))

    @cached_property
    def path(self) -> Path | None:
        """The file, for SQLite."""
        return Path(self.url.database or "") if self.url.drivername == "sqlite" else None

    def __repr__(self) -> str:
        if self.path:
            return str(self.path)
        url = self.url
        query = {key: value for key, value in url.query.items() if "password" not in key}
        return str(sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database, query))

    def require_server(self, because: str) -> None:
        if self.path:
            raise InputError(f"the SQLite file {self} cannot be the store: {because}. {_USE_POSTGRESQL}")

    def require_lasting(self) -> None:
        """Ray unpacks a job's working folder below `runtime_resources`, and deletes it after the job."""
        if self.path and "runtime_resources" in self.path.parts:
            self.require_server("it lies in a Ray job's temporary folder, and would be lost with it")

    def require_local_disk(self) -> None:
        """SQLite's write-ahead log needs shared memory, which a network mount cannot give."""
        if self.path is None:
            return
        if kind := _network_file_system(self.path):
            raise InputError(
                f"{self} is on a network mount ({kind}), where SQLite can lose data. "
                "Put the store on a local disk, or use PostgreSQL."
            )


def _network_file_system(path: Path) -> str | None:
    if sys.platform == "win32":  # Resolving a path turns a mapped drive into its share.
        return path.drive if path.drive.startswith("\\\\") else None
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return mount.fstype if mount and mount.fstype.removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS else None
