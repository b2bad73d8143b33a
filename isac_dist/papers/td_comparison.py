"""The TD paper's Fig. 4: its algorithm against the naive one, at fixed step sizes."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.learners.td.learner import task_features
from isac_dist.offpolicy.estimators import td
from isac_dist.offpolicy.lstd import Transitions
from isac_dist.papers.base import BLUE, ORANGE, Claim, Job, Measured, band, quantiles, shares
from isac_dist.papers.simulation import Simulation
from isac_dist.papers.td_convergence import LAMBDA
from isac_dist.problems.gridworld import td_error, td_limit

EXPONENTS = np.arange(-12, -18, -1)
PAPER, NAIVE = range(2)
_SAVED_EVERY, _AVERAGED = 100, 10
_FIRST_RUN = 1000  # Apart from the runs of Fig. 3.


@dataclass(frozen=True)
class StepSizes:
    """Results are errors [runs, algorithms, step sizes]. Within a run, all learn from the same episodes."""

    NUMBER: ClassVar = 4
    QUICK: ClassVar = {"runs": 6, "episodes": 20_000}
    runs: int = 50
    episodes: int = 100_000
    slip: float = 0.0

    def jobs(self, seed: int) -> list[Job]:
        return [functools.partial(self._run, seed, _FIRST_RUN + run) for run in range(self.runs)]

    def _run(self, seed: int, run: int) -> Array:
        simulation = Simulation("gridworld", "td", seed, arg={"slip": self.slip})
        policy = simulation.task.policy
        options = simulation.task.options
        features = task_features(simulation.task)
        target = policy.bind(np.array(options.target), False)[1]
        behaviour = simulation.task.behaviours("behaviour")[0]
        weights = np.zeros((2, len(EXPONENTS), features.size))
        saved = []
        settling = self.episodes - _SAVED_EVERY * _AVERAGED
        last = [
            range(settling + part.start, settling + part.stop)
            for part in shares(self.episodes - settling, _SAVED_EVERY)
        ]
        for numbers in shares(settling, 1000) + last:
            episodes = simulation.play(behaviour, run, numbers)
            matrix = features.function(episodes.observations, episodes.actions[:, 0], episodes.times)
            steps = Transitions(matrix, episodes.rewards, episodes.offsets)
            order = np.arange(len(episodes))
            ratios = np.exp(target(episodes.decisions) - episodes.log_probs)
            corrected = td.corrections(ratios, episodes.decisions.first * 1.0, episodes.offsets)
            for rows, variant in zip(weights, (corrected, corrected.naive(episodes.offsets)), strict=True):
                for row, step_size in zip(rows, 2.0**EXPONENTS, strict=True):
                    row[:] = td.sweep(row, steps, variant, 1.0, LAMBDA, np.full(len(order), step_size), order)
            saved.append(weights.copy())
        return np.asarray(
            td_error(np.array(saved[-_AVERAGED:]), td_limit(LAMBDA, self.slip)).mean(axis=0)[None]
        )

    def claims(self, results: Array) -> list[Claim]:
        def ratio(average: Any, step: int | slice) -> Measured:
            def statistic(runs: Array) -> Any:
                errors = average(runs, axis=0)[:, step]
                return errors[NAIVE].min() / errors[PAPER].min()

            return Measured.resampled(statistic, results)

        steps: dict[str, int | slice] = {f"α = 2^{power}": step for step, power in enumerate(EXPONENTS)}
        return [
            Claim(
                "significantly lower error",
                f"naive / paper's, {name}, {at}",
                ratio(average, step),
                1,
                whole_spread=True,
            )
            for name, average in (("mean", np.mean), ("median", np.median))
            for at, step in (steps | {"each at its best α": slice(None)}).items()
        ]

    def draw(self, results: Array, canvas: Any) -> None:
        axes = canvas.subplots()
        limit = td_limit(LAMBDA, self.slip)
        for algorithm, colour, name in ((NAIVE, ORANGE, "naive"), (PAPER, BLUE, "the paper's")):
            median = np.median(results[:, algorithm], 0)
            (low, high) = quantiles(results[:, algorithm], (0.1, 0.9))
            band(axes, EXPONENTS, median, low, high, colour, f"{name}: median, middle 80%")
            axes.plot(
                EXPONENTS, results[:, algorithm].mean(axis=0), "o:", color=colour, label=f"{name}: mean"
            )
        axes.axhline(td_error(0 * limit, limit), color="k", linestyle="--", label="weights of zero")
        title = f"{self.runs} runs of {self.episodes:,} episodes"
        axes.set(title=title, xlabel="log₂ α", ylabel="RMS error of the weights", yscale="log")
        axes.legend()
