"""Which of a user's files a run needs: its code, what that imports, and the files that it names."""

import ast
import contextlib
import importlib.machinery
import inspect
import io
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle

from isac_dist.actors.shipping.bundle import Bundle
from isac_dist.core import references
from isac_dist.core.errors import InputError, describe, is_library
from isac_dist.experiment import Experiment
from isac_dist.options.settings import CODE_OPTIONS

MAX_BYTES = 2**25
MAX_FILES = 10_000


def gather(experiment: Experiment, include: Iterable[str], store: Path | None) -> Bundle:
    """A file that is only named stays behind if it does not fit: every node must then have it."""
    options = experiment.task.options
    named = {key: text for key in CODE_OPTIONS if Path(text := getattr(options, key) or "").is_absolute()}
    needed = _included(include)
    trees = _with_imports([*_sources(experiment), *(file for file in needed if file.suffix == ".py")])
    needed |= trees.keys()
    room = MAX_BYTES - sum(file.stat().st_size for file in needed)
    if room < 0:
        raise InputError(
            f"the files that must reach the workers exceed {MAX_BYTES >> 20} MiB; the largest is "
            f"{max(needed, key=os.path.getsize)}. Put large data at one path on every node."
        )
    data = {file for source, tree in trees.items() if tree for file in _named_in(source, tree)}
    data |= {_absolute(text) for text in options.arg.values() if isinstance(text, str) and _is_file(text)}
    for file in sorted(data - needed - {store}, key=os.path.getsize):
        if (room := room - file.stat().st_size) >= 0:
            needed.add(file)
    roots = [folder for folder in _search_path() if any(file.is_relative_to(folder) for file in trees)]
    roots += [_root(file) for file in trees]
    files = {str(file): file.read_bytes() for file in sorted(needed)}
    return Bundle(files, list(dict.fromkeys(map(str, roots))), str(Path.cwd()), named)


def _included(paths: Iterable[str]) -> set[Path]:
    found = set()
    for path in map(_absolute, paths):
        if not path.exists():
            raise InputError(f"there is no file {path} to include")
        for file in path.rglob("*") if path.is_dir() else [path]:
            if file.is_file() and not _is_hidden(file.relative_to(path)):
                found.add(file)
            if len(found) > MAX_FILES:
                raise InputError(f"{path} brings the included files to more than {MAX_FILES:,}")
    return found


class _Recorder(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the classes, functions and modules that a pickle refers to."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.met: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if inspect.isclass(value) or inspect.isfunction(value) or inspect.ismodule(value):
            self.met.append(value)
        return super().reducer_override(value)


def _sources(experiment: Experiment) -> list[Path]:
    recorder = _Recorder()
    try:
        recorder.dump(dict(experiment.task.objects))
    except Exception as error:
        advice = "Pass a function that builds it, name its file, or use workers=0"
        raise InputError(f"an object cannot be sent to the workers ({describe(error)}). {advice}.") from error
    values = [*recorder.met, *experiment.code()]
    for text in map(experiment.task.given, CODE_OPTIONS):
        if isinstance(text, str) and references.is_reference(text):
            with contextlib.suppress(InputError):  # A built-in name with a setting has the same form.
                values.append(references.module_of(text)[0])
    # What the main script defines travels by value, and the script may hold a password.
    main = sys.modules["__main__"]
    files = references.source_files(value for value in values if inspect.getmodule(value) is not main)
    return [_absolute(file) for file in files if file.is_file()]


def _with_imports(waiting: list[Path]) -> dict[Path, ast.AST | None]:
    """Read from the text, which shows imports of constants and imports inside functions too."""
    found: dict[Path, ast.AST | None] = {}
    folders = _search_path()
    while waiting:
        file = waiting.pop()
        if file in found or is_library(str(file)) or not file.is_file():
            continue
        found[file] = None
        with contextlib.suppress(SyntaxError, ValueError):  # It is compiled, or Python cannot import it.
            found[file] = tree = ast.parse(file.read_bytes())
            waiting += _imported(file, tree, [_root(file), *folders])
        package = file.parents[1] if file.name == "__init__.py" else file.parent
        waiting.append(package / "__init__.py")
    return found


def _imported(file: Path, tree: ast.AST, folders: list[Path]) -> Iterator[Path]:
    """Every place where one of the file's imports could lie."""
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level = getattr(node, "level", 0)
        package = getattr(node, "module", None) or ""
        for folder in file.parents[level - 1 : level] if level else folders:
            for alias in node.names:
                place = folder
                for part in filter(None, f"{package}.{alias.name}".split(".")):
                    yield from (
                        place / f"{part}{end}" for end in (".py", *importlib.machinery.EXTENSION_SUFFIXES)
                    )
                    if not (place := place / part).is_dir():
                        break
                    yield place / "__init__.py"


def _named_in(source: Path, tree: ast.AST) -> set[Path]:
    """Files below the source's folder, or the working one, whose names stand in it as text."""
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    texts = {Path(text) for text in constants if isinstance(text, str) and 0 < len(text) < 200}
    names = {name for name in texts if not name.is_absolute() and not _is_hidden(name)}
    folders = {source.parent, Path.cwd()}
    folders |= {folder / name for folder in folders for name in names if os.path.isdir(folder / name)}  # noqa: PTH112
    return {folder / name for folder in folders for name in names if _is_file(folder / name)}


def _search_path() -> list[Path]:
    return [_absolute(entry) for entry in sys.path if not is_library(f"{_absolute(entry)}{os.sep}")]


def _root(file: Path) -> Path:
    return next((folder for folder in file.parents if not (folder / "__init__.py").exists()), file.parent)


def _absolute(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))


def _is_file(path: str | Path) -> bool:
    """Unlike `Path.is_file`, this takes any text."""
    return os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") or part == "__pycache__" for part in path.parts)
