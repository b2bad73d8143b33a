"""A Gaussian process for returns on common random numbers (Pearce, Poloczek and Branke, 2019).

    return(x, luck) = β · forecast(x) + q(x) + g(x) + c(luck) + h(x, luck) + noise

The first three terms are the value. q is a parabola in each varied number, which takes few tries even if the
numbers are many. A luck shifts all its returns by c, and bends them by h. g and h have one Matérn kernel,
with a length for each number. A mean of n episodes has 1/n of the last three variances.
Returns on another simulator have a level of their own, and drift from the value by terms like q and g.
Libraries of Gaussian processes have no such kernel, or need PyTorch, so this is written on SciPy.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from isac_dist.core.arrays import Array
from isac_dist.core.measures import Measure
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.outcomes import local_outcomes, rough_outcomes
from isac_dist.offpolicy.surface.tries import Tries

MAX_TRIES = 300
"""For one surrogate, which bounds the time. Later tries are larger, and hold nearly all episodes."""

Forecast = Callable[[Array], Array]
"""From points to another estimate of their values, such as a critic's."""

# Normal priors on the logarithms of the deviations of g, c, h, the noise, the misfit, the drift and q, in
# units of the returns' spread. They are wide: a few tries overrule them. That of h is relative to g's, and
# that of the misfit to a try's shortfall. Those two have ceilings, or they could explain any return away.
_PRIOR_MEANS = np.array([0.5, 0.0, -2.0, -2.0, -2.5, -0.7, -0.5])
_PRIOR_DEVIATIONS = np.array([1.5, 2.0, 1.0, 2.0, 1.0, 1.0, 1.5])
_HIGHEST = np.log([np.inf, np.inf, 1.0, np.inf, 0.2, np.inf, np.inf])
_PARTS = len(_PRIOR_MEANS)
_ROOM = 7.0  # How far any logarithm may stray from its prior, which keeps the covariance well conditioned.
_LENGTH = 0.5  # Times the root of the dimension, since distances grow so (Hvarfner and others, 2024).
_SHARED_DOUBT, _OWN_DOUBT = 0.7, 0.7  # Of the logarithms of the lengths: all together, and each by itself.
_TRUST, _TRUST_DOUBT = 0.7, 0.5  # The prior on β.
_COMMON = 3.0  # The curvature that all numbers share, over each one's own.
_LEVEL_VARIANCE = 100.0
_JITTER = 1e-8
_ITERATIONS = 25
_LARGEST = 1e100


class Belief(NamedTuple):
    """About the values of some points, and about new tries of them."""

    means: Array
    covariance: Array
    cross: Array
    """[values, tries]."""
    of_tries: Array

    @property
    def deviations(self) -> Array:
        return np.asarray(np.sqrt(np.diag(self.covariance).clip(0)))

    @property
    def shifts(self) -> Array:
        """[values, tries]: how far a try that is one deviation above its mean would move each value."""
        return np.asarray(self.cross / np.sqrt(np.diag(self.of_tries).clip(1e-300)))

    def after(self, place: int) -> Belief:
        """Once that try has been played, and has come out as expected."""
        variance = max(self.of_tries[place, place], 1e-300)
        of_values, of_tries = self.cross[:, place], self.of_tries[place]
        return Belief(
            self.means,
            self.covariance - np.outer(of_values, of_values / variance),
            self.cross - np.outer(of_values, of_tries / variance),
            self.of_tries - np.outer(of_tries, of_tries / variance),
        )

    def without_last(self) -> Belief:
        return Belief(self.means[:-1], *(covariance[:-1, :-1] for covariance in self[1:]))


