"""The paper's plain gradient steps, θ ← θ + τ ∇χ, on the ISAC estimate or the ordinary IS one."""

import math
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array, typical
from isac_dist.core.batches import Plan
from isac_dist.core.errors import IsacError
from isac_dist.features import Context, default_features, make_features
from isac_dist.learners.base import Diagnostics, Learner, State, Task
from isac_dist.learners.details import details
from isac_dist.offpolicy.estimators import importance
from isac_dist.offpolicy.estimators.importance import Estimate
from isac_dist.offpolicy.estimators.isac import isac, window_starts, window_systems
from isac_dist.offpolicy.lstd import Lstd
from isac_dist.offpolicy.weights import normalised
from isac_dist.offpolicy.window import Weighted, Window

# Without a step size, τ is the largest that has kept every step so far within this Kullback-Leibler
# divergence between the distributions of whole episodes.
_STEP_DIVERGENCE = 0.1


class GradientLearner(Learner):
    """`--algorithm is`: Eq. 9."""

    OPTIONS = frozenset({"initial", "step_size", "fresh", "features", "lambda_", "starts"})
    """It has no critic, but takes a critic's options so that one command serves to compare the two."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._options = task.options
        task.policy.checked(task.options.initial, "initial")

    @staticmethod
    def defaults(task: Task) -> dict[str, Any]:
        return {"batch": 20, "window": 1000}

    def init(self, episodes: int | None = None) -> State:
        return {
            "parameters": np.array(self._options.initial),
            "step_size": np.array(self._options.step_size or np.inf),
            "updates": np.array(0),
        }

    def plan(self, state: State) -> Plan:
        assert self._options.batch
        return Plan(self._options.batch, state["parameters"][None])

    def step(self, state: State, window: Window) -> tuple[State, Diagnostics]:
        if "centre" not in state:
            seen = window.episodes.observations
            centre, spread = typical(seen)
            calibrated = self._task.policy.calibrated(state["parameters"], seen)
            state = {**state, "centre": centre, "spread": spread, "parameters": calibrated}
        weighted = window.weigh(state["parameters"])
        returns = window.cached("returns", lambda episodes: episodes.returns(self._options.gamma))
        estimate, doubt = self._estimate(state, window, weighted.log_weights, returns)
        gradient = weighted.scores.pull(estimate.sensitivity)
        step_size = self._step_size(float(state["step_size"]), gradient, weighted)
        with np.errstate(over="ignore"):
            parameters = state["parameters"] + (step_size * gradient if math.isfinite(step_size) else 0)
        if not np.isfinite(parameters).all():
            raise IsacError("the parameters diverged. Start a run with a smaller --step-size.")

        def value(log_weights: Array) -> float:
            return self._estimate(state, window, log_weights, returns)[0].value

        update = state["updates"] + 1
        found = details(window, weighted, state["parameters"], gradient, value, int(update))
        changes = {"parameters": parameters, "step_size": np.array(step_size), "updates": update}
        return {**state, **changes}, Diagnostics(doubt=doubt, details=found)

    def _estimate(
        self, state: State, window: Window, log_weights: Array, returns: Array
    ) -> tuple[Estimate, str | None]:
        return importance.ordinary(log_weights, returns), None

    def _step_size(self, previous: float, gradient: Array, weighted: Weighted) -> float:
        if self._options.step_size is not None:
            return previous
        curvature = normalised(weighted.log_weights) @ weighted.scores.push(gradient) ** 2
        return min(previous, math.sqrt(2 * _STEP_DIVERGENCE / curvature)) if curvature > 0 else previous


class IsacLearner(GradientLearner):
    """`--algorithm isac`: Eq. 18."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._context = Context.unscaled(task.policy.observation_space, task.time_limit)
        self._critic(self._context)  # Bad features are refused before any simulation.
        self._lstd: Lstd | None = None

    @staticmethod
    def defaults(task: Task) -> dict[str, Any]:
        return GradientLearner.defaults(task) | {
            "features": default_features(task.policy.observation_space, task.time_limit),
            "lambda_": 1.0,
            "starts": 1000 if task.stated_starts is None else 0,
        }

    def _critic(self, context: Context) -> Lstd:
        assert self._options.lambda_ is not None
        return Lstd(
            make_features(self._task.given("features"), context), self._options.gamma, self._options.lambda_
        )

    def _estimate(
        self, state: State, window: Window, log_weights: Array, returns: Array
    ) -> tuple[Estimate, str | None]:
        self._lstd = lstd = self._lstd or self._critic(
            self._context._replace(centre=state["centre"], spread=state["spread"])
        )
        starts = window_starts(window, lstd.features, self._task.stated_starts)
        estimate = isac(log_weights, window_systems(window, lstd), starts)
        return estimate, _bias(estimate, importance.weighted(log_weights, returns))


def _bias(estimate: Estimate, plain: Estimate) -> str | None:
    """The search follows the critic, bias and all, so a gap to the estimate that has none is reported."""
    margin = 4 * math.hypot(estimate.stderr, plain.stderr) + 1e-6 * abs(plain.value)
    if abs(estimate.value - plain.value) > margin:
        return "the critic disagrees with the episodes' own rewards, so its features fit poorly"
    return None
