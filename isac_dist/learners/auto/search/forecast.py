"""What the stored steps say of a rule: the critic's value of it, at any settings."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Episodes
from isac_dist.core.errors import InputError
from isac_dist.core.spaces import Space, leaf_description
from isac_dist.learners.auto.critics.base import Outlook
from isac_dist.learners.auto.critics.model import Model
from isac_dist.learners.auto.critics.smooth import SmoothCritic
from isac_dist.learners.auto.endings import foresight_of
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.transitions import DistinctSteps
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.policies.rules import Rule


class RuleForecast:
    """The simulator's keywords count as further columns of each action. `played` has each episode's point."""

    def __init__(
        self,
        rule: Rule,
        cube: Cube,
        episodes: Episodes,
        played: Array,
        gamma: float,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self._rule = rule
        self._cube = cube
        self._extra = np.array(["simulator" in column.of for column in rule.variables.columns])[cube.owners]
        extra = self._extras(played).repeat(episodes.lengths, axis=0)
        episodes = replace(episodes, actions=np.hstack([episodes.actions, extra]))
        box = leaf_description("box", "float64", np.zeros(extra.shape[1]), np.ones(extra.shape[1]))
        done = Space({"type": "tuple", "parts": [rule.action_space.description, box]})
        small = replace(settings, centres=settings.rule_anchors, value_centres=settings.rule_anchors // 2)
        steps = DistinctSteps.of(episodes)
        model = Model(steps, rule.observation_space, done, small, rng)
        foresight = foresight_of(episodes, np.full(len(episodes), 1 / len(episodes)), gamma, settings)
        self._critic = critic = SmoothCritic(steps, model, foresight, settings.rule_anchors, small, rng)
        anchors = critic.anchors.observations
        self._observations = rule.restored(anchors)
        self._starts = cdist(episodes.first_observations / critic.spread, anchors / critic.spread).argmin(
            axis=1
        )
        self._markdown = settings.markdown * float(episodes.rewards.std())
        self._length = 0.0 if episodes.terminated.any() else 1 / (1 - foresight.discount)
        self._known: dict[bytes, float] = {}

    def __call__(self, points: Array) -> Array:
        """Raises an InputError if the rule fails on a stored observation."""
        return np.array([self._value(point) for point in points])

    def _value(self, point: Array) -> float:
        if (key := point.tobytes()) not in self._known:
            own = self._rule.actions(self._cube.parameters(point), self._observations)
            if self._rule.action_space.outside(own).any():
                raise InputError("the rule's action is not in its space")
            extra = self._extras(point[None]).repeat(len(own), axis=0)
            outlook = self._critic.outlook(np.hstack([own, extra])[:, None])
            self._known[key] = self._total(outlook)
        return self._known[key]

    def _total(self, outlook: Outlook) -> float:
        """A step of which little is known is marked down, or the best forecast would be the wildest."""

        def from_starts(paid: Array) -> float:
            return float(outlook.values(np.ones_like(paid), paid)[self._starts].mean())

        paid = outlook.rewards - self._markdown * outlook.novelty
        # Where no episode ends by itself, a sum that is cut short must not hide the costs that it leaves out.
        level = float(np.mean(paid)) if self._length else 0.0
        return from_starts(paid - level) + level * self._length

    def _extras(self, points: Array) -> Array:
        return self._cube.features(points)[:, self._extra]
