"""ISAC's Fig. 1: the queue's cost at every θ, estimated from episodes of random policies."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Episodes
from isac_dist.offpolicy.estimators import importance
from isac_dist.offpolicy.estimators.isac import isac, window_starts, window_systems
from isac_dist.offpolicy.lstd import Lstd
from isac_dist.offpolicy.window import Window
from isac_dist.papers.base import BLUE, GREEN, ORANGE, Claim, Job, Measured, shares
from isac_dist.papers.simulation import Simulation

THRESHOLDS = np.linspace(0, 100, 41)
NORMALISED, PRINTED, STATED, IS_GRADIENT, ISAC_GRADIENT = range(5)
_CURVES = (
    (NORMALISED, ORANGE, "normalised IS"),
    (PRINTED, GREEN, "ISAC, starts from the set (Eq. 19)"),
    (STATED, BLUE, "ISAC, known start distribution"),
)
_SETS_OF_A_JOB = 20


@dataclass(frozen=True)
class Estimates:
    """Results are [sets, thresholds, estimates]."""

    NUMBER: ClassVar = 1
    QUICK: ClassVar = {"sets": 20, "episodes": 1000}
    sets: int = 400
    episodes: int = 10_000

    def jobs(self, seed: int) -> list[Job]:
        return [functools.partial(self._run, seed, sets) for sets in shares(self.sets, _SETS_OF_A_JOB)]

    def _run(self, seed: int, sets: range) -> Array:
        """Each episode of a set has its own θ. These sets share theirs, so each policy is set up once."""
        simulation = Simulation("queue", "isac", seed)
        count = len(sets)
        behaviours = dict(
            enumerate(np.random.default_rng([seed, sets.start]).uniform(0, 100, (self.episodes, 1)))
        )
        played = [
            simulation.play(theta, sets.start, range(version * count, (version + 1) * count), version)
            for version, theta in behaviours.items()
        ]
        window = Window(simulation.task.policy, self.episodes)
        lstd = Lstd(simulation.features("powers:3"), 1.0, 1.0)
        results = []
        for place in range(count):
            window.extend(Episodes.join([own.part(place, place + 1) for own in played]), behaviours)
            results.append(_estimates(window, lstd, simulation.task.stated_starts))
        return np.array(results)

    def claims(self, results: Array) -> list[Claim]:
        variances = results.var(axis=0, ddof=1)
        text = "20 to 40 times less variance"

        def ratio(above: int, below: int) -> Measured:
            return Measured.median(variances[:, above] / variances[:, below], "θs")

        return [
            Claim(text, "normalised IS / ISAC, known starts", ratio(NORMALISED, STATED), 20, 40),
            Claim(text, "normalised IS / ISAC, Eq. 19 as printed", ratio(NORMALISED, PRINTED), 20, 40),
            Claim("a steadier gradient", "variance of Eq. 9 / Eq. 18", ratio(IS_GRADIENT, ISAC_GRADIENT), 1),
        ]

    def draw(self, results: Array, canvas: Any) -> None:
        upper, lower = canvas.subplots(2, sharex=True)
        means = results.mean(axis=0)
        deviations = results.std(axis=0, ddof=1)
        for column, colour, label in _CURVES:
            upper.plot(THRESHOLDS, results[0, :, column], color=colour, label=label)
            for sign in (-1, 1):
                lower.plot(THRESHOLDS, means[:, column] + sign * deviations[:, column], color=colour)
        true = Simulation("queue", "isac").costs(THRESHOLDS)
        for axes in (upper, lower):
            axes.plot(THRESHOLDS, true, "k--", label="true cost")
        upper.set(title=f"One set of {self.episodes:,} episodes", ylabel="cost")
        lower.set(title=f"Mean ± one standard deviation of {self.sets} sets", xlabel="θ", ylabel="cost")
        lower.legend(*upper.get_legend_handles_labels(), loc="upper center", fontsize="small")


def _estimates(window: Window, lstd: Lstd, stated: Array | None) -> Array:
    returns = window.episodes.returns()
    systems = window_systems(window, lstd)
    starts = [window_starts(window, lstd.features, known) for known in (None, stated)]
    rows = []
    for theta in THRESHOLDS:
        log_weights, scores = window.weigh(theta[None])
        printed, known = (isac(log_weights, systems, first) for first in starts)
        values = importance.weighted(log_weights, returns).value, printed.value, known.value
        gradients = (
            scores.pull(of.sensitivity)[0] for of in (importance.ordinary(log_weights, returns), printed)
        )
        rows.append([*values, *gradients])
    return -np.array(rows)
