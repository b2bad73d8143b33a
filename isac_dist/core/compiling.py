"""Numba, behind two functions: `kernel` for this package's loops, `compile_function` for composed code.

Numba's arithmetic is not Python's: whole numbers wrap at 64 bits, and many errors pass in silence. So users'
code is compiled only where they ask for it, and is then compared with Python as it runs.
"""

import contextlib
import hashlib
import re
import sys
import threading
import time
import types
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import cloudpickle
import numba
import numpy as np
from numba.core import event
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import is_jitted

from isac_dist.core.errors import IsacError, is_library

TOLERANCE = 1e-6
"""The relative difference from Python that counts as rounding: about ten units in a float32's last place."""

_KNOWN_TO_NUMBA = {"numba", "numpy", "scipy", *sys.stdlib_module_names}
_PACKAGE = Path(__file__).parents[1]
_target: Any = None  # Stands for the real function in each copy of `_entry`.


class CompilingError(IsacError):
    """Code with `compiled=True` that cannot be compiled, or that compiling changes. It blames no episode."""


def differs(what: str, difference: str) -> CompilingError:
    return CompilingError(
        f"compiling changes what {what} does: {difference}. Compiled whole numbers wrap at 64 bits, and some "
        "errors pass in silence. Remove compiled=True to run it as Python."
    )


@contextlib.contextmanager
def refusal_explained(what: str) -> Iterator[None]:
    """Around calls of a function from `compile_function`, the first of which compiles it."""
    try:
        yield
    except (NumbaError, UnsupportedBytecodeError) as error:
        lines = re.sub(r"\x1b\[[\d;]*m", "", str(error)).splitlines()  # Without Numba's colours.
        reason = next((line for line in lines if line.strip() and "nopython mode pipeline" not in line), "")
        place = re.search(r'File "(.+)", line (\d+)', "\n".join(lines))
        where = f" ({Path(place[1]).name}, line {place[2]})" if place else ""
        raise CompilingError(
            f"{what} cannot be compiled. Numba says: {reason.strip().rstrip('.:')}{where}. "
            "Remove compiled=True to run it as Python."
        ) from error


class Allowance:
    """The time that comparing with Python may take: a little at once, then a share of what passes."""

    AT_ONCE = 0.2  # Seconds: a tenth of what compiling takes, and enough for some 20,000 quick steps.
    SHARE = 0.05

    def __init__(self) -> None:
        self._seconds = self.AT_ONCE
        self._counted = time.perf_counter()

    @property
    def seconds(self) -> float:
        """What is left now. It is negative while a long comparison is being paid off."""
        now = time.perf_counter()
        self._seconds = min(self._seconds + self.SHARE * (now - self._counted), self.AT_ONCE)
        self._counted = now
        return self._seconds

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._seconds -= time.perf_counter() - began


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use, and keep the machine code on disk.

    Numba's cache watches one file, so a kernel calls only kernels of its own file. Without fast-math a
    loop rounds the same way whatever the size of its arrays, which repeatable runs rely on.
    """
    return cast(F, _kept(numba.njit(nogil=True, error_model="numpy")(function)))


def compile_function[F: Callable[..., Any]](function: F) -> F:
    """Compile a plain function or closure, with every plain function that it calls.

    If it is all this package's code and plain numbers, the machine code is kept on disk under a hash of
    them, so that a second process compiles nothing. Nothing of users' is kept, so no edit can be missed.
    """
    copier = _Copier()
    entry = types.FunctionType(_entry.__code__, {"__name__": __name__, "_target": copier.copy(function)})
    entry.__qualname__ = f"compiled_{copier.digest.hexdigest()[:32]}"
    compiled = numba.njit(nogil=True)(entry)
    return cast(F, _kept(compiled) if copier.hashed_all else compiled)


def is_ours(function: Any) -> bool:
    """Whether it is a function of this package, whose compiled form the tests compare with Python."""
    is_plain = isinstance(function, types.FunctionType)
    return is_plain and Path(function.__code__.co_filename).is_relative_to(_PACKAGE)


def _kept(compiled: Any) -> Any:
    with contextlib.suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        compiled.enable_caching()
    return compiled


def _entry(first: Any, *rest: Any) -> Any:
    """A generator should come first: inside a tuple, Numba finds its type far more slowly."""
    return _target(first, *rest)


class _Copier:
    """Makes a compilable copy of a function and of all that it refers to, hashing as it goes."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.hashed_all = True
        """Whether the digest stands for everything that the machine code depends on."""
        self._copies: dict[Any, Any] = {}

    def copy(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        value = value.py_func if is_jitted(value) else value
        if isinstance(value, types.FunctionType) and not _is_library(value.__module__):
            return self._function(value)
        if isinstance(value, types.ModuleType) and not _is_library(value.__name__):
            self.hashed_all = False
            module = types.ModuleType(value.__name__)
            vars(module).update(self._namespace(vars(value), names, value))
            return module
        self._hash(value)
        return value

    def _hash(self, constant: Any) -> None:
        if _is_plain(constant):
            self.digest.update(cloudpickle.dumps(constant))
        else:
            self.hashed_all = False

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
        ours = is_ours(function)
        self.hashed_all &= ours
        # Users' code keeps Python's IndexError; this package's code checks its own indices.
        self._copies[function] = numba.njit(boundscheck=not ours, forceinline=True)(twin)
        scope |= self._namespace(function.__globals__, names, function)
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.copy(original.cell_contents, names)
        return self._copies[function]


def _is_plain(constant: Any) -> bool:
    """Whether its pickle holds all that there is to it, as that of an enum's member does not."""
    if type(constant) is tuple:
        return all(map(_is_plain, constant))
    if isinstance(constant, types.ModuleType):
        return _is_library(constant.__name__)
    return type(constant) in (type(None), bool, int, float, np.ndarray) or isinstance(constant, np.generic)


def _is_library(module: str | None) -> bool:
    """A user's file may have a library's name."""
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    return (module or "").partition(".")[0] in _KNOWN_TO_NUMBA and (file is None or is_library(file))


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


class _CompileClock(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self.seconds = 0.0
        """So far in this process."""
        self._depths: Counter[int] = Counter()

    def is_at_work(self, thread: int) -> bool:
        return self._depths[thread] > 0

    def on_start(self, _: object) -> None:
        self._enter(1)

    def on_end(self, _: object) -> None:
        self._enter(-1)

    def _enter(self, levels: int) -> None:
        thread = threading.get_ident()
        if not self._depths[thread]:
            self._began = time.perf_counter()
        self._depths[thread] += levels
        if not self._depths[thread]:
            self.seconds += time.perf_counter() - self._began


compiler = _CompileClock()
event.register("numba:compiler_lock", compiler)


def working_seconds() -> float:
    """A clock that leaves compiling out."""
    return time.perf_counter() - compiler.seconds
