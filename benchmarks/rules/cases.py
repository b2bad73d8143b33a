"""The cases, in two halves that were fixed before any tuning, and their judge.

A case's cost is the mean of JUDGED replications, whose luck is the same for all settings. Its optimum is the
best that a long pattern search finds on those; `python -m benchmarks.rules.cases` finds them again.
"""

import functools
import json
import math
import os
from pathlib import Path

import numpy as np
from scipy.stats import norm

from benchmarks.rules import events, loops
from isac_dist.core.variables import Variables
from isac_dist.learners.auto.search.moves import climb
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.options.ranges import ranges
from isac_dist.problems import keywords
from isac_dist.problems.models.contract import supplies, taken

JUDGED = range(10**6, 10**6 + 300)
SEEDS = range(100, 100 + int(os.environ.get("ISAC_RUNS", 20)))  # Constants were chosen on those below.
BUDGET = int(os.environ.get("ISAC_EPISODES", 300))
CLOSE_ENOUGH = 0.02
OPTIMA = Path(__file__).with_name("optima.json")


class Case:
    def __init__(self, model, rule, exact=None, **vary):
        """`exact` gives the best parameters, where too many could be fitted to the judge's luck."""
        self.name = model.__name__
        self.options = {"problem": model, "policy": rule, "vary": vary}
        matched, self.start = keywords.match(ranges(vary), rule, model, {})
        self.variables = Variables(matched)
        self._exact = exact
        self._judged = functools.cache(lambda parameters: self.cost(parameters, JUDGED))

    def cost(self, parameters, seeds):
        model = self.options["problem"]
        rule = functools.partial(self.options["policy"], **self.variables.keywords(parameters, "rule"))
        settings = self.variables.keywords(parameters, "simulator")
        names = taken(model, {})
        costs = []
        for seed in seeds:
            model(
                **supplies(
                    names, seed, lambda seen, actions=None: rule(seen), lambda cost: costs.append(cost)
                ),
                **settings,
            )
        return sum(costs) / len(seeds)

    def regret(self, parameters):
        """As a share of the start's."""
        start, best = json.loads(OPTIMA.read_text())[self.name]["costs"]
        return (self._judged(tuple(parameters)) - best) / (start - best)

    def arrival(self, course):
        """From how many replications on it is close enough. `course` pairs counts with results."""
        arrival = math.inf
        for count, parameters in reversed(course):
            if self.regret(parameters) > CLOSE_ENOUGH:
                break
            arrival = count
        return arrival

    def optimum(self):
        cube = Cube(self.variables)

        def score(points):
            return np.array([-self._judged(tuple(cube.parameters(point))) for point in points])

        if self._exact:
            best = self._exact()
        else:
            rng = np.random.default_rng(0)
            starts = np.vstack([cube.points(np.array(self.start)), cube.uniform(8, rng)])
            best = cube.parameters(climb(cube, score, starts[score(starts).argmax()], 18, rng))
        costs = [self._judged(tuple(parameters)) for parameters in (self.start, best)]
        return {"best": self.variables.named(best), "costs": costs}


def _best_prices():
    """By relative value iteration. The best price is 30 more than what the unit is worth if it is kept."""
    stocks = np.arange(21)
    values = np.zeros(21)
    for _ in range(2000):
        later = 0.7 * values + 0.3 * values[np.minimum(stocks + 1, 20)]
        prices = np.clip(30 + np.diff(later), 5, 100)
        values = later - 0.15 * stocks + np.append(0, np.exp(-prices / 30) * (prices - np.diff(later)))
        values -= values[0]
    return prices


FOR_TUNING = (
    Case(loops.shop, loops.reorder, s=(0, 150), S=(0, 300), shelves=(1, 3)),
    Case(loops.lost_sales, loops.capped_base_stock, level=(0, 60), cap=(1, 30)),
    Case(loops.ore, loops.trade, buy_below=(50.0, 110.0), sell_above=(80.0, 150.0), lot=(1.0, 30.0)),
    Case(events.call_centre, events.overflow, limit=(1, 30), agents=(1, 15)),
    Case(loops.showroom, loops.price_list, _best_prices, prices=(5.0, 100.0)),
)
SET_ASIDE = (
    Case(loops.two_suppliers, loops.dual_index, fast_level=(0, 40), slow_level=(10, 80)),
    Case(loops.gearbox, loops.service_at, limit=(5.0, 120.0)),
    Case(events.clinic, events.turn_away, limit=(1, 40), doctors=(1, 10)),
    Case(events.workshop, events.send_out, limit=(1, 12), fitters=(1, 8)),
    Case(loops.bakeries, loops.bake, lambda: loops.BAKERS * (1 + norm.ppf(0.75) / 5), loaves=(0.0, 120.0)),
)
"""Never choose a design or a constant by these. docs/benchmarks.md counts the runs on them."""
CASES = {case.name: case for case in FOR_TUNING + SET_ASIDE}

if __name__ == "__main__":
    OPTIMA.write_text(json.dumps({name: case.optimum() for name, case in CASES.items()}, indent=1) + "\n")