class Surrogate:
    """`shape` holds the logarithms of the deviations and then of the lengths. It is where fitting starts.

    It is most exact for values like that of the point `focus`, or else like the best.
    """

    def __init__(
        self,
        cube: Cube,
        tries: Tries,
        measure: Measure,
        shape: Array | None = None,
        forecast: Forecast | None = None,
        focus: Array | None = None,
    ) -> None:
        self._cube = cube
        self._tries = tries
        self._focus = focus
        self.points = cube.points(tries.parameters)
        self._features = cube.features(self.points)
        self._middle = np.median(self._features, axis=0)
        self._shared = (tries.lucks[:, None] == tries.lucks) / np.sqrt(np.outer(tries.counts, tries.counts))
        self._parabolas = self._alike(self.points, self.points)
        # Until the present simulator has played, the other is all that there is to go by.
        is_foreign = tries.is_foreign & ~tries.is_foreign.all()
        self._foreign = np.outer(is_foreign, is_foreign)
        self._forecast = forecast or (lambda points: np.zeros(len(points)))
        self._prior = np.append(_PRIOR_MEANS, np.full(cube.size, np.log(_LENGTH * np.sqrt(cube.size))))
        self._highest = np.append(_HIGHEST, np.full(cube.size, np.inf))
        self.shape = shape if shape is not None and len(shape) == len(self._prior) else self._prior
        self._fit(rough_outcomes(tries, measure))
        if measure.formula:
            distances = self._solve(self.shape)[0][
                np.abs(self._shortfalls).argmin() if focus is None else self._nearest_to_focus()
            ]
            self._fit(local_outcomes(tries, measure, self._smoothed, distances))

    @property
    def noise(self) -> float:
        """The deviation of one episode's return, near the best settings."""
        return float(self.scale * np.sqrt(self._variances[1:4].sum()))

    def means(self, points: Array, against: Array | None = None, caution: float = 0.0) -> Array:
        """Less `caution` deviations of each one's difference from the point `against`."""
        if against is None:
            forecasts = self._forecasts(points)
            return self._mean(forecasts, self._to_tries(points, forecasts))
        points = np.vstack([against, points])
        forecasts = self._forecasts(points)
        known = self._to_tries(points, forecasts)
        explained = linalg.solve_triangular(self._factor, (known - known[0]).T, lower=True)
        apart = 2 * self._variances[0] * (1 - self._kernel(points, points[:1])[:, 0])
        terms = self._terms(points)
        apart += self._variances[-1] * np.sum((terms - terms[0]) ** 2, axis=1)
        variances = apart + (_TRUST_DOUBT * (forecasts - forecasts[0])) ** 2 - np.sum(explained**2, axis=0)
        doubts: Array = self.scale * np.sqrt(variances.clip(0))
        return np.asarray(self._mean(forecasts, known) - caution * doubts)[1:]

    def bounds(self, points: Array, caution: float) -> Array:
        """The means, less `caution` of their own deviations."""
        forecasts = self._forecasts(points)
        known = self._to_tries(points, forecasts)
        explained = linalg.solve_triangular(self._factor, known.T, lower=True)
        prior = _LEVEL_VARIANCE + (_TRUST_DOUBT * forecasts) ** 2 + self._variances[0]
        prior += self._variances[-1] * np.sum(self._terms(points) ** 2, axis=1)
        doubts = self.scale * np.sqrt((prior - np.sum(explained**2, axis=0)).clip(0))
        return np.asarray(self._mean(forecasts, known) - caution * doubts)

    def belief(self, points: Array, luck: Array | None = None, count: int = 1) -> Belief:
        """The new tries would have `count` episodes each, all on this `luck`."""
        of_value, of_shift, of_bend, of_noise, of_misfit, _, of_parabolas = self._variances
        forecasts = self._forecasts(points)
        known = self._to_tries(points, forecasts)
        means = self._mean(forecasts, known)
        near = self._kernel(points, points)
        prior = _fixed(forecasts, forecasts) + of_value * near + of_parabolas * self._alike(points, points)
        shared = (
            (of_shift + of_bend * self._kernel(points, self.points)) * (self._tries.lucks == luck) / count
        )
        values, tries = (
            linalg.solve_triangular(self._factor, k.T, lower=True) for k in (known, known + shared)
        )
        noise = of_noise / count + of_misfit * ((self._reference(means) - means) / self.scale) ** 2 + _JITTER
        own = (of_shift + of_bend * near) / count + np.diag(noise)
        covariances = prior - values.T @ values, prior - values.T @ tries, prior + own - tries.T @ tries
        return Belief(means, *(self.scale**2 * covariance for covariance in covariances))

    def _fit(self, returns: Array) -> None:
        """Settings far from the best are fitted only roughly, or their size would set every scale."""
        finite = np.isfinite(returns)
        returns = np.where(finite, returns, returns[finite].min() if finite.any() else 0).clip(
            -_LARGEST, _LARGEST
        )
        self._centre = np.median(returns)
        gaps = np.abs(returns - self._centre)
        self.is_flat = not gaps.any()
        self.scale = np.quantile(gaps, 0.75) or gaps.max() or 1.0
        raw = self._forecast(self.points)
        self._forecast_centre = np.median(raw)
        self._own_forecasts = (raw - self._forecast_centre) / self.scale
        standard = (returns - self._centre) / self.scale
        self._targets = standard - _TRUST * self._own_forecasts
        nearest = self._nearest_to_focus()
        self._shortfalls = (standard.max() if nearest is None else standard[nearest]) - standard
        self._reweigh(self.shape)
        bounds = optimize.Bounds(self._prior - _ROOM, np.minimum(self._prior + _ROOM, self._highest))
        options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
        found = optimize.minimize(self._loss, self.shape, jac=True, bounds=bounds, options=options)
        self._reweigh(found.x)
        self._reweigh(found.x)  # A try that is believed to be good must count in full.
        self._solve(found.x)

    def _reweigh(self, shape: Array) -> None:
        self._solve(shape)
        values = self._mean(self._own_forecasts, self._to_tries(self.points, self._own_forecasts))
        self._shortfalls = (self._reference(values) - values) / self.scale

    def _reference(self, values: Array) -> float:
        return float(values.max() if self._focus is None else self.means(self._focus[None])[0])

    def _nearest_to_focus(self) -> int | None:
        return None if self._focus is None else int(cdist(self._focus[None], self.points).argmin())

    def _solve(self, shape: Array) -> tuple[Array, list[Array]]:
        """Adopt this shape. Returns the tries' distances, and the covariance that each deviation adds."""
        self.shape = shape
        self._variances = np.exp(2 * shape[:_PARTS])
        self._variances[2] *= self._variances[0]
        self._lengths = np.exp(shape[_PARTS:])[self._cube.owners]
        scaled = self._features / self._lengths
        distances = cdist(scaled, scaled)
        near = _matern(distances)
        units = (
            near,
            self._shared,
            self._shared * near,
            np.diag(1 / self._tries.counts),
            np.diag(self._shortfalls**2),
            self._foreign * (near + self._parabolas),
            self._parabolas,
        )
        parts = [variance * unit for variance, unit in zip(self._variances, units, strict=True)]
        covariance = sum(
            parts, _fixed(self._own_forecasts, self._own_forecasts) + _LEVEL_VARIANCE * self._foreign
        )
        covariance[np.diag_indices(len(near))] *= 1 + _JITTER
        self._factor = linalg.cholesky(covariance, lower=True)
        self._weights = linalg.cho_solve((self._factor, True), self._targets)
        return distances, parts

    def _loss(self, shape: Array) -> tuple[float, Array]:
        """The negative log posterior, and its gradient (Rasmussen and Williams, 2006, Eq. 5.9)."""
        distances, parts = self._solve(shape)
        inverse = linalg.cho_solve((self._factor, True), np.eye(len(distances)))
        pull = (inverse - np.outer(self._weights, self._weights)) / 2
        sizes = self._variances[0] + self._variances[2] * self._shared + self._variances[5] * self._foreign
        bends = pull * sizes * _matern_slope(distances)
        scaled = self._features / self._lengths
        by_feature = 2 * (bends.sum(axis=1) @ scaled**2 - np.sum(scaled * (bends @ scaled), axis=0))
        gradient = np.append(
            [2 * np.vdot(pull, part) for part in parts], np.bincount(self._cube.owners, by_feature)
        )
        gradient[0] += gradient[2]
        away = shape - self._prior
        common = away[_PARTS:].sum() * _SHARED_DOUBT**2 / (_OWN_DOUBT**2 + self._cube.size * _SHARED_DOUBT**2)
        restoring = np.append(away[:_PARTS] / _PRIOR_DEVIATIONS**2, (away[_PARTS:] - common) / _OWN_DOUBT**2)
        loss = self._targets @ self._weights / 2 + np.log(np.diag(self._factor)).sum() + away @ restoring / 2
        return float(loss), gradient + restoring

    def _smoothed(self, columns: Array) -> Array:
        """Other quantities' values at the tries, as if they varied as the returns do."""
        centre = np.median(columns, axis=0)
        weights = linalg.cho_solve((self._factor, True), columns - centre)
        return np.asarray(centre + self._to_tries(self.points, self._own_forecasts) @ weights)

    def _forecasts(self, points: Array) -> Array:
        return np.asarray((self._forecast(points) - self._forecast_centre) / self.scale)

    def _kernel(self, points: Array, others: Array) -> Array:
        return _matern(cdist(*(self._cube.features(rows) / self._lengths for rows in (points, others))))

    def _terms(self, points: Array) -> Array:
        """Of q. The last is a curvature that all the numbers share."""
        centred = 2 * (self._cube.features(points) - self._middle)
        squares = centred**2
        terms = np.column_stack([centred, squares, _COMMON * squares.sum(axis=1)])
        return np.asarray(terms / np.sqrt(self._cube.size))

    def _alike(self, points: Array, others: Array) -> Array:
        return np.asarray(self._terms(points) @ self._terms(others).T)

    def _to_tries(self, points: Array, forecasts: Array) -> Array:
        """The covariance of these points' values with the tries' returns."""
        near = self._variances[0] * self._kernel(points, self.points)
        alike = self._variances[-1] * self._alike(points, self.points)
        return np.asarray(_fixed(forecasts, self._own_forecasts) + near + alike)

    def _mean(self, forecasts: Array, known: Array) -> Array:
        return np.asarray(self._centre + self.scale * (_TRUST * forecasts + known @ self._weights))


def _fixed(forecasts: Array, others: Array) -> Array:
    """The covariance that comes of not knowing the level, or β."""
    return np.asarray(_LEVEL_VARIANCE + _TRUST_DOUBT**2 * np.outer(forecasts, others))


def _matern(distances: Array) -> Array:
    """Of smoothness 5/2."""
    r = np.sqrt(5) * distances
    return np.asarray((1 + r + r * r / 3) * np.exp(-r))


def _matern_slope(distances: Array) -> Array:
    """−k′(d) / d."""
    r = np.sqrt(5) * distances
    return np.asarray(5 / 3 * (1 + r) * np.exp(-r))
