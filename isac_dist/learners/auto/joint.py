"""The default learner for a policy beside varied keywords of the simulator.

The policy sees the keywords' values, so it is learned as ever, on episodes that begin with different ones.
The search compares those values among episodes that one policy played.
"""

from dataclasses import replace

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.batches import Plan
from isac_dist.learners.auto.learner import AutoLearner
from isac_dist.learners.auto.search.experience import Experience
from isac_dist.learners.auto.search.landscape import Landscape
from isac_dist.learners.auto.search.searcher import Searcher
from isac_dist.learners.auto.search.state import VERSION, SearchState
from isac_dist.learners.auto.settings import DEFAULTS, Settings
from isac_dist.learners.auto.state import AutoState, label, restored, stored
from isac_dist.learners.base import Diagnostics, Learner, State, Task
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import MAX_TRIES
from isac_dist.offpolicy.surface.tries import Tries
from isac_dist.offpolicy.window import Window
from isac_dist.policies.adaptive import Adaptive

_PARTS = "policy.", "search."
_TRIES = 2, 6  # For each policy of a batch. It takes two to compare, and each stores the policy again.


class JointLearner(Learner):
    """Beside its parts' states, it keeps the labels of the `explorers`, whose returns mislead the search."""

    OPTIONS = AutoLearner.OPTIONS
    defaults = staticmethod(AutoLearner.defaults)

    def __init__(self, task: Task, settings: Settings = DEFAULTS) -> None:
        assert isinstance(task.policy, Adaptive)
        self._family = task.policy
        self._options = task.options
        self._start, own = task.policy.split(task.policy.checked(task.options.initial, "initial"))
        options = replace(task.options, initial=own.tolist())
        if inheritance := task.inheritance:
            inheritance = inheritance._replace(
                episodes=task.policy.as_inner(inheritance.episodes, inheritance.settings)
            )
        inner = task._replace(options=options, policy=task.policy.inner, inheritance=inheritance)
        self._learner = AutoLearner(inner, settings)
        self._cube = Cube(task.policy.variables)
        self._searcher = Searcher(self._cube, self._start, settings)
        self._first_tries = settings.first_tries
        self._window: Window | None = None

    def init(self, episodes: int | None = None) -> State:
        team = self._searcher.first_tries(
            self._start, self._first_tries, np.random.default_rng(self._options.seed)
        )
        search = SearchState.starting(self._start, team)
        return _joined(self._learner.init(), search, np.zeros(0, np.int64))

    def plan(self, state: State) -> Plan:
        of_policy, search = _parted(state)
        episodes, policies = self._team(of_policy)
        pairs = np.array([np.append(setting, policy) for policy in policies for setting in search.team])
        episodes = self._options.batch or min(max(episodes, len(pairs)), self._options.window or 1)
        return Plan(episodes, pairs[:episodes])

    def inherit(self, state: State) -> tuple[State, Diagnostics]:
        """The settings stay, since no episode has compared them under the new policy."""
        of_policy, search = _parted(state)
        of_policy, learned = self._learner.inherit(of_policy)
        return _joined(of_policy, search, state["explorers"]), learned

    def step(self, state: State, window: Window) -> tuple[State, Diagnostics]:
        of_policy, search = _parted(state)
        search = search._replace(updates=search.updates + 1)
        rng = np.random.default_rng([self._options.seed, search.updates, 1])
        of_policy, learned = self._learner.step(of_policy, self._inner_window(window))
        experience = Experience.of(None, window, self._options)
        tries = self._compared(experience.tries, window, state["explorers"])
        incumbent = self._cube.points(search.parameters)
        landscape = Landscape.fitted(self._cube, tries, experience.measures, search.shape, incumbent)
        found = self._searcher.look(landscape, search.parameters, rng)
        episodes, policies = self._team(of_policy)
        best = self._cube.parameters(found.candidates[0])
        others, _ = self._searcher.next_tries(
            landscape, found, search.team[:0], int(np.clip(episodes // len(policies), *_TRIES))
        )
        # The policy is to be best at the best settings, so it always plays there.
        team = np.vstack([best, others[(others != best).any(axis=1)]])[: len(others)]
        search = search._replace(parameters=best, team=team, shape=landscape.shapes)
        search, settled = self._searcher.review(search, landscape, found, window, rng)
        # The two are reviewed at the same times. The verdict that claims less stands.
        verdicts = [learned.finished, settled]
        finished = (
            min(map(str, verdicts), key=lambda text: text.startswith("converged")) if all(verdicts) else None
        )
        explorers = np.append(state["explorers"], label(AutoState.of(of_policy).explorer))
        return _joined(of_policy, search, explorers), Diagnostics(
            found.estimate, details=found.details, finished=finished
        )

    def _team(self, of_policy: State) -> tuple[int, Array]:
        """The policy learner's batch, with the incumbent if it would otherwise only explore."""
        own = AutoState.of(of_policy)
        episodes, team, _ = self._learner.plan(of_policy)
        assert team is not None
        only_explores = own.updates and (team == own.explorer).all()
        return episodes, np.vstack([team, own.parameters]) if only_explores else team

    def _inner_window(self, window: Window) -> Window:
        """The same episodes as the policy saw them, with one version for each of its own vectors."""
        episodes = window.episodes
        if self._window is None:
            self._window = Window(self._family.inner, window.capacity, list(episodes.metrics))
        else:
            known = int(np.searchsorted(episodes.numbers, self._window.episodes.numbers[-1], "right"))
            episodes = episodes.part(known, len(episodes))
        settings, policies = zip(
            *(self._family.split(window.parameters[v]) for v in episodes.policies.tolist()), strict=True
        )
        versions = np.array([label(policy) for policy in policies])
        inner = replace(self._family.as_inner(episodes, np.array(settings)), policies=versions)
        self._window.extend(inner, dict(zip(versions.tolist(), policies, strict=True)))
        return self._window

    def _compared(self, tries: Tries, window: Window, explorers: Array) -> Tries:
        """The later half, since the policy improves. Tries of one policy count as sharing a luck."""
        versions = window.episodes.policies[tries.firsts].tolist()
        labels = np.array([label(self._family.split(window.parameters[version])[1]) for version in versions])
        rows = np.flatnonzero(~np.isin(labels, explorers))
        rows = rows[len(rows) // 2 :] if len(rows) > 2 * self._first_tries else np.arange(len(labels))
        return tries._replace(lucks=labels).part(rows[-MAX_TRIES:])


def _joined(of_policy: State, search: SearchState, explorers: Array) -> State:
    parts = zip(_PARTS, (of_policy, stored(search, VERSION)), strict=True)
    state = {prefix + name: value for prefix, part in parts for name, value in part.items()}
    return state | {
        "parameters": np.append(search.parameters, of_policy["parameters"]),
        "explorers": explorers,
    }


def _parted(state: State) -> tuple[State, SearchState]:
    of_policy, search = (
        {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
        for prefix in _PARTS
    )
    return of_policy, restored(SearchState, search, VERSION)
