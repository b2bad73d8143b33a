"""One update of the default learner: a critic, an actor, the word of real returns, and the next batch."""

from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.batches import Plan
from isac_dist.core.episodes import Episodes
from isac_dist.core.errors import InputError
from isac_dist.core.measures import Totals
from isac_dist.core.spaces import Space
from isac_dist.learners.auto import stopping, trials
from isac_dist.learners.auto.actor.base import Improvement
from isac_dist.learners.auto.batching import batch_size, default_lag, default_window
from isac_dist.learners.auto.critics.counted import CountedCritic
from isac_dist.learners.auto.critics.markov import hidden_share
from isac_dist.learners.auto.feasibility import Feasibility
from isac_dist.learners.auto.improver import Improver
from isac_dist.learners.auto.offline import Rehearsal
from isac_dist.learners.auto.pricing import payments
from isac_dist.learners.auto.returns import RealReturns
from isac_dist.learners.auto.settings import DEFAULTS, Settings
from isac_dist.learners.auto.state import AutoState, label
from isac_dist.learners.base import Diagnostics, Learner, State, Task
from isac_dist.learners.details import details
from isac_dist.offpolicy.estimators import importance
from isac_dist.offpolicy.window import Window
from isac_dist.options.settings import Budget
from isac_dist.policies.catalogue import richest_policy


