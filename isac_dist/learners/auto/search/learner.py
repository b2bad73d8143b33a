"""The default learner for a rule or a black box."""

import logging
from collections.abc import Callable

import numpy as np

from isac_dist.core.arrays import Array, typical
from isac_dist.core.batches import Plan
from isac_dist.core.errors import InputError
from isac_dist.learners.auto.batching import batch_size
from isac_dist.learners.auto.learner import AutoLearner
from isac_dist.learners.auto.search import moves
from isac_dist.learners.auto.search.experience import Experience
from isac_dist.learners.auto.search.forecast import RuleForecast
from isac_dist.learners.auto.search.landscape import Landscape, penalties
from isac_dist.learners.auto.search.searcher import Round, Searcher
from isac_dist.learners.auto.search.state import VERSION, SearchState
from isac_dist.learners.auto.settings import DEFAULTS, Settings
from isac_dist.learners.auto.state import restored, stored
from isac_dist.learners.base import Diagnostics, Learner, State, Task
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import MAX_TRIES
from isac_dist.offpolicy.surface.tries import luck_of
from isac_dist.offpolicy.surface.values import Smoothed
from isac_dist.offpolicy.window import Window
from isac_dist.options.settings import Options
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
        self._options = options = task.options
        self._settings = settings
        self._cube = Cube(task.policy.variables)
        self._initial = task.policy.checked(options.initial, "initial")
        self._searcher = Searcher(self._cube, self._initial, settings)
        self._sharing = int(np.clip(2 * self._cube.size + 2, *settings.sharing))
        if options.constraints or (options.objective and options.objective.tails):
            self._sharing = settings.level_sharing

    def init(self, episodes: int | None = None) -> State:
        return stored(self._beginning(self._initial), VERSION)

    def plan(self, state: State) -> Plan:
        own = restored(SearchState, state, VERSION)
        return Plan(own.batch, own.team, own.scenario)

    def opening(self, state: State, options: Options) -> list[Plan]:
        """Each batch that runs ahead has tries of its own."""
        own = restored(SearchState, state, VERSION)
        teams = [own.ahead[own.ends == end] for end in np.unique(own.ends)]
        if len(teams) == 1:
            return super().opening(state, options)
        return [Plan(own.batch, team, place * own.batch // self._sharing) for place, team in enumerate(teams)]

    def inherit(self, state: State) -> tuple[State, Diagnostics]:
        experience = Experience.of(self._task.taught_by, None, self._options)
        rng = np.random.default_rng([self._options.seed, 0])

        def update(forecast: RuleForecast | None) -> tuple[SearchState, Diagnostics]:
            if not len(experience.tries.counts):
                best = self._by_steps_alone(forecast, experience, rng) if forecast else self._initial
                return self._beginning(best), Diagnostics()
            own = SearchState.starting(self._initial, self._initial[None])._replace(plays=self._sharing)
            own, landscape, found = self._searched(own, experience, forecast, 0, 0, rng)
            own = own._replace(planned=own.batch * (1 + self._options.lag))  # Its team plays them all.
            start, best = self._cube.points(np.array([self._initial, own.parameters]))
            if self._task.is_vetted and landscape.holds_its_own(start, best):
                return own._replace(parameters=self._initial), Diagnostics()
            return own, Diagnostics(details=found.details)

        own, diagnostics = self._with_forecast(update, experience, rng)
        return stored(own, VERSION), diagnostics

    def step(self, state: State, window: Window) -> tuple[State, Diagnostics]:
        before = restored(SearchState, state, VERSION)
        before = before._replace(updates=before.updates + 1)
        experience = Experience.of(self._task.inheritance, window, self._options)
        rng = np.random.default_rng([self._options.seed, before.updates])
        played = int(window.episodes.numbers[-1]) + 1

        def update(forecast: RuleForecast | None) -> tuple[SearchState, Diagnostics]:
            own, landscape, found = self._searched(before, experience, forecast, played, len(window), rng)
            own, finished = self._searcher.review(own, landscape, found, window, rng)
            estimate = found.estimate
            if (tries := experience.tries).is_foreign.any():  # Those enter no figure that is shown.
                smoothed = Smoothed(self._cube, tries.part(~tries.is_foreign), own.parameters[None])
                estimate = smoothed.value(experience.measures[0])._replace(reason=estimate.reason)
            return own, Diagnostics(estimate, details=found.details, finished=finished)

        own, diagnostics = self._with_forecast(update, experience, rng)
        return stored(own, VERSION), diagnostics

    def _beginning(self, start: Array) -> SearchState:
        batch = self._options.batch or max(batch_size(self._options, 0), self._settings.first_tries)
        batches = 1 + self._options.lag
        tries = self._searcher.first_tries(start, batches * batch, np.random.default_rng(self._options.seed))
        state = SearchState.starting(start, tries)._replace(plays=len(tries))
        for team in np.split(tries, batches):
            state = state.with_batch(team, batch, 0)
        return state._replace(team=tries[:batch])

    def _searched(
        self,
        state: SearchState,
        experience: Experience,
        forecast: RuleForecast | None,
        played: int,
        kept: int,
        rng: np.random.Generator,
    ) -> tuple[SearchState, Landscape, Round]:
        """The run has `played` so many episodes of its own, of which the window has `kept` so many."""
        cube = self._cube
        tries = experience.tries.part(slice(-MAX_TRIES, None))
        forecasts = list(map(forecast.of, range(len(experience.measures)))) if forecast else None
        incumbent = cube.points(state.parameters)
        landscape = Landscape.fitted(cube, tries, experience.measures, state.shape, incumbent, forecasts)

        batch = batch_size(self._options, self._settings.search_growth * kept)
        repeats = -(-batch // max(self._sharing, cube.size))
        unused = max(state.planned, played)  # No batch has played on the streams from this number on.
        if state.plays >= self._sharing or repeats != state.repeats:
            state = state._replace(scenario=unused, plays=0)
        luck = luck_of(np.array([state.scenario]), np.array([repeats]))
        found = self._searcher.look(landscape, state.parameters, rng)
        under_way = state.unseen(played)
        team, promise = self._searcher.next_tries(
            landscape, found, under_way, -(-batch // repeats), luck, repeats
        )
        if landscape.slacks:  # A margin narrows soonest if every episode has a luck of its own.
            alone, instead = self._searcher.next_tries(landscape, found, under_way, 1, None, batch)
            team = alone if instead > promise else team
        if len(team) * repeats < batch:  # There are so few settings that each needs more random numbers.
            state = state._replace(scenario=unused, plays=0)
        state = state.with_batch(team, self._options.batch or len(team) * -(-batch // len(team)), played)
        state = state._replace(
            parameters=cube.parameters(found.candidates[0]),
            shape=landscape.shapes,
            plays=state.plays + len(team),
        )
        return state, landscape, found

    def _by_steps_alone(
        self, forecast: RuleForecast, experience: Experience, rng: np.random.Generator
    ) -> Array:
        """For a rule that has never played: the settings of which the critic thinks most."""
        cube = self._cube
        start = cube.points(self._initial)
        spreads = np.array([typical(m.samples(m.tangent())[:, None])[1][0] for m in experience.measures])

        def score(points: Array) -> Array:
            totals = forecast(points)
            return np.asarray(totals[:, 0] + totals[:, 1:].clip(None, 0) @ penalties(spreads[0], spreads[1:]))

        points = np.vstack([start, cube.uniform(self._settings.near_candidates, rng)])
        point = moves.climb(
            cube, score, points[score(points).argmax()], 2 * self._settings.search_sweeps, rng
        )
        return cube.parameters(moves.wander(cube, score, point, rng))

    def _with_forecast[T](
        self, update: Callable[[RuleForecast | None], T], experience: Experience, rng: np.random.Generator
    ) -> T:
        """A black box has no steps to speak of."""
        settings = self._settings
        is_too_wide = self._task.policy.action_space.width > settings.action_width
        if self._options.policy == NO_POLICY or is_too_wide or not settings.rule_anchors:
            return update(None)
        try:
            return update(RuleForecast(self._task, self._cube, experience, settings, rng))
        except InputError as error:  # Only the critic calls the rule here, and the search can do without it.
            _log.debug("the stored steps are not used: %s", error)
            return update(None)
