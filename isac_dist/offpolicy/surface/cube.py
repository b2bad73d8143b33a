"""The varied numbers as points of the unit cube."""

import copy

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.variables import Variables


class Cube:
    """Points are [n, size]. `unordered` marks the choices, and `least` is each number's smallest move."""

    def __init__(self, variables: Variables) -> None:
        columns = variables.columns
        self.size = variables.size
        self._low, self._high = np.array([column.ends for column in columns], float).T
        self._span = self._high - self._low
        self._whole = np.array([column.is_whole for column in columns])
        self.unordered = np.array([len(column.choices) > 2 for column in columns])
        self.least = self._whole / self._span
        widths = np.where(self.unordered, self._span + 1, 1).astype(int)
        self.owners = np.repeat(np.arange(self.size), widths)
        """The number that each column of `features` describes."""
        self._levels = np.concatenate([np.arange(width) for width in widths])
        self._box = np.zeros(self.size), np.ones(self.size)

    def within(self, low: Array, high: Array) -> Cube:
        """The same, but snapping into these corners, which are widened to whole numbers."""
        cube = copy.copy(self)
        outward = np.floor(low * self._span) / self._span, np.ceil(high * self._span) / self._span
        cube._box = np.where(self._whole, outward[0], low), np.where(self._whole, outward[1], high)
        return cube

    def points(self, parameters: Array) -> Array:
        return np.asarray((parameters[..., : self.size] - self._low) / self._span)

    def parameters(self, points: Array) -> Array:
        """Within their ranges, and whole where they must be."""
        numbers = np.clip(self._low + points * self._span, self._low, self._high)
        return np.asarray(np.where(self._whole, np.rint(numbers) + 0.0, numbers))  # Never −0.

    def snapped(self, points: Array) -> Array:
        return self.points(self.parameters(np.clip(points, *self._box)))

    def uniform(self, count: int, rng: np.random.Generator) -> Array:
        """A whole number's ends are as likely as its other values."""
        return self.snapped(rng.random((count, self.size)) * (1 + self.least) - self.least / 2)

    def features(self, points: Array) -> Array:
        """A number itself, or indicators that put any two choices as far apart as a range's ends."""
        columns = points[:, self.owners]
        indicators = np.rint(columns * self._span[self.owners]) == self._levels
        return np.where(self.unordered[self.owners], indicators / np.sqrt(2), columns)
