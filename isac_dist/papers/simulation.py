"""A problem's simulator and learners without a store, for experiments of thousands of runs."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Episodes
from isac_dist.experiment import Experiment
from isac_dist.features import Context, Features, make_features
from isac_dist.learners.loop import LearningLoop
from isac_dist.problems.exact import TabularModel
from isac_dist.rollout.player import Player

_EPISODES_OF_A_RUN = 10**8


class Simulation:
    """Each run has its own episode numbers, and so its own randomness. Run 0 is the one `isac run` makes."""

    def __init__(self, problem: str, algorithm: str, seed: int = 0, **options: Any) -> None:
        self._given = {"problem": problem, "algorithm": algorithm, "seed": seed, **options}
        experiment = Experiment.new(self._given)
        assert isinstance(experiment.problem.exact, TabularModel)
        self.task = experiment.task
        self.model = experiment.problem.exact
        self._problem = experiment.problem

    @functools.cached_property
    def _player(self) -> Player:
        return Player(self._problem, self.task.policy, self.task.options.seed)

    def play(self, parameters: Array, run: int, numbers: range, version: int = 0) -> Episodes:
        first = run * _EPISODES_OF_A_RUN
        return self._player.play(parameters, range(first + numbers.start, first + numbers.stop), version)

    def learn(self, run: int, **options: Any) -> Iterator[Array]:
        """The parameters at the start and after each update."""
        loop = LearningLoop(Experiment.new(self._given | options).task)
        yield loop.state["parameters"]
        for _ in loop.run(lambda parameters, numbers, version: self.play(parameters, run, numbers, version)):
            yield loop.state["parameters"]

    def features(self, source: str) -> Features:
        """Scaled to the observation space."""
        space = self.task.policy.observation_space
        return make_features(source, Context(space, None, np.zeros(space.width), space.high))

    def costs(self, thresholds: Array) -> Array:
        """The exact cost of each policy of one parameter."""
        return -np.array([self.model.value(self.task.policy, theta[None]) for theta in thresholds])

    def percent_above_best(self, costs: Array) -> Array:
        return np.asarray(100 * (costs / -self.model.best(self.task.policy).value - 1))
