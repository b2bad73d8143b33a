"""A policy from inherited steps alone, where no trial can correct the critic."""

import numpy as np

from isac_dist.core.arrays import Array, run_sums
from isac_dist.core.episodes import Episodes
from isac_dist.learners.auto.actor.base import Improvement
from isac_dist.learners.auto.critics.endings import with_time_limits
from isac_dist.learners.auto.critics.totals import TotalsCritic
from isac_dist.learners.auto.improver import Improver
from isac_dist.learners.auto.pricing import payments
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.state import AutoState
from isac_dist.learners.base import Task

_DRAWS = 4  # Of a policy's action in each anchor.


class Rehearsal:
    def __init__(self, task: Task, episodes: Episodes, settings: Settings) -> None:
        self._task = task
        self._policy = task.policy
        self._episodes = episodes
        self._settings = settings
        self._improver = Improver(task, settings)
        self._paid, self._constants = payments(episodes, task.options)
        self._rng = np.random.default_rng([task.options.seed, 0])

    def __call__(self, start: AutoState) -> AutoState:
        """The state with the result as its incumbent."""
        state = start.with_prices(start.prices.scaled(self._episodes, self._paid))
        if self._task.is_settled:  # Real returns have had their word on it, which no critic overrules.
            return state._replace(
                greedy=self._policy.sharpened(start.parameters, 1 / self._settings.sharpness)
            )
        if self._task.options.constraints:
            return self._constrained(state)
        for _ in range(self._settings.rehearsals[not self._policy.is_universal]):
            state, _ = self._improved(state, np.arange(len(self._episodes)))
        proposal = self._proposal(state)
        return state._replace(
            parameters=proposal if self._is_borne_out(proposal, start) else start.parameters
        )

    def _improved(
        self, state: AutoState, places: Array, is_wary: bool = True
    ) -> tuple[AutoState, Improvement]:
        rewards = state.prices.rewards(self._paid[self._episodes.steps_of(places)[0]])
        even = np.full(len(places), 1 / len(places))
        episodes = self._episodes.chosen(places)
        _, found = self._improver(state, episodes, rewards, even, self._rng, is_alone=is_wary)
        return state._replace(greedy=found.greedy, explorer=found.explorer), found

    def _proposal(self, state: AutoState) -> Array:
        return self._policy.sharpened(state.greedy, self._settings.sharpness)

    def _is_borne_out(self, proposal: Array, start: AutoState) -> bool:
        """Whether it beats the start by the critic of each half of the episodes.

        It was fitted to both, so the same must hold of what each half proposes, by the other's critic.
        These charge no trespass, or they would refuse all that only the other half has shown.
        """
        if len(self._episodes) < 2:
            return True
        states, critics = zip(
            *(
                self._improved(start, np.arange(first, len(self._episodes), 2), is_wary=False)
                for first in (0, 1)
            ),
            strict=True,
        )

        def gain(policies: list[Array]) -> float:
            return sum(
                by.worth(own) - by.worth(start.parameters) for by, own in zip(critics, policies, strict=True)
            )

        return min(gain([proposal] * 2), gain([self._proposal(state) for state in states[::-1]])) > 0

    def _constrained(self, state: AutoState) -> AutoState:
        """A second critic stands in for trials. The result is the best proposal that it thinks feasible."""
        policy = self._policy
        settings = self._settings
        episodes = self._episodes if self._task.states_ends else with_time_limits(self._episodes, settings)
        spaces = policy.observation_space, policy.action_space
        critic = TotalsCritic(episodes, self._paid, spaces, self._task.options.gamma, settings, self._rng)
        observations, masks, _ = critic.anchors
        spreads = run_sums(self._paid, episodes.offsets).std(axis=0)[1:] + 1e-300
        errors = spreads / np.sqrt(len(episodes))

        def forecast(parameters: Array, margin: float = settings.margin) -> Array:
            draws = [policy.draws(parameters, observations, masks, self._rng) for _ in range(_DRAWS)]
            return np.asarray(
                critic(np.stack(draws, axis=1)) + self._constants - margin * np.append(0, errors)
            )

        tried = [
            (state.parameters, forecast(state.parameters, 0 if self._task.is_vetted else settings.margin))
        ]
        for _ in range(settings.rehearsals[1]):
            state, _ = self._improved(state, np.arange(len(episodes)))
            tried.append((proposal := self._proposal(state), totals := forecast(proposal)))
            state = state.with_prices(state.prices.corrected(np.sign(-totals[1:]), settings))
        best, _ = max(tried, key=lambda pair: (np.sum(pair[1][1:].clip(None, 0) / spreads), pair[1][0]))
        return state._replace(parameters=best)
