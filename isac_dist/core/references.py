"""Finding users' code from `file.py:name` or `module:name`."""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import re
import sys
from annotationlib import Format
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from isac_dist.core.errors import EpisodeError, InputError, describe, is_library, nearest

ANY_KEYWORD = "**"

_REFERENCE = re.compile(
    r"(?P<file>.+\.py)(:(?P<name>.*))?|(?P<module>[\w.]+):(?P<attribute>[^\W\d][\w./-]*|[\w./-]+-v\d+)"
)

# Modules imported from users' files, with each file's content then, and the folder put on the path for them.
_imported: dict[str, tuple[Path, bytes]] = {}
_folders: list[str] = []


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def absolute(text: str, folder: Path = Path()) -> str:
    """The same text, with any file's path made absolute, so that it holds from any folder."""
    match = _REFERENCE.fullmatch(text)
    if not match or not match["file"]:
        return text
    return str((folder / Path(match["file"]).expanduser()).resolve()) + text[match.end("file") :]


def object_label(value: Any) -> str:
    """What the store keeps in place of an object."""
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def is_object_label(text: object) -> bool:
    return isinstance(text, str) and text.startswith("<")


def is_users_fault(error: BaseException) -> bool:
    """Whether users' code raised it, as by `sys.exit()`, and not a timeout, a stop or Ray from outside."""
    if isinstance(error, SystemExit):
        return type(error) is SystemExit and not is_rays_exit(error)
    return not isinstance(error, EpisodeError)


def is_rays_exit(error: BaseException) -> bool:
    """Ray ends a worker by raising a SystemExit with this attribute, which must reach Ray again."""
    return hasattr(error, "ray_terminate_msg")


def module_of(reference: str) -> tuple[ModuleType, str]:
    """The imported module, and the name after the colon."""
    match = _REFERENCE.fullmatch(reference)
    assert match, reference
    try:
        if match["file"]:
            return _import_file(Path(match["file"]).resolve()), match["name"] or ""
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        return importlib.import_module(match["module"]), match["attribute"]
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{match['file'] or match['module']} cannot be imported: {describe(error)}"
        ) from error


def resolve(reference: str) -> Any:
    module, name = module_of(reference)
    public = [key for key in vars(module) if not key.startswith("_")]
    if not name:
        raise InputError(f"name what to use, as in {reference}:NAME.{nearest('', public)}")
    if not hasattr(module, name):
        raise InputError(f"{reference.rpartition(':')[0]} defines no {name!r}.{nearest(name, public)}")
    return getattr(module, name)


def signature_of(function: Any) -> inspect.Signature:
    """Its annotations, which may name what was never imported, stay text."""
    if not callable(function):
        raise InputError(f"expected a function, not a {type(function).__name__}")
    return inspect.signature(function, annotation_format=Format.STRING)


def takes(function: Any, name: str) -> bool:
    return name in signature_of(function).parameters


def keywords_of(function: Any, after: int = 0) -> dict[str, Any]:
    """The default of each parameter that can be named, `after` the first few. ANY_KEYWORD stands for **."""
    return {
        ANY_KEYWORD if parameter.kind is parameter.VAR_KEYWORD else parameter.name: parameter.default
        for parameter in list(signature_of(function).parameters.values())[after:]
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL)
    }


def source_files(values: Iterable[Any]) -> list[Path]:
    """The users' files that define these functions, classes or objects, and those that they import."""
    found: dict[str, ModuleType] = {}
    waiting = list(values)
    while waiting:
        module = inspect.getmodule(waiting.pop())
        file = getattr(module, "__file__", None)
        if module and file and file.endswith(".py") and file not in found and not is_library(file):
            found[file] = module
            waiting += vars(module).values()
    return sorted(map(Path, found))


def source_digest(values: Iterable[Any]) -> str:
    """A hash of their source files' code, which comments and layout do not change."""
    trees = sorted(
        ast.unparse(ast.parse(file.read_bytes())) for file in source_files(values) if file.is_file()
    )
    return hashlib.sha256("\n".join(trees).encode()).hexdigest()


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    _enter_folder(path.parent)
    for name in (path.stem, f"isac_user_{path.stem}"):  # The second, if a library has the first.
        loaded = sys.modules.get(name)
        if loaded is None:
            break
        if getattr(loaded, "__file__", None) == str(path):
            return loaded
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    before = set(sys.modules)
    writes = sys.dont_write_bytecode
    # Python's own cache would miss an edit that keeps a file's size within one second.
    sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode = True
    try:
        spec.loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        sys.dont_write_bytecode = writes
        for new in sys.modules.keys() - before:
            file = getattr(sys.modules[new], "__file__", None)
            if file and not is_library(file) and Path(file).is_relative_to(path.parent):
                _imported[new] = Path(file), Path(file).read_bytes()
    return sys.modules[name]


def forget_files() -> None:
    """Users' files are imported afresh the next time that one is named."""
    for name in _imported:
        sys.modules.pop(name, None)
    _imported.clear()
    sys.path[:] = [entry for entry in sys.path if entry not in _folders]
    importlib.invalidate_caches()


def _enter_folder(folder: Path) -> None:
    """Forget modules that have been edited, or that came from another folder and may share these names."""
    edited = any(not file.is_file() or file.read_bytes() != content for file, content in _imported.values())
    if edited or _folders != [str(folder)]:
        forget_files()
    _folders[:] = [str(folder)]
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # Last, so that a user's queue.py hides nothing from the libraries.
