"""A critic that shares what it sees among similar states and actions.

    Q(s, a) = r̂(s, a) + γ [ ĉ(s, a) · mean V(ŝ′(s, a) + shock) + correction(s, a) ]

The model gives r̂, ĉ and ŝ′, and the shocks are its residuals. The correction regresses what the real next
states were worth beyond that, so the model only lowers the noise: where it is wrong, the steps overrule it.
All of this is linear in V's weights, so a policy is evaluated by small matrices.
"""

import numpy as np

from isac_dist.core.arrays import Array, typical
from isac_dist.learners.auto.critics.base import Anchors, Backup, Foresight, Outlook
from isac_dist.learners.auto.critics.basis import ValueBasis
from isac_dist.learners.auto.critics.kernels import spread_out, thinning
from isac_dist.learners.auto.critics.model import Forecast, Model
from isac_dist.learners.auto.settings import Settings
from isac_dist.learners.auto.transitions import DistinctSteps

_NARROWING = 16  # A power of the kernel that reaches about as far as from one centre to the next.
_FAR_OFF = 0.01  # A step with less weight is no anchor: the size of its errors would rule every fit.
_IGNORED = 1e6  # Times its own, the spread of a column that the model does not look at.


class SmoothCritic:
    is_exact = False

    def __init__(
        self,
        steps: DistinctSteps,
        model: Model,
        foresight: Foresight,
        anchors: int,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self._model = model
        self._foresight = foresight
        self._smoother = smoother = model.smoother
        self.centre, self.spread = _scaling(steps, model)

        rows = np.flatnonzero(smoother.weights > _FAR_OFF * steps.counts)
        rows = rows[thinning(len(rows), settings.subsample)]
        points = model.states[rows] * model.relevance
        places, shares = spread_out(points, smoother.weights[rows], rng.random(anchors))
        rows = rows[places]
        self.anchors = Anchors(steps.observations[rows], steps.masks[rows], shares / shares.sum())
        self._states = model.states[rows]
        self._basis = ValueBasis(self._states, shares, model.relevance, settings)
        residuals = model.following - model.fitted.following
        variance = np.average((residuals * model.relevance) ** 2, axis=0, weights=smoother.weights).max()
        self.is_brittle = bool(variance < settings.brittle**2)
        self._blur = self._blurring(residuals, steps.continues, settings.shocks, rng)
        self._crowds = np.bincount(smoother.features.argmax(axis=1), smoother.weights, len(smoother.centres))

        self._reward_errors = steps.rewards - model.fitted.rewards
        self._surprises = self._basis(model.following) * steps.continues[:, None]
        self._surprises -= self._forecast_basis(model.fitted) @ self._blur
        self._correction = np.zeros((len(smoother.centres), len(self._blur)))
        if settings.correcting:
            self._correct(rng.choice(steps.actions, (len(rows), 1)))

    def outlook(self, actions: Array) -> Outlook:
        n, k, width = actions.shape
        forecast = self._model(np.repeat(self._states, k, axis=0), actions.reshape(-1, width))
        following = self._forecast_basis(forecast)
        features = forecast.features
        basis = self._basis

        def moves(chances: Array) -> Backup:
            def mean(table: Array) -> Array:
                return np.asarray((chances[:, None, :] @ table.reshape(n, k, -1))[:, 0])

            arrivals = mean(following) @ self._blur + mean(features) @ self._correction
            return Backup(basis.projection @ arrivals, basis.projection.dot, basis.at_anchors.dot)

        def later(weights: Array) -> Array:
            values = following @ (self._blur @ weights) + features @ (self._correction @ weights)
            return np.asarray(values.reshape(n, k))

        novelty = self.novelty(features).reshape(n, k)
        rewards, others = (
            forecast.rewards.reshape(n, k),
            forecast.others.reshape(n, k, forecast.others.shape[1]),
        )
        return Outlook(rewards, novelty, moves, later, self._foresight, others=others)

    def novelty(self, features: Array) -> Array:
        """Of decisions, from their `features` in the model."""
        nearest = features.argmax(axis=1)
        tries = features[np.arange(len(features)), nearest] ** _NARROWING * self._crowds[nearest]
        return np.asarray(1 / np.sqrt(1 + tries))

    def noise(self, weights: Array) -> float:
        errors = self._reward_errors + self._foresight.discount * (self._surprises @ weights)
        return float(np.sqrt(np.average(errors**2, weights=self._smoother.weights)))

    def _forecast_basis(self, forecast: Forecast) -> Array:
        basis = self._basis(forecast.following)
        basis *= forecast.continues[:, None]
        return basis

    def _blurring(self, residuals: Array, continues: Array, count: int, rng: np.random.Generator) -> Array:
        """From the weights of V(s) to those of the mean of V(s + shock)."""
        basis = self._basis
        identity = np.eye(len(basis.projection))
        odds = self._smoother.weights * continues
        if not (count and odds.any()):
            return identity
        shocks = rng.choice(residuals, (count, len(self._states)), p=odds / odds.sum())
        blurred = sum(basis(self._states + shock) for shock in [*shocks, *-shocks]) / (2 * count)
        return np.asarray(identity + basis.projection @ (blurred - basis.at_anchors))

    def _correct(self, actions: Array) -> None:
        """One ridge serves all values. It is chosen on those of playing `actions`, under a ridge of 1."""
        smoother = self._smoother
        moments = smoother.moments(self._surprises)
        self._correction = smoother.solve(moments, 1.0)
        outlook = self.outlook(actions)
        weights = outlook.evaluate(np.ones_like(outlook.rewards), outlook.rewards)
        self._correction = smoother.solve(
            moments, smoother.ridge(self._surprises @ weights, moments @ weights)
        )


def _scaling(steps: DistinctSteps, model: Model) -> tuple[Array, Array]:
    centre, spread = typical(steps.observations)
    spread *= _IGNORED
    encoding = model.observations
    centre[encoding.columns] = encoding.centre[: len(encoding.columns)]
    spread[encoding.columns] = (encoding.spread / model.relevance)[: len(encoding.columns)]
    return centre, spread
