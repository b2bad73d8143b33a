"""Observations and actions as rows of numbers, whatever Gymnasium space they come from."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.description import SpaceDescription
from isac_dist.core.errors import InputError

MAX_DEPTH = 16
MAX_WIDTH = 10_000
MAX_EXACT = 2**53 - 1  # Up to here, a float64 tells every whole number from its neighbours.
MASK = "action_mask"


class Integers(np.ndarray[Any, Any]):
    """An int64 array whose elements come out as Python's ints, so that `3 ** action[0]` cannot overflow."""

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return item.item() if isinstance(item, np.generic) else item

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        """What is computed from it is an ordinary array."""
        return np.asarray(array)[()] if return_scalar else np.asarray(array)


class _Leaf(NamedTuple):
    """A part of a space that has no parts. `path` is the keys that lead to it."""

    path: tuple[Any, ...]
    description: SpaceDescription
    columns: slice
    whole: bool

    def within(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value


class Space:
    """A space as plain data, which the store keeps as JSON.

    A value is a row of `width` numbers: the leaves of a Tuple or Dict in order, each flattened.
    `categorical` marks the columns that hold whole numbers from `low` to `high`, which are choices.
    `whole` marks those, and also the quantities of a Box of whole numbers.
    """

    def __init__(self, description: SpaceDescription) -> None:
        self.description = description
        self._leaves = list(_leaves(description))
        leaves = [leaf.description for leaf in self._leaves]
        self.low = np.array([-np.inf if x is None else x for leaf in leaves for x in leaf["low"]], float)
        self.high = np.array([np.inf if x is None else x for leaf in leaves for x in leaf["high"]], float)
        self.categorical = np.array([leaf["type"] != "box" for leaf in leaves for _ in leaf["low"]], bool)
        self.whole = np.array([leaf.whole for leaf in self._leaves for _ in leaf.description["low"]], bool)
        self.width = len(self.low)
        self.scalar: bool = description["type"] == "discrete"
        self.nested = "parts" in description
        self.flat = not self.nested and len(description["shape"]) <= 1
        self.dtype = np.result_type(np.int8, *(leaf["dtype"] for leaf in leaves))
        if self.dtype.kind != "f":
            self.dtype = np.dtype(np.int64)
        elif self.dtype != np.float64:
            self.dtype = np.dtype(np.float32)

    @classmethod
    def of(cls, space: Any) -> Space:
        """From a Gymnasium space."""
        described = cls(_describe(space, 0))
        if not 1 <= described.width <= MAX_WIDTH:
            raise InputError(f"a space must hold 1 to {MAX_WIDTH:,} numbers, not {described.width:,}")
        return described

    @cached_property
    def levels(self) -> Array:
        """How many values each categorical column takes."""
        return np.asarray((self.high - self.low + 1)[self.categorical], np.int64)

    @cached_property
    def count(self) -> int | None:
        """How many values the space has, if it is finite."""
        return math.prod(self.levels.tolist()) if self.categorical.all() else None

    def label(self, column: int, whole: str) -> str:
        """A column's name: its keys, or else its place in the `whole`."""
        leaf = next(leaf for leaf in self._leaves if column < leaf.columns.stop)
        keys = [*leaf.path, *[column - leaf.columns.start] * (len(leaf.description["low"]) > 1)]
        first = keys.pop(0) if keys and isinstance(keys[0], str) else whole
        return first + "".join(f"[{key}]" for key in keys)

    def index(self, rows: Array) -> Array:
        """Each row's place among all combinations of the categorical columns, the last varying fastest."""
        index = np.zeros(len(rows), np.int64)
        for column, levels in zip(np.flatnonzero(self.categorical), self.levels, strict=True):
            index *= levels
            index += rows[:, column].astype(np.int64, copy=False) - int(self.low[column])
        return index

    def all_rows(self) -> Array:
        """Every value of a finite space, in the order of `index`."""
        return np.ascontiguousarray(
            np.indices(self.levels.tolist()).reshape(self.width, -1).T + self.low, np.int64
        )

    def outside(self, rows: Array) -> Array:
        """Which rows hold a category that the space lacks, or a number that its dtype cannot hold."""
        least, most = self._limits
        return np.asarray(~((rows >= least) & (rows <= most)).all(axis=1))

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        least, most = np.empty((2, self.width))
        for leaf in self._leaves:
            dtype = np.dtype(leaf.description["dtype"])
            if dtype.kind == "b":
                least[leaf.columns], most[leaf.columns] = 0, 1
            else:
                limits: Any = np.iinfo(dtype) if leaf.whole else np.finfo(dtype)
                least[leaf.columns], most[leaf.columns] = limits.min, limits.max
        least, most = np.where(self.categorical, (self.low, self.high), (least, most))
        if self.dtype.kind == "f":
            least, most = np.where(self.whole, np.clip((least, most), -MAX_EXACT, MAX_EXACT), (least, most))
        return least, most

    def flatten(self, value: Any, what: str = "the observation") -> Array:
        """A value as users' code gives it, as a row. Raises an InputError if a row would change it."""
        row = np.empty(self.width, self.dtype)
        for leaf in self._leaves:
            try:
                row[leaf.columns] = _numbers(leaf, leaf.within(value), what)
            except InputError:
                raise
            except TypeError, ValueError, LookupError, OverflowError:
                raise InputError(f"{what} {value!r:.100} does not have the form of its space") from None
        return row

    def writer(self, rows: Array, what: str = "the observation") -> Callable[[int, Any], None]:
        """`write(i, value)` sets row i to `flatten(value)`, by a short way if it needs no check."""
        flatten = self.flatten
        shape = (self.width,) if self.flat else None
        types = {int, np.int64} if self.whole.any() else {int, np.int64, float, np.float64, np.float32}
        kinds = "bi" if self.whole.any() else "bif"
        cells = rows[:, 0]

        def write(i: int, value: Any) -> None:
            kind = type(value)
            if kind in types and shape == (1,):
                cells[i] = value
            elif (kind is np.ndarray and value.shape == shape and value.dtype.kind in kinds) or (
                kind in (tuple, list) and (len(value),) == shape and types.issuperset(map(type, value))
            ):
                rows[i] = value
            else:
                rows[i] = flatten(value, what)

        return write

    def restore(self, row: Array) -> Any:
        """A row, as the value that a Gymnasium environment expects: arrays have the space's own dtypes."""
        return _nested(self.description, (_restored(leaf, row) for leaf in self._leaves))

    def plain(self, row: Array) -> Any:
        """A row, as users' functions get it: like `restore`, but with no narrow type to overflow or round."""
        return _nested(self.description, (_widened(leaf, row) for leaf in self._leaves))

    def reader(self, plain: bool = True) -> Callable[[Array, int], Any]:
        """`read(rows, i)` is `plain` or `restore` of row i, the quickest way."""
        if self.scalar:
            return lambda rows, i: int(rows.item(i))
        convert = self.plain if plain else self.restore
        if self.nested or self.description["shape"] != [self.width] or (plain and self.whole.any()):
            return lambda rows, i: convert(rows[i])
        dtype = np.dtype(float if plain else self.description["dtype"])
        return lambda rows, i: rows[i].astype(dtype)

    def compilable_reader(self) -> Callable[[Array, int], Any]:
        """`reader()` of a flat space, in a form that compiles."""
        if not self.description["shape"]:
            return _number_at
        return _integers_at if self.whole.any() else _floats_at

    def mask(self, allowed: Any) -> Array:
        """An `action_mask`, flat or in parts as the action is, as a flag for each choice of each column."""
        if type(allowed) is np.ndarray and allowed.dtype != object:
            flags = allowed.ravel() != 0
        else:
            flags = np.concatenate([np.zeros(0), *_mask_parts(allowed, self.description)]) != 0
        if len(flags) != self._choices or not self._choices:
            raise InputError(f"an action_mask has {len(flags)} entries, for {self._choices} discrete choices")
        if np.count_nonzero(np.logical_or.reduceat(flags, self.first_choices)) < len(self.levels):
            raise InputError("an action_mask allows no action")
        return np.asarray(flags)

    def joint_mask(self, observation: Any, others: list[Any]) -> Array | None:
        """What all of the `others` allow, and the observation's own `action_mask`. None without any mask."""
        if self._choices and isinstance(observation, Mapping) and MASK in observation:
            others = [*others, observation[MASK]]
        if len(others) < 2:
            return self.mask(others[0]) if others else None
        return self.mask(np.logical_and.reduce([self.mask(allowed) for allowed in others]))

    @cached_property
    def first_choices(self) -> Array:
        """Where each categorical column's flags begin in a mask."""
        return np.asarray(np.cumsum(self.levels) - self.levels)

    @cached_property
    def _choices(self) -> int:
        return int(self.levels.sum())


def _number_at(rows: Array, i: int) -> Any:
    return rows[i, 0]


def _integers_at(rows: Array, i: int) -> Any:
    return rows[i].copy()


def _floats_at(rows: Array, i: int) -> Any:
    return rows[i].astype(np.float64)


def _describe(space: Any, depth: int) -> SpaceDescription:
    from gymnasium import spaces

    if depth > MAX_DEPTH:
        raise InputError(f"a space is nested more than {MAX_DEPTH} levels deep")
    match space:
        case spaces.Tuple():
            return {"type": "tuple", "parts": [_describe(part, depth + 1) for part in space.spaces]}
        case spaces.Dict():
            parts = [_describe(part, depth + 1) for part in space.spaces.values()]
            return {"type": "dict", "keys": list(space.spaces), "parts": parts}
        case spaces.Discrete():
            return leaf_description("discrete", space.dtype.name, space.start, space.start + space.n - 1)
        case spaces.MultiDiscrete():
            return leaf_description(
                "multi-discrete", space.dtype.name, space.start, space.start + space.nvec - 1
            )
        case spaces.MultiBinary():
            return leaf_description(
                "multi-binary", space.dtype.name, np.zeros(space.shape), np.ones(space.shape)
            )
        case spaces.Box():
            return leaf_description("box", space.dtype.name, space.low, space.high)
    raise InputError(
        f"the space {space!r} is not supported. Use Gymnasium's Discrete, MultiDiscrete, MultiBinary, "
        "Box, or a Tuple or Dict of them."
    )


def leaf_description(kind: str, dtype: str, low: Any, high: Any) -> SpaceDescription:
    """The bounds have the space's shape. Many environments write "unbounded" as the largest float32."""
    if (size := np.size(low)) > MAX_WIDTH:
        raise InputError(f"a space must hold 1 to {MAX_WIDTH:,} numbers, not {size:,}")
    least, most = (
        [x if abs(x) < 1e38 else None for x in np.ravel(end).astype(float).tolist()] for end in (low, high)
    )
    return {"type": kind, "shape": list(np.shape(low)), "dtype": dtype, "low": least, "high": most}


def _leaves(description: SpaceDescription, path: tuple[Any, ...] = (), start: int = 0) -> Iterator[_Leaf]:
    if "parts" not in description:
        whole = description["type"] != "box" or np.dtype(description["dtype"]).kind != "f"
        yield _Leaf(path, description, slice(start, start + len(description["low"])), whole)
    for key, part in _parts(description):
        for leaf in _leaves(part, (*path, key), start):
            start = leaf.columns.stop
            yield leaf


def _parts(description: SpaceDescription) -> list[tuple[Any, SpaceDescription]]:
    parts = description.get("parts", ())
    return list(zip(description.get("keys", range(len(parts))), parts, strict=True))


def _numbers(leaf: _Leaf, value: Any, what: str) -> Array:
    numbers = np.asarray(value).ravel()
    size = len(leaf.description["low"])
    if numbers.dtype.kind in "biufO" and len(numbers) == size:
        if not leaf.whole or numbers.dtype.kind in "bi":
            return numbers
        if all(x % 1 == 0 and abs(x) < 2**63 for x in numbers.tolist()):
            return numbers
        fault = f"has {value!s:.100} where its space has only whole numbers, of up to 64 bits"
    elif len(numbers) == size:
        fault = f"has {value!r:.100} where its space has numbers"
    else:
        fault = f"has {len(numbers)} numbers, but its space {size}"
    raise InputError(f"{what}{''.join(f'[{key!r}]' for key in leaf.path)} {fault}")


def _restored(leaf: _Leaf, row: Array) -> Any:
    if leaf.description["type"] == "discrete":
        return int(row[leaf.columns.start])
    return row[leaf.columns].astype(leaf.description["dtype"]).reshape(leaf.description["shape"])


def _widened(leaf: _Leaf, row: Array) -> Any:
    if not leaf.description["shape"]:
        return (int if leaf.whole else float)(row[leaf.columns.start])
    values = row[leaf.columns].reshape(leaf.description["shape"])
    if leaf.description["dtype"] == "bool":
        return values.astype(bool)
    return values.astype(np.int64).view(Integers) if leaf.whole else values.astype(float)


def _nested(description: SpaceDescription, leaves: Iterator[Any]) -> Any:
    """The values of the leaves, in the tuples and dicts of the space."""
    if "parts" not in description:
        return next(leaves)
    values = {key: _nested(part, leaves) for key, part in _parts(description)}
    return values if "keys" in description else tuple(values.values())


def _mask_parts(allowed: Any, description: SpaceDescription) -> Iterator[Array]:
    """As in Gymnasium's `sample`, a Dict's mask may be a dict, and None stands for a part with no choices."""
    if isinstance(allowed, Mapping):
        for key, part in _parts(description):
            yield from _mask_parts(allowed.get(key), part)
    elif isinstance(allowed, list | tuple | np.ndarray) and len(allowed) and not np.isscalar(allowed[0]):
        parts = dict(_parts(description))
        for i, part_mask in enumerate(allowed):
            yield from _mask_parts(part_mask, parts.get(i, {}))
    elif allowed is not None:
        yield np.ravel(allowed)
