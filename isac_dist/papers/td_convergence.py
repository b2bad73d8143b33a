"""The TD paper's Fig. 3: two of the gridworld's weights, under the halving schedule."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.papers.base import BLUE, ORANGE, Claim, Job, Measured, quantiles
from isac_dist.papers.simulation import Simulation
from isac_dist.problems.gridworld import td_error, td_limit

LAMBDA = 0.9
_BATCH = 1000
_SHOWN = {"leftmost": (13, ORANGE), "rightmost": (25, BLUE)}  # The outer stripes of the action down.


@dataclass(frozen=True)
class Convergence:
    """Results are [runs, updates + 1, weights]. The paper has one run; the others give the spread."""

    NUMBER: ClassVar = 3
    QUICK: ClassVar = {"runs": 2, "episodes": 100_000}
    runs: int = 5
    episodes: int = 1_000_000

    def jobs(self, seed: int) -> list[Job]:
        return [functools.partial(self._run, seed, run) for run in range(self.runs)]

    def _run(self, seed: int, run: int) -> Array:
        simulation = Simulation(
            "gridworld", "td", seed, batch=_BATCH, lambda_=LAMBDA, step_size=2.0**-12, halving=10**6
        )
        return np.array([list(itertools.islice(simulation.learn(run), self.episodes // _BATCH + 1))])

    def claims(self, results: Array) -> list[Claim]:
        limit = td_limit(LAMBDA)
        last = results[:, -1]
        outer = [
            Claim(
                f"the {name} weight converges",
                f"% away from its limit, {limit[place]:.4f}",
                Measured.median(100 * np.abs(last[:, place] / limit[place] - 1), "runs"),
                at_most=10,
            )
            for name, (place, _) in _SHOWN.items()
        ]
        errors = Measured.median(100 * td_error(last, limit) / td_error(0 * limit, limit), "runs")
        return [*outer, Claim("so do all the weights", "% of the first RMS error left", errors, at_most=10)]

    def draw(self, results: Array, canvas: Any) -> None:
        axes = canvas.subplots()
        limit = td_limit(LAMBDA)
        thousands = np.arange(results.shape[1]) * _BATCH / 1000
        for name, (place, colour) in _SHOWN.items():
            axes.plot(thousands, results[0, :, place], color=colour, label=f"{name} stripe, action down")
            low, high = quantiles(results[:, :, place], (0, 1))
            axes.fill_between(thousands, low, high, color=colour, alpha=0.2, linewidth=0)
            line = axes.axhline(limit[place], color="k", linestyle="--")
        line.set_label("limits")
        title = f"The first run, and the range of {self.runs} runs"
        axes.set(title=title, xlabel="thousands of episodes", ylabel="weight")
        axes.legend()
