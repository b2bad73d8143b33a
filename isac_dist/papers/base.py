"""What a figure is, and how a claim is judged."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from isac_dist.core.arrays import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

Job = Callable[[], Array]

BLUE = "#0072b2"
ORANGE = "#d55e00"
GREEN = "#009e73"
PURPLE = "#9467bd"


class Measured(NamedTuple):
    """`spread` says what `low` and `high` are."""

    value: float
    low: float
    high: float
    spread: str

    @classmethod
    def median(cls, values: Array, of: str) -> Measured:
        """With the middle 80% of the values; of fewer than ten, that is all."""
        low, high = quantiles(values, (0.1, 0.9)).tolist()
        share = "80% of" if len(values) >= 10 else "all"
        return cls(float(np.median(values)), low, high, f"{share} {len(values)} {of}")

    @classmethod
    def resampled(cls, statistic: Callable[[Array], Any], runs: Array) -> Measured:
        """A statistic of all the runs, which lie along the first axis, with a bootstrap interval."""
        draws = np.random.default_rng(0).integers(len(runs), size=(1000, len(runs)))
        low, high = quantiles(np.array([statistic(runs[draw]) for draw in draws]), (0.025, 0.975)).tolist()
        return cls(float(statistic(runs)), low, high, "95% bootstrap")

    @classmethod
    def exact(cls, value: float) -> Measured:
        return cls(float(value), float(value), float(value), "exact")


class Claim(NamedTuple):
    """It holds if the value, or with `whole_spread` all its spread, lies from `at_least` to `at_most`."""

    text: str
    measure: str
    measured: Measured
    at_least: float = -math.inf
    at_most: float = math.inf
    whole_spread: bool = False

    def row(self) -> dict[str, Any]:
        bounds = {"at_least": self.at_least, "at_most": self.at_most}
        judged = self.measured[1:3] if self.whole_spread else self.measured[:1]
        return (
            {"claim": self.text, "measure": self.measure, **self.measured._asdict()}
            | {key: bound if math.isfinite(bound) else None for key, bound in bounds.items()}
            | {"whole_spread": self.whole_spread}
            | {"holds": all(self.at_least <= number <= self.at_most for number in judged)}
        )


class Figure(Protocol):
    """A dataclass whose fields are the experiment's sizes. `results` are those of its jobs, concatenated."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    NUMBER: ClassVar[int]
    QUICK: ClassVar[dict[str, int]]
    """The sizes that `--quick` cuts."""

    def jobs(self, seed: int) -> list[Job]: ...

    def claims(self, results: Array) -> list[Claim]: ...

    def draw(self, results: Array, canvas: Canvas) -> None: ...


def quantiles(values: Array, levels: tuple[float, ...]) -> Array:
    """Along the first axis. Each is one of the values, since those of a run that diverged are infinite."""
    return np.asarray(np.quantile(values, levels, axis=0, method="inverted_cdf"))


def shares(count: int, largest: int) -> list[range]:
    """range(count) in pieces."""
    return [range(start, min(start + largest, count)) for start in range(0, count, largest)]


def band(axes: Any, x: Array, centre: Array, low: Array, high: Array, colour: str, label: str) -> None:
    axes.plot(x, centre, color=colour, label=label)
    axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
