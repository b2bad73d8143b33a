"""Trials under constraints: real episodes must show that a policy meets them, by a margin for their doubt."""

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.measures import Measure
from isac_dist.learners.auto.returns import RealReturns
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.state import AutoState, label


class Feasibility:
    def __init__(self, real: RealReturns, slacks: list[Measure], luck: float, settings: Settings) -> None:
        self._real = real
        self._slacks = slacks
        self._luck = luck
        self._settings = settings
        with np.errstate(all="ignore"):
            self._spreads = np.nan_to_num([slack.samples(slack.tangent()).std() for slack in slacks]) + 1e-300

    def standing(self, parameters: Array) -> tuple[Array, Array]:
        """Each slack, and its standard error. The window's spread counts as one episode of the policy's."""
        record = self._real.record(parameters)
        is_own = record.weights > 0
        weights = record.weights[is_own]
        samples = np.array([slack.samples(slack.tangent(record.weights))[is_own] for slack in self._slacks])
        with np.errstate(all="ignore"):
            means = samples @ weights
            variances = (samples - means[:, None]) ** 2 @ weights + self._spreads**2 / record.episodes
        errors = np.sqrt(np.nan_to_num(variances) / record.episodes)
        return np.where(np.isfinite(means), means, -self._spreads), errors

    def shortfall(self, parameters: Array, margin: float) -> float:
        """0 if every constraint is met by so many standard errors."""
        slacks, errors = self.standing(parameters)
        return float(np.sum((margin * errors - slacks).clip(0) / self._spreads))

    def spare(self, parameters: Array) -> Array:
        """What each slack has beyond the margin and its own doubt."""
        slacks, errors = self.standing(parameters)
        return np.asarray(slacks - (self._settings.margin + 1) * errors).clip(0)

    def judge(self, state: AutoState, played: list[Array]) -> AutoState:
        """With the new incumbent, and with prices that aim the next proposal just past the margin.

        An incumbent keeps its place on half the margin, or every unlucky episode would unseat it.
        """
        margin = self._settings.margin
        incumbent = state.parameters
        for policy in [self._real.start, *played]:
            is_proposal = label(policy) in state.proposals
            if is_proposal:
                slacks, errors = self.standing(policy)
                misses = (margin + 0.5 - slacks / (errors + 1e-300)) / 2
                state = state.with_prices(state.prices.corrected(misses.clip(-1, 1), self._settings))
            if not self._real.record(policy).is_witnessed:
                continue
            if self.shortfall(incumbent, margin / 2):
                wins = self.shortfall(policy, margin) < self.shortfall(incumbent, margin)
            else:
                lead = self._real.lead(policy, incumbent, self._luck)
                wins = not self.shortfall(policy, margin) and lead.amount > lead.error * (not is_proposal)
            incumbent = policy if wins else incumbent
        return state._replace(parameters=incumbent)

    def rival(self, incumbent: Array, played: list[Array]) -> Array | None:
        """As far towards a policy that earns more, but is infeasible, as the weighted episodes allow.

        No price gives such a blend, and the best policy under a constraint is often one.
        """
        settings = self._settings
        record = self._real.record
        better = [
            p
            for p in played
            if record(p).mean > record(incumbent).mean and self.shortfall(p, settings.margin)
        ]
        if not better or self.shortfall(incumbent, settings.margin):
            return None
        near, far = incumbent, max(better, key=lambda policy: record(policy).mean)
        for _ in range(settings.halvings):
            middle = (near + far) / 2
            is_safe = record(middle).is_witnessed and not self.shortfall(middle, settings.margin + 0.5)
            near, far = (middle, far) if is_safe else (near, middle)
        return None if near is incumbent else near
