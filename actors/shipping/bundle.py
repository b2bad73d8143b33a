"""Users' files as one value, which travels to other machines and is kept in the store."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.scratch import private_folder
from isac_dist.options.settings import Options

KEPT_AS = "code"
"""The name of a run's bundle among its stored arrays."""


class Bundle(NamedTuple):
    """Paths are absolute. A copy repeats them under a prefix, so that relative ones hold in it too."""

    files: dict[str, bytes]
    roots: list[str]
    """The folders that imports start from."""
    folder: str
    """The working folder."""
    references: dict[str, str]
    """The options that name a file."""

    @property
    def code(self) -> list[str]:
        return [path for path in self.files if path.endswith(".py")]

    def differs(self, paths: Iterable[str]) -> bool:
        """Whether any of these files is missing on this machine, or has other content."""
        return not all(os.access(p, os.R_OK) and Path(p).read_bytes() == self.files[p] for p in paths)

    def place(self, copy: bool) -> str:
        """Make the files, or a copy of them, importable. Returns the prefix of their paths."""
        prefix = self._unpack() if copy else ""
        for root in self.roots:
            if (folder := under(prefix, root)) not in sys.path:
                sys.path.insert(sys.path.index(root) if root in sys.path else len(sys.path), folder)
        return prefix

    def options(self, options: Options, prefix: str) -> Options:
        """The options, naming the files under `prefix`."""
        moved: dict[str, Any] = {key: under(prefix, reference) for key, reference in self.references.items()}
        files = {
            k: under(prefix, v) for k, v in options.arg.items() if isinstance(v, str) and v in self.files
        }
        return replace(options, arg=options.arg | files, **moved)

    def to_arrays(self) -> dict[str, Array]:
        parts = {str(number): content for number, content in enumerate(self.files.values())}
        parts["index"] = json.dumps(self._asdict() | {"files": list(self.files)}).encode()
        return {name: np.frombuffer(content, np.uint8) for name, content in parts.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Bundle:
        index = json.loads(arrays["index"].tobytes())
        files = {path: arrays[str(number)].tobytes() for number, path in enumerate(index["files"])}
        return cls(**index | {"files": files})

    def digest(self) -> str:
        parts = (hashlib.sha256(array.data).digest() for array in self.to_arrays().values())
        return hashlib.sha256(b"".join(parts)).hexdigest()

    def _unpack(self) -> str:
        """Once on each machine: the copy is named by its content, and appears whole or not at all."""
        copy = private_folder() / f"code-{self.digest()[:20]}"
        if not copy.exists():
            draft = tempfile.mkdtemp(dir=copy.parent)
            Path(under(draft, self.folder)).mkdir(parents=True, exist_ok=True)
            for path, content in self.files.items():
                file = Path(under(draft, path))
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
                file.chmod(0o700)  # It may be a program that the simulator calls.
            try:
                Path(draft).rename(copy)
            except OSError:  # Another process was quicker.
                shutil.rmtree(draft)
        return str(copy)


def under(prefix: str, path: str) -> str:
    """Where a copy has this path, which may be from another system. Without a prefix, there is no copy."""
    if not prefix:
        return path
    if not path.startswith("/"):  # It is from Windows. Its drive becomes a folder.
        path = PureWindowsPath(path).as_posix().replace(":", "", 1)
    return prefix + os.path.normpath("/" + path.lstrip("/"))
