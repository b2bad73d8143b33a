"""One round of the search: from tries to the best settings, the next tries, and any reason to stop."""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.learners.auto.search import moves
from isac_dist.learners.auto.search.landscape import Landscape
from isac_dist.learners.auto.search.state import SearchState
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.stopping import (
    CLEAR,
    CONVERGED,
    INFEASIBLE,
    LEAST_SCALE,
    NOTHING_TO_LEARN,
    cannot_tell,
    is_due,
)
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import Belief
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.window import Window

_DRAWS = 200  # From the posterior, for the expected regret.


class Round(NamedTuple):
    candidates: Array
    """Points. The first is the best."""
    belief: Belief
    slacks: list[Belief]
    margin: float

    @property
    def estimate(self) -> Answer:
        """Of the best, for the history."""
        error = float(self.belief.deviations[0])
        doubt = "it is forecast from the episodes that chose these settings"
        return Answer(float(self.belief.means[0]), error, 2 * error, 0.0, 0.0, doubt)

    @property
    def details(self) -> dict[str, bool]:
        return {"feasible": bool(self.are_feasible[0])} if self.slacks else {}

    @property
    def are_feasible(self) -> Array:
        """As far as is known, and with no margin."""
        met = [slack.means >= 0 for slack in self.slacks]
        return np.asarray(np.all([np.ones(len(self.candidates), bool), *met], axis=0))


class Searcher:
    def __init__(self, cube: Cube, initial: Array, settings: Settings) -> None:
        self._cube = cube
        self._initial = initial
        self._settings = settings

    def first_tries(self, start: Array, count: int, rng: np.random.Generator) -> Array:
        """The start, and others well away from it."""
        cube = self._inside(self._cube.points(start[None]))
        others = moves.around(cube, cube.points(start), count - 1, rng, self._settings.first_reach)
        return np.vstack([start, cube.parameters(others)])

    def look(self, landscape: Landscape, best: Array, rng: np.random.Generator) -> Round:
        """`best` is the present result. A point must beat it by a margin for its doubt."""
        cube = self._cube
        settings = self._settings
        incumbent = cube.points(best)

        tried = cube.snapped(landscape.objective.points[-settings.recalled :])
        margin = min(settings.margin, settings.reachable * landscape.widest_margin(tried))

        def score(points: Array) -> Array:
            return landscape.merits(points, incumbent, settings.wariness, margin)

        leaders = tried[np.argsort(-score(tried), kind="stable")[: settings.leaders]]
        trodden, cube = self._inside(leaders, may_pass=False), self._inside(leaders)
        leaders = np.vstack([incumbent, leaders])
        leaders = leaders[np.argsort(-score(leaders), kind="stable")]
        point = moves.climb(trodden, score, leaders[0], settings.search_sweeps, rng)
        if landscape.slacks:
            point = moves.wander(trodden, score, point, rng)
        near = moves.around(cube, point, settings.near_candidates, rng)
        far = cube.uniform(settings.near_candidates // 4, rng)
        candidates = np.vstack([point, leaders, near, far])
        candidates = candidates[np.sort(np.unique(candidates, axis=0, return_index=True)[1])]
        belief, *slacks = landscape.beliefs(candidates)
        return Round(candidates, belief, slacks, margin)

    def next_tries(
        self,
        landscape: Landscape,
        found: Round,
        under_way: Array,
        count: int,
        luck: Array | None = None,
        repeats: int = 1,
    ) -> tuple[Array, float]:
        """Fewer, if there are no more settings; and what they promise. Some are `under_way` already."""
        under_way = self._cube.points(under_way[-self._settings.recalled :])
        beliefs = landscape.beliefs(np.vstack([found.candidates, under_way]), luck, repeats)
        for _ in under_way:
            beliefs = [belief.after(-1).without_last() for belief in beliefs]
        places, promise = moves.most_telling(
            beliefs, landscape.penalties * self._settings.lenience, found.margin, count
        )
        return self._cube.parameters(found.candidates[places]), promise

    def _inside(self, leaders: Array, may_pass: bool = True) -> Cube:
        """A range often ends in a cliff. So tries near its ends by steps, and the result follows them."""
        edge, nearing, touching = self._settings.edges if may_pass else (self._settings.edges[0], 1, 0)
        gaps = np.minimum(nearing * np.array([leaders.min(axis=0), 1 - leaders.max(axis=0)]), edge)
        low, high = np.where((gaps < touching) | self._cube.unordered, 0, gaps)
        return self._cube.within(low, 1 - high)

    def review(
        self, state: SearchState, landscape: Landscape, found: Round, window: Window, rng: np.random.Generator
    ) -> tuple[SearchState, str | None]:
        """If one is due: what has been gained since the last, and what might still be?"""
        settings = self._settings
        if not is_due(window, state.mark_episodes, settings):
            return state, None
        episodes = int(window.episodes.numbers[-1]) + 1
        surrogate = landscape.objective
        points = self._cube.points(np.array([state.parameters, state.mark, self._initial]))
        best, mark, start = surrogate.means(points)
        # The result was chosen by this very fit, so on a plateau it always seems to have gained.
        gained = surrogate.means(points[:1], points[1], CLEAR)[0] - mark
        draws = rng.multivariate_normal(
            found.belief.means, found.belief.covariance, _DRAWS, "ignore", method="eigh"
        )
        # What a constraint's margin costs is still to be had.
        hopes = draws.max(axis=1, where=found.are_feasible, initial=-np.inf)
        regret = float(np.mean(np.maximum(hopes - draws[:, 0], 0))) + max(gained, 0)
        scale = max(best - start, LEAST_SCALE * surrogate.noise, abs(best) * bool(found.slacks))
        is_early = episodes < settings.least_tries
        is_closing = regret < state.least_regret / np.sqrt(settings.review_growth)
        state = state._replace(
            mark=state.parameters,
            mark_episodes=episodes,
            calm=(state.calm + 1) * bool(regret <= settings.search_tolerance * scale),
            stalled=(state.stalled + 1) * (not (is_early or is_closing)),
            least_regret=regret if is_early or is_closing else state.least_regret,
        )
        if is_early or (state.calm < settings.calm and state.stalled < settings.patience):
            return state, NOTHING_TO_LEARN if surrogate.is_flat and not (is_early or found.slacks) else None
        if not found.are_feasible[0]:
            return state, INFEASIBLE
        if surrogate.is_flat and not found.slacks:
            return state, NOTHING_TO_LEARN
        return state, CONVERGED if state.calm >= settings.calm else cannot_tell(regret)
