"""One round of the search: from tries to the best settings, the next tries, and any reason to stop."""

from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.learners.auto.search import moves
from isac_dist.learners.auto.search.state import SearchState
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.stopping import CONVERGED, LEAST_SCALE, NOTHING_TO_LEARN, cannot_tell, is_due
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import Belief, Surrogate
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.window import Window

_DRAWS = 200  # From the posterior, for the expected regret.


class Round(NamedTuple):
    candidates: Array
    """Points. The first is the best."""
    belief: Belief

    @property
    def estimate(self) -> Answer:
        """Of the best, for the history."""
        error = float(np.sqrt(max(self.belief.covariance[0, 0], 0)))
        doubt = "it is forecast from the episodes that chose these settings"
        return Answer(float(self.belief.means[0]), error, 2 * error, 0.0, 0.0, doubt)


class Searcher:
    def __init__(self, cube: Cube, initial: Array, settings: Settings) -> None:
        self._cube = cube
        self._initial = initial
        self._settings = settings

    def first_tries(self, count: int, rng: np.random.Generator) -> Array:
        """The start, and others well away from it."""
        cube = self._cube
        others = moves.around(cube, cube.points(self._initial), count - 1, rng, self._settings.first_reach)
        return np.vstack([self._initial, cube.parameters(others)])

    def look(
        self, surrogate: Surrogate, best: Array, luck: Array | None, repeats: int, rng: np.random.Generator
    ) -> Round:
        """`best` is the present result. A point must beat it by a margin for its doubt."""
        cube = self._cube
        settings = self._settings
        incumbent = cube.points(best)

        def score(points: Array) -> Array:
            return surrogate.means(points, incumbent, settings.wariness)

        tried = np.vstack([incumbent, surrogate.points])
        leaders = tried[np.argsort(-score(tried), kind="stable")[: settings.leaders]]
        point = moves.climb(cube, score, leaders[0], settings.search_sweeps, rng)
        near = moves.around(cube, point, settings.near_candidates, rng)
        far = cube.uniform(settings.near_candidates // 4, rng)
        candidates = np.vstack([point, leaders, near, far])
        candidates = candidates[np.sort(np.unique(candidates, axis=0, return_index=True)[1])]
        return Round(candidates, surrogate.belief(candidates, luck, repeats))

    def next_tries(self, found: Round, count: int) -> Array:
        """Fewer, if there are no more settings."""
        return self._cube.parameters(found.candidates[moves.most_telling(found.belief, count)])

    def review(
        self, state: SearchState, surrogate: Surrogate, found: Round, window: Window, rng: np.random.Generator
    ) -> tuple[SearchState, str | None]:
        """If one is due: what has been gained since the last, and what might still be?"""
        settings = self._settings
        if not is_due(window, state.mark_episodes, settings):
            return state, None
        episodes = int(window.episodes.numbers[-1]) + 1
        best, mark, start = surrogate.means(
            self._cube.points(np.array([state.parameters, state.mark, self._initial]))
        )
        draws = rng.multivariate_normal(
            found.belief.means, found.belief.covariance, _DRAWS, "ignore", method="eigh"
        )
        regret = float(np.mean(draws.max(axis=1) - draws[:, 0])) + max(best - mark, 0)
        tolerance = settings.search_tolerance * max(best - start, LEAST_SCALE * surrogate.noise)
        is_early = episodes < settings.least_episodes
        is_closing = regret < state.least_regret / np.sqrt(settings.review_growth)
        state = state._replace(
            mark=state.parameters,
            mark_episodes=episodes,
            calm=(state.calm + 1) * bool(regret <= tolerance),
            stalled=(state.stalled + 1) * (not (is_early or is_closing)),
            least_regret=regret if is_early or is_closing else state.least_regret,
        )
        if is_early:
            return state, None
        if surrogate.is_flat:
            return state, NOTHING_TO_LEARN
        if state.calm >= settings.calm:
            return state, CONVERGED
        return state, cannot_tell(regret) if state.stalled >= settings.patience else None
