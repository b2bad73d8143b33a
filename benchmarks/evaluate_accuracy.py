"""The error of each estimator on the queue, and how often intervals that are called reliable hold the truth.

It takes several minutes. ISAC_DATA_SETS sets how many data sets each figure rests on.
"""

import collections
import os

import numpy as np

from benchmarks.common import Row
from isac_dist.core.episodes import Episodes
from isac_dist.experiment import Experiment
from isac_dist.offpolicy.sample import Sample, Source
from isac_dist.offpolicy.step_mixture import Behaviour
from isac_dist.offpolicy.value.evaluator import DEFAULT_ESTIMATOR, Evaluator
from isac_dist.problems.gridworld import BEHAVIOUR, TARGET
from isac_dist.rollout.player import Player

DATA_SETS = int(os.environ.get("ISAC_DATA_SETS", 100))
THETAS = (10, 30, 50, 70, 90)
SCOPE_RL_BEST = (99, 91, 105, 112, 127)  # Self-normalised DR with a fitted tabular Q, over 100 data sets.


class Simulation:
    """A problem with an exact solver. Each data set takes episode numbers of its own."""

    def __init__(self, problem, **arguments):
        self.experiment = Experiment.new({"problem": problem, "arg": arguments, "algorithm": "isac"})
        self.policy, self._played = self.experiment.task.policy, 0
        self._player = Player(self.experiment.problem, self.policy, 1)

    def sample(self, behaviours, each, **facts):
        parts = []
        for number, parameters in enumerate(behaviours):
            parts.append(self._player.play(parameters, range(self._played, self._played + each), number))
            self._played += each
        known = {number: Behaviour(self.policy, parameters) for number, parameters in enumerate(behaviours)}
        return Sample([Source(Episodes.join(parts), 0, known)], self.experiment.facts() | facts, 1.0)


def protocol():
    """10,000 episodes of 100 random policies."""
    simulation, rng = Simulation("queue"), np.random.default_rng(0)
    targets = np.array(THETAS, float)[:, None]
    truths = list(map(simulation.experiment.exact_value, targets))
    answers = collections.defaultdict(list)
    for data_set in range(DATA_SETS):
        sample = simulation.sample(rng.uniform(0, 100, (100, 1)), 100)
        fitted, poor = Evaluator(sample, simulation.policy), Evaluator(sample, simulation.policy, "powers:1")
        cases = [(name, fitted, name) for name in ("is", "wis", "pdis", "wpdis", "direct", "dr", "wdr")]
        cases.append(("isac, powers:3", Evaluator(sample, simulation.policy, "powers:3"), "isac"))
        cases += [(f"{name}, powers:1", poor, name) for name in ("isac", "direct", "dr", "wdr")]
        default = [(DEFAULT_ESTIMATOR, fitted, DEFAULT_ESTIMATOR)]
        for label, evaluator, name in default if data_set % 5 else cases:  # The others take far longer.
            answers[label].append([evaluator.answer(target, name) for target in targets])

    def column(label, read):
        return np.array([[read(answer) for answer in row] for row in answers[label]])

    errors = {label: column(label, lambda answer: answer.value) - truths for label in answers}
    for label, error in errors.items():
        each = ", ".join(f"{x:.0f}" for x in np.sqrt(np.mean(error**2, axis=0)))
        yield Row(
            f"queue, {label}: RMSE",
            np.sqrt(np.mean(error**2)),
            source=f"{each} at θ = 10 … 90, {len(error)} data sets",
        )
    worst = (np.sqrt(np.mean(errors[DEFAULT_ESTIMATOR] ** 2, axis=0)) / SCOPE_RL_BEST).max()
    yield Row("queue, default: RMSE over SCOPE-RL's best, worst θ", worst, at_most=0.5)
    reliable = column(DEFAULT_ESTIMATOR, lambda answer: answer.reason is None)
    covered = np.abs(errors[DEFAULT_ESTIMATOR]) <= column(DEFAULT_ESTIMATOR, lambda answer: answer.margin)
    yield Row("queue, default: share called reliable", reliable.mean(), 0.9)
    yield Row("queue, default: coverage of those", covered[reliable].mean(), 0.9)


def families():
    """Each problem with a line of policies: those near 0 behave, and targets go ever further out."""
    behaviour, target = (np.tile(np.log(chances), 121) for chances in (BEHAVIOUR, TARGET))
    gains = np.array([-0.5, 0, -1, 0, 0, 0, -0.5, 0, -1, 0, -0.1, -0.1])
    yield "queue", Simulation("queue"), lambda x: np.array([40 + 8.0 * x])
    for slip in (0.0, 0.2):
        line = lambda x: behaviour + (0.3 + 0.05 * x) * (target - behaviour)  # noqa: E731
        yield f"gridworld, slip {slip}", Simulation("gridworld", slip=slip), line
    yield "inventory", Simulation("inventory"), lambda x: np.array([8 + 0.4 * x, 35 + 0.8 * x])
    yield "lqr", Simulation("lqr"), lambda x: gains * (0.5 + 0.1 * x)


def coverage():
    rng = np.random.default_rng(2)
    for label, simulation, line in families():
        targets = [line(x) for x in (0, 1, -1, 2, -2, 3, 5)]
        truths = list(map(simulation.experiment.exact_value, targets))
        for policies, each in ((1, 50), (1, 400), (10, 30), (10, 200)):
            held = []
            for _ in range(DATA_SETS):
                behaviours = [line(x) for x in rng.uniform(-1, 1, policies) * (policies > 1)]
                evaluator = Evaluator(simulation.sample(behaviours, each), simulation.policy)
                for parameters, truth in zip(targets, truths, strict=True):
                    answer = evaluator.answer(parameters, DEFAULT_ESTIMATOR)
                    held += [abs(answer.value - truth) <= answer.margin] * (answer.reason is None)
            source = f"{len(held)} of {DATA_SETS * len(targets)} answers were called reliable"
            yield Row(
                f"{label}, {policies} × {each} episodes: coverage",
                np.mean(held or np.nan),
                0.9,
                source=source,
            )


def measure():
    yield from protocol()
    yield from coverage()
