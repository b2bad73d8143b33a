"""Episodes as the methods of `--algorithm td` see them. Each part is computed when first asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, run_sums
from isac_dist.core.episodes import Episodes
from isac_dist.core.errors import InputError, describe
from isac_dist.features.actions import ActionFeatures
from isac_dist.learners.base import State, Task
from isac_dist.offpolicy.estimators import td
from isac_dist.offpolicy.lstd import Transitions
from isac_dist.offpolicy.weights import effective_sample_size, normalised
from isac_dist.offpolicy.window import Window


class Check(NamedTuple):
    """A second opinion on the value at the start: its gap to the learned one, and that gap's variance."""

    gap: float
    variance: float
    ess: float


class Update(NamedTuple):
    """The parts of the state that change. A method that uses no ratios brings its own check."""

    changes: State
    check: Check | None = None
    doubt: str | None = None


@dataclass(frozen=True)
class TdData:
    """`episodes` are the last of the window; for ratios against the mixture, all of it."""

    task: Task
    window: Window
    episodes: Episodes
    features: ActionFeatures
    target: Array
    restart: str | Callable[[Any, int], float]

    @cached_property
    def steps(self) -> Transitions:
        episodes = self.episodes
        actions = self.task.policy.action_space.index(episodes.actions)
        features = self.features.function(episodes.observations, actions, episodes.times)
        return Transitions(features, episodes.rewards, episodes.offsets)

    @cached_property
    def log_ratios(self) -> Array:
        episodes = self.episodes
        mixed = self.task.options.ratios == "mixture"
        behaviour = self.window.mixture_log_probs() if mixed else episodes.log_probs
        if np.isnan(behaviour).any():
            raise InputError(
                "the episodes lack their actions' probabilities, which all methods but distribution need"
            )
        target = self.task.policy.bind(self.target, episodes.masks.shape[1] > 0)[1](episodes.decisions)
        return np.asarray(target - behaviour)

    @cached_property
    def ratios(self) -> Array:
        return np.exp(self.log_ratios)

    @cached_property
    def corrected(self) -> td.Corrections:
        options = self.task.options
        return td.corrections(
            self.ratios, self.restarts, self.episodes.offsets, options.end_after, options.end_correction
        )

    @cached_property
    def restarts(self) -> Array:
        """gₜ. A user's function takes an observation and `t`."""
        episodes = self.episodes
        if isinstance(self.restart, str):
            return episodes.decisions.first * 1.0 if self.restart == "start" else np.ones(episodes.steps)
        seen = map(self.task.policy.observation_space.restore, episodes.observations)
        try:
            restarts = np.fromiter(map(self.restart, seen, episodes.times.tolist(), strict=True), float)
        except Exception as error:
            raise InputError(f"restart(observation, t) failed: {describe(error)}") from error
        if not (np.isfinite(restarts) & (restarts >= 0)).all():
            raise InputError("restart weights must be finite and not negative")
        return restarts

    def check(self, values: Array) -> Check:
        """From the TD errors of each step's learned value, weighted by the product of ratios."""
        episodes = self.episodes
        gamma = self.task.options.gamma
        offsets = self.episodes.offsets
        whole = td.corrections(
            self.ratios, episodes.decisions.first * self.ratios, offsets, self.task.options.end_after
        )
        errors = whole.emphasis * (
            episodes.rewards + gamma * whole.next_ratios * np.roll(values, -1) - values
        )
        gaps = run_sums(errors if gamma == 1 else errors * gamma**episodes.times, offsets)
        counted = np.where(episodes.times < (self.task.options.end_after or np.inf), self.log_ratios, 0)
        ess = effective_sample_size(normalised(run_sums(counted, offsets)))
        return Check(gaps.mean(), gaps.var() / len(gaps), ess)
