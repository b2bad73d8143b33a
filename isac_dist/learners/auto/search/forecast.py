"""What the stored steps say of a rule: the objective and each constraint's slack, at any settings."""

from dataclasses import replace

import numpy as np

from isac_dist.core.arrays import Array, run_sums, typical
from isac_dist.core.errors import InputError
from isac_dist.core.spaces import Space, leaf_description
from isac_dist.learners.auto.critics.endings import with_time_limits
from isac_dist.learners.auto.critics.totals import TotalsCritic
from isac_dist.learners.auto.pricing import payments
from isac_dist.learners.auto.search.experience import Experience
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.base import Task
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import Forecast
from isac_dist.policies.rules import Rule


class RuleForecast:
    """The simulator's keywords are further columns of each action, and so is being another simulator."""

    def __init__(
        self, task: Task, cube: Cube, experience: Experience, settings: Settings, rng: np.random.Generator
    ) -> None:
        assert isinstance(task.policy, Rule)
        self._rule = rule = task.policy
        self._cube = cube
        self._extra = np.array(["simulator" in column.of for column in rule.variables.columns])[cube.owners]
        episodes, rows = experience.newest(settings.rule_steps)
        paid, self._constants = payments(episodes, task.options)
        if not task.states_ends:
            episodes = with_time_limits(episodes, settings)
        extra = cube.features(cube.points(experience.settings[rows]))[:, self._extra]
        if len(np.unique(is_foreign := experience.is_foreign[rows])) > 1:
            extra = np.column_stack([extra, is_foreign])
        episodes = replace(episodes, actions=np.hstack([episodes.actions, extra.repeat(episodes.lengths, 0)]))
        self._width = episodes.actions.shape[1]
        box = leaf_description("box", "float64", np.zeros(extra.shape[1]), np.ones(extra.shape[1]))
        spaces = (
            rule.observation_space,
            Space({"type": "tuple", "parts": [rule.action_space.description, box]}),
        )

        totals = run_sums(paid, episodes.offsets)
        places = np.flatnonzero(_are_usual(totals, episodes.streams, settings))
        paid = paid[episodes.steps_of(places)[0]]
        is_alone = not len(experience.tries.counts)
        self._critic = TotalsCritic(
            episodes.chosen(places), paid, spaces, task.options.gamma, settings, rng, is_alone
        )
        self._observations = rule.restored(self._critic.anchors.observations)
        self._known: dict[bytes, Array] = {}

    def __call__(self, points: Array) -> Array:
        """[points, quantities]. Raises an InputError if the rule fails on a stored observation."""
        return np.array([self._totals(point) for point in points])

    def of(self, quantity: int) -> Forecast:
        return lambda points: self(points)[:, quantity]

    def _totals(self, point: Array) -> Array:
        if (key := point.tobytes()) not in self._known:
            own = self._rule.actions(self._cube.parameters(point), self._observations)
            if self._rule.action_space.outside(own).any():
                raise InputError("the rule's action is not in its space")
            extra = self._cube.features(point[None])[0, self._extra]
            actions = np.zeros((len(own), 1, self._width))
            actions[:, 0, : own.shape[1]] = own
            actions[:, 0, own.shape[1] : own.shape[1] + len(extra)] = extra
            self._known[key] = self._critic(actions) + self._constants
        return self._known[key]


def _are_usual(totals: Array, lucks: Array, settings: Settings) -> Array:
    """All but the episodes that did worst in some quantity, for their luck. Those would set the scales."""
    if len(totals) <= 2 * settings.first_tries:
        return np.ones(len(totals), bool)
    net = totals.copy()
    for luck in np.unique(lucks):
        net[lucks == luck] -= np.median(totals[lucks == luck], axis=0)
    worst = (net / typical(net)[1]).min(axis=1)
    return np.asarray(~(worst < np.quantile(worst, 1 - settings.kept)))
