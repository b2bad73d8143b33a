"""An (s,S) inventory: Poisson demand, a fixed cost for each order, no lead time, and unmet demand backlogged.

The defaults are an example of Zheng and Federgruen (1991), played for 100 periods from an empty shelf.
"""

import math

import numpy as np
from gymnasium.spaces import Discrete

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import MAX_EPISODE_STEPS
from isac_dist.policies.custom import CustomPolicy
from isac_dist.problems.exact import TabularModel
from isac_dist.problems.simulator import Simulator

LOWEST = -50
HIGHEST = 100  # Of the stock; a backlog beyond LOWEST is lost.
REORDER_WIDTH, LEVEL_WIDTH = 1.0, 2.0  # How far the smooth policy blurs s and S.


def inventory(
    demand: float = 10.0, holding: float = 1.0, backlog: float = 9.0, order: float = 64.0, periods: int = 100
) -> Simulator:
    """The observation is the stock. Action 0 orders nothing; any other raises the stock to that level."""
    if not (0 < demand <= HIGHEST and isinstance(periods, int) and 1 <= periods <= MAX_EPISODE_STEPS):
        raise ValueError(
            f"demand must be above 0 and at most {HIGHEST}, "
            f"and periods a whole number from 1 to {MAX_EPISODE_STEPS:,}"
        )

    def reset(rng: np.random.Generator) -> int:
        return 0

    def step(stock: int, level: int, rng: np.random.Generator) -> tuple[int, float, bool]:
        ordered = level > 0 and level > stock
        stock = max((level if ordered else stock) - rng.poisson(demand), LOWEST)
        return stock, -(order * ordered + holding * max(stock, 0) + backlog * max(-stock, 0)), False

    stocks = np.arange(LOWEST, HIGHEST + 1)
    levels = np.arange(HIGHEST + 1)
    chances = np.exp([k * math.log(demand) - demand - math.lgamma(k + 1) for k in range(len(stocks))])
    after_demand = np.tril(chances[stocks[:, None] - stocks])
    after_demand[:, 0] += 1 - after_demand.sum(axis=1)
    period_cost = after_demand @ (holding * stocks.clip(0) + backlog * (-stocks).clip(0))
    ordered = (levels > 0) & (levels > stocks[:, None])
    raised = np.where(ordered, levels, stocks[:, None]) - LOWEST
    starts = 1.0 * (stocks == 0)
    return Simulator(
        reset,
        step,
        observation_space=Discrete(len(stocks), start=LOWEST),
        action_space=Discrete(len(levels)),
        max_steps=periods,
        costs=True,
        starts=starts,
        defaults={"policy": f"{__name__}:smooth_reorder"},
        exact=TabularModel(after_demand[raised], -(order * ordered + period_cost[raised]), starts, periods),
        compiled=True,
    )


def _sample(parameters: Array, stock: int, rng: np.random.Generator) -> int:
    if stock > rng.logistic(parameters[0] + 0.5, REORDER_WIDTH):
        return 0
    return min(max(round(rng.logistic(parameters[1], LEVEL_WIDTH)), 1), HIGHEST)


def _log_prob(parameters: Array, stock: int, level: int) -> float:
    shortfall = (parameters[0] + 0.5 - stock) / REORDER_WIDTH
    if level == 0:
        return _log_sigmoid(-shortfall)
    # σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), and the two end levels take their whole tails.
    below = _log_sigmoid((level + 0.5 - parameters[1]) / LEVEL_WIDTH) if level < HIGHEST else 0.0
    above = _log_sigmoid((parameters[1] - level + 0.5) / LEVEL_WIDTH) if level > 1 else 0.0
    between = math.log1p(-math.exp(-1 / LEVEL_WIDTH)) if 1 < level < HIGHEST else 0.0
    return _log_sigmoid(shortfall) + below + above + between


def _log_sigmoid(x: float) -> float:
    return min(x, 0.0) - math.log1p(math.exp(-abs(x)))


smooth_reorder = CustomPolicy(_sample, _log_prob, initial=(10.0, 20.0), compiled=True)
"""The parameters are (s, S), each blurred by logistic noise."""
