"""The keywords that a run varies, and how its first parameters stand for their values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple

from isac_dist.core.errors import InputError, nearest

MAX_NUMBERS = 200

Ranges = Mapping[str, Mapping[str, Any]]
"""As a run's options hold them: for each name, the other fields of a Variable."""


class Variable(NamedTuple):
    """A parameter holds a number itself, and a choice's place among the `choices`."""

    name: str
    low: float = 0
    high: float = 0
    choices: Sequence[Any] = ()
    of: Sequence[Literal["rule", "simulator"]] = ()
    """Who takes the keyword."""
    places: int | None = None
    """The length of a keyword that is a list, a tuple or an array."""
    container: Literal["list", "tuple", "array"] = "list"

    @property
    def ends(self) -> tuple[float, float]:
        """Of a parameter."""
        return (0, len(self.choices) - 1) if self.choices else (self.low, self.high)

    @property
    def is_whole(self) -> bool:
        return all(type(end) is int for end in self.ends)

    def value(self, number: float) -> Any:
        if self.choices:
            return self.choices[round(number)]
        return round(number) if self.is_whole else float(number)

    def number(self, value: Any) -> float:
        if self.choices:
            if value not in self.choices:
                raise InputError(f"{self.name} cannot be {value!r}: it is one of {list(self.choices)}")
            return float(self.choices.index(value))
        return self.checked(value)

    def checked(self, number: Any) -> float:
        low, high = self.ends
        if not (isinstance(number, Real) and low <= float(number) <= high):
            raise InputError(f"{self.name} cannot be {number!r}: it runs from {low} to {high}")
        if self.is_whole and number != math.floor(number):
            raise InputError(f"{self.name} cannot be {number!r}: its range is of whole numbers")
        return float(number)

    def numbers(self, value: Any) -> list[float]:
        """Of the whole keyword. One value stands for each place of a list."""
        values = list(value) if self.places and hasattr(value, "__len__") and type(value) is not str else None
        if values is not None and len(values) != self.places:
            raise InputError(f"{self.name} has {self.places} places, not {len(values)}")
        return [self.number(one) for one in values or [value] * (self.places or 1)]


class Variables:
    def __init__(self, ranges: Ranges | None) -> None:
        self._variables = {name: Variable(name, **fields) for name, fields in (ranges or {}).items()}
        self.columns = [variable for variable in self for _ in range(variable.places or 1)]
        """The variable of each parameter."""
        self.size = len(self.columns)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._variables.values())

    def __bool__(self) -> bool:
        return bool(self._variables)

    @property
    def labels(self) -> list[str]:
        """Of each parameter."""
        return [v.name + f"[{i}]" * bool(v.places) for v in self for i in range(v.places or 1)]

    def named(self, parameters: Any) -> dict[str, Any]:
        """The values, as JSON can hold them."""
        numbers = iter(parameters)
        return {
            v.name: [v.value(next(numbers)) for _ in range(v.places)] if v.places else v.value(next(numbers))
            for v in self
        }

    def keywords(self, parameters: Any, of: str | None = None) -> dict[str, Any]:
        """The values with the types of their defaults: all, or the rule's, or the simulator's."""
        import numpy as np

        containers: dict[str, Any] = {"list": list, "tuple": tuple, "array": np.array}
        named = self.named(parameters)
        return {
            v.name: containers[v.container](named[v.name]) if v.places else named[v.name]
            for v in self
            if of is None or of in v.of
        }

    def changed(self, parameters: Sequence[float], values: Mapping[str, Any]) -> list[float]:
        """These parameters, with some values given anew by name."""
        if unknown := sorted(values.keys() - self._variables.keys()):
            raise InputError(f"the run does not vary {unknown[0]!r}.{nearest(unknown[0], self._variables)}")
        named = self.named(parameters) | dict(values)
        return [number for v in self for number in v.numbers(named[v.name])] + list(parameters[self.size :])
