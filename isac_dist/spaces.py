"""Observations and actions as rows of numbers, whatever Gymnasium space they come from."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from isac_dist.arrays import Array
from isac_dist.errors import InputError

MAX_DEPTH = 16
MAX_WIDTH = 10_000

Description = dict[str, Any]


class Space:
    """A space as plain data, which the store keeps as JSON.

    A value is a row of `width` numbers: the leaves of a Tuple or Dict in order, each flattened.
    `categorical` marks the columns that hold whole numbers from `low` to `high`.
    """

    def __init__(self, description: Description) -> None:
        self.description = description
        leaves = list(_leaves(description))
        self.low = np.array([-np.inf if x is None else x for leaf in leaves for x in leaf["low"]], float)
        self.high = np.array([np.inf if x is None else x for leaf in leaves for x in leaf["high"]], float)
        self.categorical = np.array([leaf["type"] != "box" for leaf in leaves for _ in leaf["low"]], bool)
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
    def of(cls, space: Any) -> "Space":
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
        """Which rows hold a number that is not finite, or a category that the space lacks."""
        bad = ~np.isfinite(rows)
        if self.categorical.any():
            bad |= self.categorical & ((rows < self.low) | (rows > self.high))
        return np.asarray(bad.any(axis=1))

    def flatten(self, value: Any) -> Array:
        """A value as the simulator gives it, as a row."""
        return np.concatenate([np.ravel(leaf) for leaf in _leaf_values(self.description, value)])

    def restore(self, row: Array) -> Any:
        """A row, as the value that the simulator expects."""
        return _restore(self.description, row)[0]

    def mask(self, allowed: Any) -> Array:
        """An `action_mask`, flat or one for each column, as a flag for each choice of each column."""
        flags = np.hstack(allowed) != 0 if self.width > 1 else np.ravel(allowed) != 0
        if self.count is None or len(flags) != self.levels.sum():
            raise InputError(
                f"an action_mask has {len(flags)} entries, for {self.levels.sum()} discrete choices"
            )
        if not np.logical_or.reduceat(flags, np.cumsum(self.levels) - self.levels).all():
            raise InputError("an action_mask allows no action")
        return np.asarray(flags)


def number_at(rows: Array, i: int) -> Any:
    """What `Space.restore` gives for row i of a scalar space, in a form that compiles."""
    return rows[i, 0]


def row_at(rows: Array, i: int) -> Any:
    """The same for any other flat space."""
    return rows[i].copy()


def _describe(space: Any, depth: int) -> Description:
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
            return _leaf("discrete", space, space.start, space.start + space.n - 1)
        case spaces.MultiDiscrete():
            return _leaf("multi-discrete", space, space.start, space.start + space.nvec - 1)
        case spaces.MultiBinary():
            return _leaf("multi-binary", space, np.zeros(space.shape), np.ones(space.shape))
        case spaces.Box():
            return _leaf("box", space, space.low, space.high)
    raise InputError(
        f"the space {space!r} is not supported. Use Gymnasium's Discrete, MultiDiscrete, MultiBinary, "
        "Box, or a Tuple or Dict of them."
    )


def _leaf(kind: str, space: Any, low: Any, high: Any) -> Description:
    def bounds(values: Any) -> list[float | None]:
        # Many environments write "unbounded" as the largest float32.
        return [x if abs(x) < 1e38 else None for x in np.ravel(values).astype(float).tolist()]

    shape = [int(size) for size in space.shape]
    return {"type": kind, "shape": shape, "dtype": space.dtype.name, "low": bounds(low), "high": bounds(high)}


def _leaves(description: Description) -> Iterator[Description]:
    if "parts" not in description:
        yield description
    for part in description.get("parts", ()):
        yield from _leaves(part)


def _leaf_values(description: Description, value: Any) -> Iterator[Any]:
    if "parts" not in description:
        yield value
        return
    for key, part in zip(
        description.get("keys", range(len(description["parts"]))), description["parts"], strict=True
    ):
        yield from _leaf_values(part, value[key])


def _restore(description: Description, row: Array) -> tuple[Any, Array]:
    """The value at the front of `row`, and the rest of the row."""
    if description["type"] == "discrete":
        return int(row[0]), row[1:]
    if "parts" not in description:
        size = len(description["low"])
        return row[:size].astype(description["dtype"]).reshape(description["shape"]), row[size:]
    values = []
    for part in description["parts"]:
        value, row = _restore(part, row)
        values.append(value)
    keys = description.get("keys")
    return (tuple(values) if keys is None else dict(zip(keys, values, strict=True))), row
