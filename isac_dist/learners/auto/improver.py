"""From episodes to a critic, and from that to better policies."""

from dataclasses import replace

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Episodes
from isac_dist.core.spaces import Space
from isac_dist.learners.auto.actor.base import Improvement
from isac_dist.learners.auto.actor.fitting import Fitter
from isac_dist.learners.auto.actor.listing import ListingActor
from isac_dist.learners.auto.actor.searching import SearchingActor
from isac_dist.learners.auto.critics.base import Critic, Outlook
from isac_dist.learners.auto.critics.choice import are_listed, choose_critic
from isac_dist.learners.auto.critics.counted import CountedCritic
from isac_dist.learners.auto.critics.endings import foresight_of, with_time_limits
from isac_dist.learners.auto.critics.support import Support
from isac_dist.learners.auto.saturation import useful_bounds
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.state import AutoState
from isac_dist.learners.auto.transitions import DistinctSteps
from isac_dist.learners.base import Task


class Improver:
    def __init__(self, task: Task, settings: Settings) -> None:
        self._task = task
        self._settings = settings
        self._initial = task.policy.checked(task.options.initial, "initial")

    def __call__(
        self,
        state: AutoState,
        episodes: Episodes,
        rewards: Array,
        weights: Array,
        rng: np.random.Generator,
        is_alone: bool = False,
    ) -> tuple[Critic, Improvement]:
        """`weights` are the incumbent's. If it `is_alone`, no trial will correct the critic."""
        settings = self._settings
        policy = self._task.policy
        episodes = replace(episodes, rewards=rewards)
        if not self._task.states_ends:
            episodes = with_time_limits(episodes, settings)
        foresight = foresight_of(episodes, weights, self._task.options.gamma, settings)
        own_steps, _ = episodes.steps_of(np.flatnonzero(weights >= weights.mean() / 2))
        largest = np.abs(episodes.observations[own_steps]).max(axis=0) * ~policy.observation_space.categorical
        steps = DistinctSteps.of(episodes).within(settings.runaway * largest.astype(float))
        bounds = useful_bounds(steps.sample(settings.subsample, rng), policy.action_space, settings)
        steps = steps._replace(actions=np.minimum(steps.actions, bounds).astype(steps.actions.dtype))
        spaces = policy.observation_space, policy.action_space
        critic = choose_critic(steps, episodes.first_observations, *spaces, foresight, settings, rng)
        if is_alone and not isinstance(critic, CountedCritic):  # Counts hope nothing of an untried action.
            critic = _Wary(critic, steps, policy.action_space)
        fitter = Fitter(policy, critic, self._initial, episodes.steps, settings, rng)
        actor = (
            ListingActor(policy, critic, fitter, settings)
            if are_listed(policy.action_space, settings)
            else SearchingActor(policy, critic, fitter, self._initial, steps.actions, bounds, settings, rng)
        )
        return critic, actor.improve(state.greedy, state.explorer)


class _Wary:
    """A critic that charges a deviation of the rewards for each step's worth of trespass."""

    def __init__(self, critic: Critic, steps: DistinctSteps, done: Space) -> None:
        self.anchors = critic.anchors
        self.centre = critic.centre
        self.spread = critic.spread
        self.is_exact = critic.is_exact
        self.is_brittle = critic.is_brittle
        self._critic = critic
        self._charge = float(steps.rewards.std())
        self._support = Support(critic, steps, done)

    def outlook(self, actions: Array) -> Outlook:
        outlook = self._critic.outlook(actions)
        trespass = self._support.trespass(actions, outlook)
        return outlook._replace(rewards=outlook.rewards - self._charge * trespass)

    def noise(self, weights: Array) -> float:
        return self._critic.noise(weights)
