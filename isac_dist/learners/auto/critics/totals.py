"""A small smooth critic that forecasts an episode's totals of several quantities, under any policy."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Episodes
from isac_dist.core.spaces import Space
from isac_dist.learners.auto.critics.base import Foresight
from isac_dist.learners.auto.critics.endings import foresight_of
from isac_dist.learners.auto.critics.model import Model
from isac_dist.learners.auto.critics.smooth import SmoothCritic
from isac_dist.learners.auto.critics.support import Support
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.transitions import DistinctSteps


class TotalsCritic:
    """`paid` is [steps, quantities], and of each, more is better.

    If it `is_alone`, no real return will correct it, so it shuns all that the steps cannot vouch for.
    """

    def __init__(
        self,
        episodes: Episodes,
        paid: Array,
        spaces: tuple[Space, Space],
        gamma: float,
        settings: Settings,
        rng: np.random.Generator,
        is_alone: bool = False,
    ) -> None:
        small = replace(settings, centres=settings.rule_anchors, value_centres=settings.rule_anchors // 2)
        steps = DistinctSteps.of(replace(episodes, rewards=paid[:, 0]), paid[:, 1:])
        foresight = foresight_of(episodes, np.full(len(episodes), 1 / len(episodes)), gamma, settings)
        self._length = 0.0
        if not episodes.terminated.any():
            length = round(episodes.lengths.mean())
            foresight = Foresight(gamma, min(length - 1, settings.horizon))
            self._length = float(np.sum(gamma ** np.arange(length)))
        model = Model(steps, *spaces, small, rng)
        self._critic = critic = SmoothCritic(steps, model, foresight, settings.rule_anchors, small, rng)
        self.anchors = critic.anchors
        starts, anchors = (
            episodes.first_observations / critic.spread,
            self.anchors.observations / critic.spread,
        )
        self._starts = np.bincount(cdist(starts, anchors).argmin(axis=1), minlength=len(anchors)) / len(
            starts
        )
        self._markdowns = settings.markdown * np.column_stack([steps.rewards, steps.others]).std(axis=0)
        self._usual_novelty = np.average(critic.novelty(model.fitted.features), weights=steps.counts)
        self._support = Support(critic, steps, spaces[1]) if is_alone else None

    def __call__(self, actions: Array) -> Array:
        """Under an even choice among `actions` [anchors, k, width].

        A step of which little is known is marked down, or the best forecast would be the wildest.
        """
        outlook = self._critic.outlook(actions)
        assert outlook.others is not None
        novelty = outlook.novelty[:, :, None] - self._usual_novelty
        if self._support:
            novelty += self._support.trespass(actions, outlook)[:, :, None]
        paid = np.dstack([outlook.rewards, outlook.others]) - self._markdowns * novelty
        paid = paid.mean(axis=1)
        backup = outlook.moves(np.full(outlook.rewards.shape, 1 / actions.shape[1]))
        # Where no episode ends by itself, a sum that is cut short must not hide the costs that it leaves out.
        levels = self.anchors.shares @ paid * bool(self._length)
        foresight = outlook.foresight._replace(horizon=max(outlook.foresight.horizon - 1, 0))
        totals = []
        for own in (paid - levels).T:
            later = outlook.later(foresight.total(backup, own)).mean(axis=1) * bool(outlook.foresight.horizon)
            totals.append(self._starts @ (own + foresight.discount * later))
        return np.asarray(totals + levels * self._length)
