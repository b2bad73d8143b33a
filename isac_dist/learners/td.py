"""`--algorithm td`: a target policy's action values, from the episodes of other policies."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from isac_dist.arrays import Array, run_sums, typical
from isac_dist.episodes import Episodes
from isac_dist.errors import InputError, IsacError, describe
from isac_dist.estimators import td
from isac_dist.estimators.estimate import Estimate
from isac_dist.features import Context, default_features
from isac_dist.features.actions import ActionFeatures, action_features
from isac_dist.learners import td_methods
from isac_dist.learners.base import Diagnostics, Plan, State, Task
from isac_dist.references import resolve
from isac_dist.weights import effective_sample_size, normalised
from isac_dist.window import Window

_DIVERGED = 1e8  # Values this many times any that the rewards or the first weights explain.
_CHECKED_STARTS = 1000


class TdLearner:
    """Each update passes once over the whole window, which by default is the newest batch alone."""

    OPTIONS = frozenset(
        {"features", "initial", "step_size", "lambda_", "target", "behaviour", "source", "method", "ratios"}
        | {"restart", "end_after", "end_correction", "halving", "rotate"}
    )

    def __init__(self, task: Task) -> None:
        self._task, self._options = task, task.options
        self._target = task.policy.checked(task.options.target, "target")
        self._behaviours = task.behaviours("behaviour")
        self._features = task_features(task)
        if len(task.options.initial or ()) != self._features.size:
            raise InputError(f"initial must hold one weight for each of the {self._features.size} features")
        self._scaled = False
        self._method = td_methods.make_method(task, self._target)
        restart = task.given("restart")
        self._restart = (
            resolve(restart) if isinstance(restart, str) and restart not in ("start", "every") else restart
        )

    @staticmethod
    def defaults(task: Task) -> dict[str, Any]:
        options, space = task.options, task.policy.observation_space
        if task.policy.action_space.count is None:
            raise InputError("td needs discrete actions")
        if options.target is None:
            raise InputError("td needs --target, the parameters of the policy whose values it learns")
        features = options.features or default_features(
            space, None if options.method == "distribution" else task.time_limit
        )
        chosen: dict[str, Any] = {"features": features}
        if options.method in ("ordinary", "weighted"):
            chosen["features"] = "one-hot"
        sized = task_features(task._replace(options=options.model_copy(update=chosen)))
        return chosen | {
            "initial": np.zeros(sized.size),
            "behaviour": [task.policy.initial(options.seed)],
            "batch": 100,
            "window": options.batch or 100,
            "lambda_": 0.9,
            "method": "paper",
            "ratios": "own",
            "restart": "start",
            **({} if options.step_size else {"step_size": 2.0**-12, "halving": 10**6}),
        }

    def init(self, episodes: int | None = None) -> State:
        return {"parameters": np.array(self._options.initial), "updates": np.array(0), "scale": np.array(0.0)}

    def plan(self, state: State) -> Plan:
        options, updates = self._options, int(state["updates"])
        assert options.batch
        if options.source:
            return Plan(options.batch, None)
        if options.method == "on-policy":
            return Plan(options.batch, None if updates else self._target[None])
        if options.rotate:
            turn = self._behaviours[updates // options.rotate % len(self._behaviours)]
            return Plan(options.batch, None if updates % options.rotate else turn[None])
        return Plan(options.batch, None if updates else self._behaviours)

    def step(self, state: State, window: Window) -> tuple[State, Diagnostics]:
        options, episodes, policy = self._options, window.episodes, self._task.policy
        if "centre" not in state:
            state = {**state, **dict(zip(("centre", "spread"), typical(episodes.observations), strict=True))}
        if not self._scaled:
            self._features, self._scaled = task_features(self._task, state), True
        target = policy.bind(self._target, episodes.masks.shape[1] > 0)[1](episodes.decisions)
        log_ratios = target - (
            window.mixture_log_probs() if options.ratios == "mixture" else episodes.log_probs
        )
        actions = policy.action_space.index(episodes.actions)
        features = self._features.function(episodes.observations, actions, episodes.times)
        steps = td.Transitions(features, episodes.rewards, episodes.offsets)
        # The largest value that the data, or the first weights, can explain.
        scale = max(run_sums(np.abs(episodes.rewards), episodes.offsets).max(), float(state["scale"]))
        scale = max(scale, 0 if state["updates"] else np.abs(features @ state["parameters"]).max())
        with np.errstate(over="ignore", invalid="ignore"):
            restarts = self._restarts(episodes)
            corrected = td.corrections(
                np.exp(log_ratios), restarts, episodes.offsets, options.end_after, options.end_correction
            )
            changes, doubt = self._method(
                state, td_methods.Pass(episodes, steps, corrected, restarts, self._features)
            )
            values = features @ changes["parameters"]
            if not (np.isfinite(changes["parameters"]).all() and np.abs(values).max() <= _DIVERGED * scale):
                raise IsacError(
                    "the weights diverged; the last finite ones are stored. Try a smaller --step-size, "
                    "--end-correction, or --method least-squares."
                )
            estimate = self._estimate(episodes, changes["parameters"], values, log_ratios)
        state = {**state, **changes, "updates": state["updates"] + 1, "scale": np.array(scale)}
        return state, Diagnostics(estimate, doubt or estimate.doubt)

    def _restarts(self, episodes: Episodes) -> Array:
        """gₜ. A user's function takes an observation and `t`."""
        if isinstance(self._restart, str):
            return episodes.decisions.first * 1.0 if self._restart == "start" else np.ones(episodes.steps)
        function: Callable[[Any, int], float] = self._restart
        seen = map(self._task.policy.observation_space.restore, episodes.observations)
        try:
            restarts = np.fromiter(map(function, seen, episodes.times.tolist()), float)
        except Exception as error:
            raise InputError(f"restart(observation, t) failed: {describe(error)}") from error
        if not (np.isfinite(restarts) & (restarts >= 0)).all():
            raise InputError("restart weights must be finite and not negative")
        return restarts

    def _estimate(self, episodes: Episodes, weights: Array, values: Array, log_ratios: Array) -> Estimate:
        """The learned value at the start. Its error is judged by the TD errors that the ratios weight."""
        policy, first = self._task.policy, episodes.decisions.part(episodes.offsets[:-1][:_CHECKED_STARTS])
        every = policy.every_action(first.observations, first.masks, True)
        actions = policy.action_space.index(every.actions)
        start_values = self._features.function(every.observations, actions, np.zeros_like(actions)) @ weights
        start_values = (
            (np.exp(policy.log_probs(self._target, every)) * start_values)
            .reshape(len(first.first), -1)
            .sum(1)
        )
        ratios = np.exp(log_ratios)
        whole = td.corrections(ratios, episodes.decisions.first * ratios, episodes.offsets)
        errors = episodes.rewards + self._options.gamma * whole.next_ratios * np.roll(values, -1) - values
        gaps = run_sums(self._options.gamma**episodes.times * whole.emphasis * errors, episodes.offsets)
        variance = gaps.mean() ** 2 + gaps.var() / len(gaps) + start_values.var() / len(start_values)
        ess = effective_sample_size(normalised(run_sums(log_ratios, episodes.offsets)))
        return Estimate(float(start_values.mean()), math.sqrt(variance), ess, np.empty(0))


def task_features(task: Task, state: State | None = None) -> ActionFeatures:
    space = task.policy.observation_space
    scaling = (state["centre"], state["spread"]) if state else (np.zeros(space.width), np.ones(space.width))
    return action_features(
        task.given("features"), Context(space, task.time_limit, *scaling), task.policy.action_space
    )
