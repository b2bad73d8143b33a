"""ISAC's Fig. 3: what the estimate of the queue's cost tends to, for each choice of features."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from isac_dist.core.arrays import Array
from isac_dist.offpolicy.counting import Chain
from isac_dist.offpolicy.estimators import td_batch
from isac_dist.offpolicy.lstd import least_norm
from isac_dist.papers.base import BLUE, GREEN, ORANGE, PURPLE, Claim, Job, Measured
from isac_dist.papers.simulation import Simulation

THRESHOLDS = np.linspace(0, 100, 401)
BASES = {"s": "powers:1", "s²": "powers:2,2", "s, s²": "powers:2", "s, s², s³": "powers:3"}


@dataclass(frozen=True)
class Bases:
    """Results are [thresholds, the true cost and then its limit with each basis]. Nothing is simulated."""

    NUMBER: ClassVar = 3
    QUICK: ClassVar[dict[str, int]] = {}

    def jobs(self, seed: int) -> list[Job]:
        return [_limits]

    def claims(self, results: Array) -> list[Claim]:
        true = results[:, 0]
        limits = dict(zip(BASES, results.T[1:], strict=True))

        def lost(basis: str) -> Measured:
            """A constant error would not mislead a search, so it is left out."""
            return Measured.exact(100 * (limits[basis] - true).std() / true.std())

        measure = "% of the cost curve's shape missed"
        return [
            Claim("s² loses much of the structure", measure, lost("s²"), lost("s").value),
            Claim("s is reasonable", measure, lost("s"), at_most=50),
            Claim("s, s², s³ is well chosen", measure, lost("s, s², s³"), at_most=10),
        ]

    def draw(self, results: Array, canvas: Any) -> None:
        axes = canvas.subplots()
        for name, colour, costs in zip(
            ["true cost", *BASES], ("k", ORANGE, GREEN, PURPLE, BLUE), results.T, strict=True
        ):
            least = THRESHOLDS[costs.argmin()]
            style = {"color": colour, "linestyle": "--" if name == "true cost" else "-"}
            axes.plot(THRESHOLDS, costs, label=f"{name}: least at θ = {least:g}", **style)
            axes.plot(least, costs.min(), "o", color=colour)
        axes.set(title="The limit of ISAC's estimate with each basis", xlabel="θ", ylabel="cost")
        axes.legend()


def _limits() -> Array:
    simulation = Simulation("queue", "isac")
    model = simulation.model
    states = simulation.task.policy.observation_space.all_rows()
    bases = [simulation.features(source).function(states, np.zeros(len(states))) for source in BASES.values()]

    def limits(theta: Array) -> list[float]:
        choices = simulation.task.policy.table(theta)
        rewards = (choices * model.rewards).sum(axis=1)
        chain = Chain(sparse.csr_array(model.moves(choices)), rewards, model.starts)
        return [
            -model.starts @ features @ least_norm(td_batch.chain_system(chain, features, 1.0, 1.0))
            for features in bases
        ]

    return np.column_stack([simulation.costs(THRESHOLDS), [limits(theta) for theta in THRESHOLDS[:, None]]])
