"""The default learner for a rule or a black box."""

import logging

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.batches import Plan
from isac_dist.core.errors import InputError
from isac_dist.learners.auto.endings import with_time_limits
from isac_dist.learners.auto.learner import AutoLearner, batch_size
from isac_dist.learners.auto.search.forecast import RuleForecast
from isac_dist.learners.auto.search.searcher import Searcher
from isac_dist.learners.auto.search.state import VERSION, SearchState
from isac_dist.learners.auto.settings import DEFAULTS, Settings
from isac_dist.learners.auto.state import restored, stored
from isac_dist.learners.base import Diagnostics, Learner, State, Task
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import Forecast, Surrogate
from isac_dist.offpolicy.surface.tries import Tries, luck_of, outcomes_of
from isac_dist.offpolicy.window import Window
from isac_dist.policies.rules import NO_POLICY, Rule

_log = logging.getLogger(__name__)


class SearchLearner(Learner):
    OPTIONS = AutoLearner.OPTIONS
    defaults = staticmethod(AutoLearner.defaults)

    def __init__(self, task: Task, settings: Settings = DEFAULTS) -> None:
        assert isinstance(task.policy, Rule)
        if not task.policy.variables:
            raise InputError(
                "there is nothing to optimise: say which keywords to --vary, as in --vary s=0..150"
            )
        self._task = task
        self._rule = task.policy
        self._options = task.options
        self._objective = task.options.objective
        self._settings = settings
        self._cube = Cube(task.policy.variables)
        self._initial = task.policy.checked(task.options.initial, "initial")
        self._searcher = Searcher(self._cube, self._initial, settings)

    def init(self, episodes: int | None = None) -> State:
        batch = self._options.batch or max(batch_size(self._options, 0), self._settings.first_tries)
        team = self._searcher.first_tries(batch, np.random.default_rng(self._options.seed))
        return stored(
            SearchState(self._initial, team, np.zeros(0), self._initial, batch, plays=batch), VERSION
        )

    def plan(self, state: State) -> Plan:
        own = restored(SearchState, state, VERSION)
        return Plan(own.batch, own.team, own.scenario)

    def step(self, state: State, window: Window) -> tuple[State, Diagnostics]:
        own = restored(SearchState, state, VERSION)
        own = own._replace(updates=own.updates + 1)
        rng = np.random.default_rng([self._options.seed, own.updates])
        try:
            return self._step(own, window, self._forecast(window, rng), rng)
        except InputError as error:  # Only the critic calls the rule here, and the search can do without it.
            _log.debug("the stored steps are not used: %s", error)
            return self._step(own, window, None, rng)

    def _step(
        self, state: SearchState, window: Window, forecast: Forecast | None, rng: np.random.Generator
    ) -> tuple[State, Diagnostics]:
        episodes = window.episodes
        played = int(episodes.numbers[-1]) + 1
        outcomes = window.cached(
            "outcomes", lambda part: outcomes_of(part, self._objective, self._options.gamma)
        )
        tries = Tries.of(episodes.policies, episodes.streams, outcomes, window.parameters)
        surrogate = Surrogate(self._cube, tries, self._objective, state.shape, forecast)

        batch = batch_size(self._options, self._settings.search_growth * len(episodes))
        sharing = int(np.clip(2 * self._cube.size + 2, *self._settings.sharing))
        repeats = -(-batch // max(sharing, self._cube.size))
        if state.plays >= sharing or repeats != state.repeats:
            state = state._replace(scenario=played, plays=0)
        luck = luck_of(np.array([state.scenario]), np.array([repeats]))
        found = self._searcher.look(surrogate, state.parameters, luck, repeats, rng)
        team = self._searcher.next_tries(found, -(-batch // repeats))
        if len(team) * repeats < batch:  # There are so few settings that each needs more random numbers.
            state = state._replace(scenario=played, plays=0)
        state = state._replace(
            parameters=self._cube.parameters(found.candidates[0]),
            team=team,
            shape=surrogate.shape,
            batch=self._options.batch or len(team) * -(-batch // len(team)),
            plays=state.plays + len(team),
        )
        state, finished = self._searcher.review(state, surrogate, found, window, rng)
        return stored(state, VERSION), Diagnostics(found.estimate, finished=finished)

    def _forecast(self, window: Window, rng: np.random.Generator) -> Forecast | None:
        """From the newest steps. A black box has none to speak of."""
        settings = self._settings
        is_too_wide = self._rule.action_space.width > settings.action_width
        if self._options.policy == NO_POLICY or is_too_wide or not settings.rule_anchors:
            return None
        episodes = window.episodes.newest(settings.rule_steps)
        if self._objective and not self._objective.is_linear:
            means = self._objective.totals(episodes, self._options.gamma).mean(axis=0)
            episodes = self._objective.linearised(episodes, means)
        if len(episodes) > 2 * settings.first_tries:
            returns = episodes.returns()
            episodes = episodes.chosen(np.flatnonzero(~(returns < np.quantile(returns, 1 - settings.kept))))
        if not self._task.states_ends:
            episodes = with_time_limits(episodes, settings)
        played: Array = np.array([window.parameters[version] for version in episodes.policies.tolist()])
        points = self._cube.points(played)
        return RuleForecast(self._rule, self._cube, episodes, points, self._options.gamma, settings, rng)