class AutoLearner(Learner):
    OPTIONS = frozenset({"initial", "width", "fresh", "constraints", "baseline", "source"})

    def __init__(self, task: Task, settings: Settings = DEFAULTS) -> None:
        self._options = task.options
        self._policy = task.policy
        self._task = task
        self._inheritance = task.inheritance
        self._improver = Improver(task, settings)
        self._settings = settings
        self._initial = task.policy.checked(task.options.initial, "initial")
        if (width := task.policy.action_space.width) > settings.action_width:
            raise InputError(
                f"an action has {width:,} numbers, and auto takes up to {settings.action_width}; "
                "try --algorithm isac"
            )

    @staticmethod
    def default_policy(observations: Space, actions: Space) -> str:
        return richest_policy(observations, actions)

    @staticmethod
    def defaults(task: Task) -> dict[str, Any]:
        return {"window": default_window(task), "lag": default_lag(task.options), "budget": Budget()}

    def init(self, episodes: int | None = None) -> State:
        return AutoState.starting(self._initial).stored()

    def plan(self, state: State) -> Plan:
        own = AutoState.of(state)
        episodes = batch_size(self._options, own.wanted)
        return Plan(episodes, own.team[:episodes])

    def inherit(self, state: State) -> tuple[State, Diagnostics]:
        """The first batch then plays the result beside the start, which can win its place back."""
        inheritance = self._task.taught_by
        assert inheritance
        own = Rehearsal(self._task, inheritance.episodes, self._settings)(AutoState.of(state))
        team = np.array([own.parameters, self._initial, own.explorer])
        return own._replace(team=team, mark=own.parameters, updates=1).stored(), Diagnostics()

    def step(self, state: State, window: Window) -> tuple[State, Diagnostics]:
        settings = self._settings
        options = self._options
        own = AutoState.of(state)
        episodes = window.episodes
        rng = np.random.default_rng([options.seed, own.updates])
        totals = Totals.of(episodes, options.gamma)
        real = RealReturns(window, self._initial, options.gamma, settings)
        if (objective := totals.objective(options.objective)).formula:
            real = real.around(own.parameters, objective)
        is_new = episodes.numbers >= own.episodes
        versions = np.unique(episodes.policies[is_new])
        played = list({label(p): p for p in map(window.parameters.__getitem__, versions.tolist())}.values())

        weights = real.record(own.parameters).weights
        length = float(weights @ episodes.lengths)
        known = self._with_inherited(episodes, own.updates)
        weights = np.pad(weights, (len(known) - len(episodes), 0))
        paid, _ = payments(known, options, weights)
        if options.constraints:
            own = own.with_prices(own.prices.scaled(known, paid))
        critic, found = self._improver(own, known, own.prices.rewards(paid), weights, rng)
        if options.watched or (self._inheritance and not self._inheritance.is_same.all()):
            found = found._replace(exact_value=None)  # Its rewards are not the real ones.
        luck = found.noise**2 * length
        slacks = [totals.measure(constraint.slack) for constraint in options.conditions]
        feasibility = Feasibility(real, slacks, luck, settings) if slacks else None
        own = (
            feasibility.judge(own, played) if feasibility else trials.judge(own, played, real, luck, settings)
        )
        judged = own.parameters
        growth = settings.exact_growth if found.exact_value else settings.growth
        own = own._replace(
            greedy=found.greedy,
            explorer=found.explorer,
            episodes=int(episodes.numbers[-1]) + 1,
            updates=own.updates + 1,
            wanted=growth * min(episodes.steps / episodes.lengths[is_new].mean(), len(episodes)),
        )
        proposal = self._policy.sharpened(found.greedy, settings.sharpness)
        if found.exact_value:
            own = own._replace(parameters=max(own.parameters, proposal, key=found.exact_value))
        if feasibility:
            own = self._constrained_team(own, proposal, feasibility.rival(own.parameters, played))
        else:
            own = self._next_team(own, proposal, found, real, rng)

        def value(log_weights: Array) -> float:
            return importance.weighted(log_weights, real.returns).value

        weighted = real.record(own.parameters).weighted
        shown = details(window, weighted, own.parameters, proposal - own.parameters, value, own.updates)
        shown["critic"] = "counted" if isinstance(critic, CountedCritic) else "smooth"
        shown["failures"] = int(own.failures.sum())
        shown |= {"feasible": not feasibility.shortfall(own.parameters, 0)} if feasibility else {}
        finished = None
        if stopping.is_due(window, own.mark_episodes, settings):
            regrets = self._regrets(own, proposal, found, length)
            if feasibility:  # Slack that is left over could have been sold at its price.
                regrets = regrets._replace(mark=regrets.mark + own.amounts @ feasibility.spare(own.mark))
            own, finished = stopping.review(own, real, regrets, luck, settings)
            if finished == stopping.CONVERGED and not real.is_perfect(own.parameters):
                finished = stopping.HIDDEN_STATE if self._hides_state(episodes, rng) else finished
            finished = finished if shown.get("feasible", True) else finished and stopping.INFEASIBLE
        return own.stored(), Diagnostics(
            real.estimate(judged), details=shown, finished=finished, judged=judged
        )

    def _hides_state(self, episodes: Episodes, rng: np.random.Generator) -> bool:
        spaces = self._policy.observation_space, self._policy.action_space
        return hidden_share(episodes, *spaces, self._settings, rng) > self._settings.hidden

    def _with_inherited(self, episodes: Episodes, updates: int) -> Episodes:
        """Of those from another simulator, each update keeps half as many, as the run's own take over."""
        if not (inheritance := self._inheritance):
            return episodes
        foreign = np.flatnonzero(~inheritance.is_same)
        is_kept = inheritance.is_same.copy()
        is_kept[foreign[len(foreign) - (len(foreign) >> min(updates, 62)) :]] = True
        return Episodes.join([inheritance.chosen(is_kept).episodes, episodes]) if is_kept.any() else episodes

    def _regrets(
        self, state: AutoState, proposal: Array, found: Improvement, length: float
    ) -> stopping.Regrets:
        best = found.worth(proposal)
        return stopping.Regrets(
            mark=length * (best - found.worth(state.mark)),
            start=length * (best - found.worth(self._initial)),
            proposal=length * (found.ceiling - best) * self._policy.is_universal,
        )

    def _next_team(
        self,
        state: AutoState,
        proposal: Array,
        found: Improvement,
        real: RealReturns,
        rng: np.random.Generator,
    ) -> AutoState:
        incumbent = state.parameters
        if found.exact_value:
            team = [state.explorer] * (3 if found.has_untried else 1) + [incumbent]
            return state._replace(team=np.array(team), failures=state.failures[:0])
        if real.is_perfect(incumbent):  # Nothing can replace it until it has been seen to miss.
            return self._with_team(state._replace(failures=state.failures[:0]), incumbent, None)
        differs = (
            abs(found.worth(proposal) - found.worth(incumbent)) > self._settings.negligible * found.stake
        )
        rival = real.climb(incumbent, rng) if state.failures.any() else None
        return self._with_team(state, proposal if differs else None, rival)

    def _constrained_team(self, state: AutoState, proposal: Array, rival: Array | None) -> AutoState:
        """A margin narrows only with a policy's own episodes, so the explorer has just a quarter."""
        state = self._with_team(state, proposal, None)
        if batch_size(self._options, state.wanted) == 1:
            return state
        third = state.parameters if rival is None else rival
        return state._replace(team=np.array([proposal, state.explorer, third, proposal]))

    def _with_team(self, state: AutoState, proposal: Array | None, rival: Array | None) -> AutoState:
        """In a batch too small for all of them, the rival waits. In a batch of one, the others take turns."""
        team = [state.explorer]
        batch = batch_size(self._options, state.wanted)
        if proposal is not None:
            team *= 2 if batch > 4 else 1  # The explorer's steps teach more, once a trial has enough.
            team.insert(len(team) if batch > 1 else state.updates % 2, proposal)
            state = state._replace(
                proposals=np.append(state.proposals, label(proposal))[-1 - self._options.lag :]
            )
        if rival is not None:
            team += [rival] * int(state.failures.sum())
        return state._replace(team=np.array(team))
