"""ISAC's Fig. 2: gradient searches on the queue, from random starts."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.papers.base import BLUE, GREEN, ORANGE, Claim, Job, Measured, band, shares
from isac_dist.papers.simulation import Simulation

SEARCHES = (("isac", 0.05), ("is", 0.05), ("is", 0.0025))
ISAC, IS, SLOW_IS = range(3)


@dataclass(frozen=True)
class Search:
    """Results are the true costs [starts, searches, recorded iterations]."""

    NUMBER: ClassVar = 2
    QUICK: ClassVar = {"starts": 6, "iterations": 50}
    starts: int = 150
    iterations: int = 200

    @property
    def _recorded(self) -> Array:
        return np.union1d(np.arange(min(20, self.iterations)), np.arange(self.iterations, 0, -5))

    def jobs(self, seed: int) -> list[Job]:
        return [functools.partial(self._run, seed, runs) for runs in shares(self.starts, 3)]

    def _run(self, seed: int, runs: range) -> Array:
        simulation = Simulation("queue", "isac", seed, batch=100, window=10_000, fresh=0)
        first = np.random.default_rng(seed).uniform(0, 100, self.starts)

        def costs(run: int, algorithm: str, step_size: float) -> Array:
            path = simulation.learn(run, algorithm=algorithm, step_size=step_size, initial=first[run])
            return simulation.costs(
                np.concatenate(list(itertools.islice(path, self.iterations + 1)))[self._recorded]
            )

        return np.array([[costs(run, *search) for search in SEARCHES] for run in runs])

    def claims(self, results: Array) -> list[Claim]:
        excess = Simulation("queue", "isac").percent_above_best(results)
        last = [Measured.median(excess[:, search, -1], "starts") for search in range(len(SEARCHES))]
        return [
            Claim("ISAC converges", "% above the best cost, τ = 0.05", last[ISAC], at_most=1),
            Claim("IS does not", "% above the best cost, τ = 0.05", last[IS], 1),
            Claim("IS is slow at a small step", "% above the best cost, τ = 0.0025", last[SLOW_IS], 1),
            Claim(
                "a similar factor in convergence",
                "slow IS's steps / ISAC's to the same cost",
                Measured.resampled(self._speed_up, excess),
                20,
                40,
            ),
        ]

    def _speed_up(self, excess: Array) -> float:
        """All the slow search's steps, over those that ISAC's mean cost takes to fall as far."""
        mean = excess.mean(axis=0)
        reached = np.flatnonzero(mean[ISAC, 1:] <= mean[SLOW_IS, -1])
        return float(self.iterations / self._recorded[1 + reached[0]]) if len(reached) else 0.0

    def draw(self, results: Array, canvas: Any) -> None:
        simulation = Simulation("queue", "isac")
        plots = canvas.subplots(2, sharex=True, sharey=True)
        best = simulation.model.best(simulation.task.policy)
        means = results.mean(0)
        deviations = results.std(0, ddof=1)
        for axes, other in zip(plots, (IS, SLOW_IS), strict=True):
            for search in (other, ISAC):
                (name, step) = SEARCHES[search]
                mean = means[search]
                deviation = deviations[search]
                label = f"{name.upper()}, τ = {step}"
                colour = (BLUE, ORANGE, GREEN)[search]
                band(axes, self._recorded, mean, mean - deviation, mean + deviation, colour, label)
            axes.axhline(-best.value, color="k", linestyle="--", label="best cost")
            axes.set(ylabel="true cost")
            axes.legend(ncols=3, loc="upper right")
        plots[0].set(title=f"Mean ± one standard deviation of {self.starts} starts")
        plots[1].set(xlabel="gradient steps")
