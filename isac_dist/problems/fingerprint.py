"""A digest of each thing that defines a simulator, by which `Shop(20)` can be told from `Shop(40)`."""

import contextlib
import functools
import hashlib
import inspect
import itertools
import random
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from isac_dist.core.errors import is_library
from isac_dist.problems.loading import Problem

_NAMED_DEPTH = 3  # Parts are told apart this far down, as in `step.shop.demand`.
_DEEPEST = 12
_MOST_NAMES = 1000
_MOST_VALUES = 100_000  # About a tenth of a second.
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def fingerprint(problem: Problem) -> dict[str, str]:
    """The simulator's code, attributes and constants, by name. It is read, and none of it is run."""
    digests: dict[str, Any] = {}
    leaves = _leaves(_definition(problem), (), set())
    for path, content in itertools.islice(leaves, _MOST_VALUES):
        name = ".".join(path[:_NAMED_DEPTH]) or "their code"
        digests.setdefault(name if len(digests) < _MOST_NAMES else "the rest", hashlib.sha256()).update(
            content
        )
    # Digests this short tell simulators apart, and say too little to confirm a guess at a password.
    return {name: digest.hexdigest()[:6] for name, digest in digests.items()}


def _definition(problem: Problem) -> Any:
    """An environment that we built is defined by its maker. Its own attributes may hold a process's id."""
    if problem.functions:
        return {name: getattr(problem.functions, name) for name in ("reset", "step", "observe")}
    return problem.env if problem.borrowed else problem.code


def _leaves(value: Any, path: tuple[str, ...], within: set[int]) -> Iterator[tuple[tuple[str, ...], bytes]]:
    if id(value) in within or len(within) > _DEEPEST or isinstance(value, _GENERATORS):
        return
    content, parts = _opened(value)
    yield path, content
    for name, part in parts.items():
        yield from _leaves(part, (*path, name) if isinstance(name, str) else path, within | {id(value)})


def _opened(value: Any) -> tuple[bytes, Mapping[Any, Any]]:
    """What the value itself says, and its parts. Those with text for a key are named in the result."""
    if isinstance(value, str | bytes | int | float | complex | range | slice | np.generic) or value is None:
        return repr(value).encode(), {}
    if isinstance(value, np.ndarray):
        return (b"", dict(enumerate(value.flat))) if value.dtype.hasobject else (value.tobytes(), {})
    if isinstance(value, list | tuple | set | frozenset):
        return b"", dict(enumerate(sorted(value, key=repr) if isinstance(value, set | frozenset) else value))
    if isinstance(value, Mapping):
        return b"", value if all(map(_is_name, value)) else dict(enumerate(value.items()))
    if isinstance(value, CodeType):
        return value.co_code, dict(enumerate([value.co_names, value.co_consts]))
    if isinstance(value, MethodType):
        return b"", {0: value.__func__, 1: value.__self__}
    if isinstance(value, functools.partial):
        return b"", {0: value.func, 1: value.args, **value.keywords}
    if isinstance(value, FunctionType):
        return b"", _function_parts(value)
    if isinstance(value, ModuleType):
        return b"", _members(value) if _is_users(value) else {}
    if isinstance(value, type):
        return value.__name__.encode(), {0: value.__bases__, **_members(value)} if _is_users(value) else {}
    if hasattr(type(value), "__array__"):  # A pandas table, say.
        with contextlib.suppress(Exception):
            return b"", {0: np.asarray(value)}
    return b"", {0: type(value), **getattr(value, "__dict__", {})}


def _function_parts(function: FunctionType) -> dict[Any, Any]:
    """A library's function is known by its name, and by what it has captured."""
    captured = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            captured[name] = cell.cell_contents
    if is_library(function.__code__.co_filename):
        return {0: function.__qualname__, **captured}
    used = {
        name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__
    }
    return {0: function.__code__, 1: function.__defaults__, 2: function.__kwdefaults__, **captured, **used}


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _members(owner: Any) -> dict[str, Any]:
    return {name: member for name, member in vars(owner).items() if not name.startswith("__")}


def _is_users(owner: Any) -> bool:
    module = inspect.getmodule(owner)
    file = getattr(module, "__file__", None)
    return not is_library(file) if file else module is None or module.__name__ == "__main__"


def _is_name(key: Any) -> bool:
    return isinstance(key, str) and key.isidentifier()
