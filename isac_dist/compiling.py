"""Numba, behind two functions: `kernel` for this package's loops, `compile_cached` for composed code."""

import hashlib
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import cloudpickle
import numba
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import is_jitted

F = TypeVar("F", bound=Callable[..., Any])

COMPILE_ERRORS = (NumbaError, UnsupportedBytecodeError)
"""What the first call of a function from `compile_cached` raises if Numba cannot compile it."""

_KNOWN_TO_NUMBA = {"numba", "numpy", "scipy", *sys.stdlib_module_names}
_target: Any = None  # Stands for the real function in each copy of `_entry`.


def kernel(function: F) -> F:
    """Compile on first use, and keep the machine code on disk.

    Numba's cache watches one file, so a kernel calls only kernels of its own file. Without fast-math a
    loop rounds the same way whatever the size of its arrays, which repeatable runs rely on.
    """
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def compile_cached(function: F) -> F:
    """Compile a plain function or closure, with every plain function that it calls.

    The machine code is kept on disk under a hash of all that code and of every constant it reads, so a
    second process compiles nothing, and an edit to any helper or constant is never missed.
    """
    copier = _Copier()
    entry = types.FunctionType(_entry.__code__, {"__name__": __name__, "_target": copier.copy(function)})
    entry.__qualname__ = f"compiled_{copier.digest.hexdigest()[:32]}"
    return cast(F, numba.njit(cache=True, nogil=True)(entry))


def _entry(first: Any, *rest: Any) -> Any:
    """A generator should come first: inside a tuple, Numba finds its type far more slowly."""
    return _target(first, *rest)


class _Copier:
    """Makes a compilable copy of a function and of all that it refers to, hashing as it goes."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._copies: dict[Any, Any] = {}

    def copy(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        value = value.py_func if is_jitted(value) else value
        if isinstance(value, types.FunctionType) and not _is_library(value.__module__):
            return self._function(value)
        if isinstance(value, types.ModuleType) and not _is_library(value.__name__):
            module = types.ModuleType(value.__name__)
            vars(module).update(self._namespace(vars(value), names, value))
            return module
        self._hash(value)
        return value

    def _hash(self, constant: Any) -> None:
        try:
            self.digest.update(cloudpickle.dumps(constant))
        except Exception:  # An open file, say. Numba will refuse it too.
            self.digest.update(os.urandom(16))

    def _namespace(self, source: dict[str, Any], names: tuple[str, ...], owner: Any) -> dict[str, Any]:
        if (owner, names) not in self._copies:
            self._copies[owner, names] = {}
            self._copies[owner, names] |= {n: self.copy(source[n], names) for n in names if n in source}
        return dict(self._copies[owner, names])

    def _function(self, function: types.FunctionType) -> Any:
        if function in self._copies:
            self.digest.update(b"%d" % list(self._copies).index(function))
            return self._copies[function]
        codes = list(_codes(function.__code__))
        names = tuple(name for code in codes for name in code.co_names)
        for code in codes:
            constants = [value for value in code.co_consts if not isinstance(value, types.CodeType)]
            self.digest.update(repr((code.co_code, constants, code.co_names, code.co_varnames)).encode())
        self._hash(function.__defaults__)
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        scope: dict[str, Any] = {"__name__": __name__}
        twin = types.FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
        # Users' code keeps Python's IndexError; this package's code checks its own indices.
        ours = (function.__module__ or "").startswith("isac_dist.")
        self._copies[function] = numba.njit(boundscheck=not ours, forceinline=True)(twin)
        scope |= self._namespace(function.__globals__, names, function)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.copy(original.cell_contents, names)
        return self._copies[function]


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _KNOWN_TO_NUMBA


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)
