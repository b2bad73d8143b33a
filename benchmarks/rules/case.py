"""A model with what to vary in it, and its judge, which shares no estimate with the product.

Settings are judged on replications whose luck is the same for all.
"""

import collections
import functools
import json
import math
import os
from pathlib import Path

import numpy as np

from isac_dist.core.variables import Variables
from isac_dist.learners.auto.search.moves import around, climb
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.options.ranges import ranges
from isac_dist.problems import keywords
from isac_dist.problems.models.contract import add_metrics, returned_metrics, supplies, taken

SEEDS = range(100, 100 + int(os.environ.get("ISAC_RUNS", 20)))  # Constants were chosen on those below.
BUDGET = int(os.environ.get("ISAC_EPISODES", 150))
CLOSE_ENOUGH = 0.02
OPTIMA = Path(__file__).with_name("optima.json")
_INFEASIBLE = 1e6  # What the search for an optimum charges for each unit by which a constraint is missed.


class Case:
    """It minimises the metric `cost`. `exact` gives the best parameters, where they are known."""

    JUDGED = range(10**6, 10**6 + 300)

    def __init__(self, model, rule, exact=None, **vary):
        self.name = model.__name__
        self.options = {"problem": model, "policy": rule, "vary": vary}
        matched, self.start = keywords.match(ranges(vary), rule, keywords.simulator_keywords(model, {}))
        self.variables = Variables(matched)
        self._exact = exact
        self.judged = functools.cache(lambda parameters: self.measured(parameters, self.JUDGED))

    def totals(self, parameters, seeds, **arguments):
        """Of each metric, in each replication."""
        model = self.options["problem"]
        rule = self.options["policy"]
        own = self.variables.keywords(parameters, "rule")
        settings = self.variables.keywords(parameters, "simulator") | arguments
        names = taken(model, {})
        columns = collections.defaultdict(lambda: np.zeros(len(seeds)))
        for place, seed in enumerate(seeds):
            row = {}

            def record(row=row, **metrics):
                add_metrics(row, metrics)

            given = supplies(names, seed, lambda seen, actions=None: rule(seen, **own), record)
            record(**returned_metrics(model(**given, **settings)))
            for name, total in row.items():
                columns[name][place] = total
        return columns

    def measured(self, parameters, seeds):
        """The cost, then by how much each constraint is missed: 0 or less if it is met."""
        return (self.totals(parameters, seeds)["cost"].mean(),)

    @functools.cached_property
    def costs(self):
        """Of the start, and of the optimum."""
        return json.loads(OPTIMA.read_text())[self.name]["costs"]

    def regret(self, parameters):
        """As a share of the start's."""
        start, best = self.costs
        return (self.judged(tuple(parameters))[0] - best) / (start - best)

    def is_feasible(self, parameters):
        return bool(max(self.judged(tuple(parameters))[1:], default=0) <= 0)

    def verdict(self, course):
        """From how many replications on it is close enough, and the last result's regret and feasibility.

        `course` pairs counts with results.
        """
        arrival = math.inf
        for count, parameters in reversed(course):
            if self.regret(parameters) > CLOSE_ENOUGH or not self.is_feasible(parameters):
                break
            arrival = int(count)
        return arrival, self.regret(course[-1][1]), self.is_feasible(course[-1][1])

    def optimum(self):
        """If it is not known: the best that a long search finds on the judge's replications."""
        cube = Cube(self.variables)

        def score(points):
            rows = np.array([self.judged(tuple(cube.parameters(point))) for point in points])
            return -rows[:, 0] - _INFEASIBLE * rows[:, 1:].clip(0).sum(axis=1)

        if self._exact:
            best = self._exact()
        else:
            rng = np.random.default_rng(0)
            starts = np.vstack([cube.points(np.array(self.start)), cube.uniform(8, rng)])
            point = climb(cube, score, starts[score(starts).argmax()], 18, rng)
            for reach in np.geomspace(0.1, 0.003, 12):  # Along a constraint, no single axis may gain.
                near = np.vstack([point, around(cube, point, 20, rng, reach)])
                point = near[score(near).argmax()]
            best = cube.parameters(point)
        costs = [self.judged(tuple(parameters))[0] for parameters in (self.start, best)]
        return {"best": self.variables.named(best), "costs": costs}


class Constrained(Case):
    """Its regret is a share of the best feasible cost. `exactly` is the judge, where a formula is known."""

    JUDGED = range(10**6, 10**6 + 1000)

    def __init__(self, model, rule, minimize, constraints, measure, exactly=None, **vary):
        """`measure` says in NumPy what the two texts say, for the judge and the peers."""
        super().__init__(model, rule, **vary)
        self.options |= {"minimize": minimize, "constraints": constraints}
        self._measure = measure
        if exactly:
            self.judged = lambda parameters: exactly(**self.variables.keywords(parameters))

    def measured(self, parameters, seeds):
        return self._measure(self.totals(parameters, seeds))

    def regret(self, parameters):
        best = self.costs[1]
        return (self.judged(tuple(parameters))[0] - best) / abs(best)
