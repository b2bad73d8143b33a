"""A problem's simulator and learners without a store, for experiments of thousands of runs."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Episodes
from isac_dist.experiment import Experiment, make_learner
from isac_dist.features import Context, Features, make_features
from isac_dist.offpolicy.window import Window
from isac_dist.problems.exact import TabularModel
from isac_dist.rollout.player import Player

_EPISODES_OF_A_RUN = 10**8


class Simulation:
    """Each run has its own episode numbers, and so its own randomness. Run 0 is the one `isac run` makes."""

    def __init__(self, problem: str, algorithm: str, seed: int = 0, **options: Any) -> None:
        self._given = {"problem": problem, "algorithm": algorithm, "seed": seed, **options}
        experiment = Experiment.new(self._given)
        assert isinstance(experiment.problem.exact, TabularModel)
        self.task, self.model, self._problem = experiment.task, experiment.problem.exact, experiment.problem

    @functools.cached_property
    def _player(self) -> Player:
        return Player(self._problem, self.task.policy, self.task.options.seed)

    def play(self, parameters: Array, run: int, numbers: range, version: int = 0) -> Episodes:
        first = run * _EPISODES_OF_A_RUN
        return self._player.play(parameters, range(first + numbers.start, first + numbers.stop), version)

    def learn(self, run: int, **options: Any) -> Iterator[Array]:
        """The parameters at the start and after each update, for a learner that plays one policy a batch."""
        task = Experiment.new(self._given | options).task
        assert task.options.window
        learner, window = make_learner(task), Window(task.policy, task.options.window)
        state, played, version = learner.init(), 0, -1
        while True:
            yield state["parameters"]
            plan = learner.plan(state)
            if plan.policies is not None:
                (behaviour,), version = plan.policies, version + 1
            numbers = range(played, played + plan.episodes)
            window.extend(self.play(behaviour, run, numbers, version), {version: behaviour})
            state, played = learner.step(state, window)[0], numbers.stop

    def features(self, source: str) -> Features:
        """Scaled to the observation space."""
        space = self.task.policy.observation_space
        return make_features(source, Context(space, None, np.zeros(space.width), space.high))

    def costs(self, thresholds: Array) -> Array:
        """The exact cost of each policy of one parameter."""
        return -np.array([self.model.value(self.task.policy, theta[None]) for theta in thresholds])

    def percent_above_best(self, costs: Array) -> Array:
        return np.asarray(100 * (costs / -self.model.best(self.task.policy).value - 1))
