"""`--algorithm td`: a target policy's action values, from the episodes of other policies."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array, run_sums, typical
from isac_dist.core.batches import Plan
from isac_dist.core.episodes import Episodes
from isac_dist.core.errors import InputError, IsacError
from isac_dist.core.references import is_reference, resolve
from isac_dist.features import Context, Matrix, default_features
from isac_dist.features.actions import ActionFeatures, action_features
from isac_dist.features.base import sparse_rows
from isac_dist.learners.base import Diagnostics, Learner, State, Task
from isac_dist.learners.td import methods
from isac_dist.learners.td.data import Check, TdData
from isac_dist.offpolicy.starts import StartDistribution
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.window import Window

_DIVERGED = 1e8  # Values this many times any that the rewards or the first weights explain.
_CHECKED_STARTS = 1000


class TdLearner(Learner):
    """Each update passes once over the whole window, which by default is the newest batch alone."""

    OPTIONS = frozenset(
        {"features", "initial", "step_size", "lambda_", "target", "behaviour", "source", "method", "ratios"}
        | {"restart", "end_after", "end_correction", "halving", "rotate"}
    )

    def __init__(self, task: Task) -> None:
        self._task = task
        self._options = task.options
        self._target = task.policy.checked(task.options.target, "target")
        self._behaviours = task.behaviours("behaviour")
        self._features = task_features(task)
        self._initial = np.array(task.options.initial)
        if self._initial.size != self._features.size:
            raise InputError(f"initial must hold one weight for each of the {self._features.size} features")
        self._scaled = False
        self._method = methods.make_method(task, self._target)
        restart = task.given("restart")
        if isinstance(restart, str) and restart not in ("start", "every"):
            if not is_reference(restart):
                raise InputError(f"restart must be start, every or file.py:name, not {restart!r}")
            restart = resolve(restart)
        self._restart = restart

    @staticmethod
    def defaults(task: Task) -> dict[str, Any]:
        options = task.options
        space = task.policy.observation_space
        if task.policy.action_space.count is None:
            raise InputError("td needs discrete actions")
        if options.target is None:
            raise InputError("td needs --target, the parameters of the policy whose values it learns")
        features = options.features or default_features(
            space, None if options.method == "distribution" else task.time_limit
        )
        chosen: dict[str, Any] = {"features": features}
        if options.method in methods.TABULAR:
            chosen["features"] = "one-hot"
        sized = task_features(task._replace(options=replace(options, **chosen)))
        batch = options.batch or (1000 if options.source else 100)
        return chosen | {
            "initial": np.zeros(sized.size),
            "behaviour": [task.policy.initial(options.seed)],
            "batch": batch,
            "window": batch,
            "lambda_": 0.9,
            "method": "paper",
            "ratios": "own",
            "restart": "start",
            **({} if options.step_size else {"halving": 10**6}),
        }

    @staticmethod
    def unsuited(given: Mapping[str, Any]) -> set[str]:
        return {"features"} if given.get("method") in methods.TABULAR else set()

    def init(self, episodes: int | None = None) -> State:
        return {"parameters": self._initial, "updates": np.array(0), "scale": np.array(0.0)}

    def plan(self, state: State) -> Plan:
        options = self._options
        updates = int(state["updates"])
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
        episodes = self._to_learn(state, window)
        if "centre" not in state:
            state = {**state, **dict(zip(("centre", "spread"), typical(episodes.observations), strict=True))}
        if not self._scaled:
            self._features = task_features(self._task, state)
            self._scaled = True
        data = TdData(self._task, window, episodes, self._features, self._target, self._restart)
        scale = max(run_sums(np.abs(episodes.rewards), episodes.offsets).max(), float(state["scale"]))
        with np.errstate(over="ignore", invalid="ignore"):
            changes, check, doubt = self._method(state, data)
            weights = changes["parameters"]
            if check is None:
                values = data.steps.features @ weights
                scale = max(
                    scale, np.abs(data.steps.features @ self._initial).max() if self._initial.any() else 0
                )
                self._require(np.abs(values).max() <= _DIVERGED * scale)
                check = data.check(values)
            self._require(np.isfinite(weights).all())
            estimate, starts = self._estimate(state, episodes, weights, check)
        progress = {
            "updates": state["updates"] + 1,
            "scale": np.array(scale),
            "next": episodes.numbers[-1:] + 1,
        }
        return {**state, **changes, **starts, **progress}, Diagnostics(estimate, doubt)

    def _to_learn(self, state: State, window: Window) -> Episodes:
        """Sums take each episode once, unless its ratios against the mixture change as the window moves."""
        options = self._options
        episodes = window.episodes
        if options.method in methods.INCREMENTAL or (
            options.ratios == "mixture" and options.method != "distribution"
        ):
            return episodes
        return episodes.part(int((episodes.numbers < state.get("next", 0)).sum()), len(episodes))

    def _require(self, bounded: np.bool_) -> None:
        if not bounded:
            stepped = self._options.method in methods.INCREMENTAL
            advice = "a smaller --step-size, --method least-squares" if stepped else "--end-after"
            raise IsacError(
                f"the weights diverged; the last finite ones are stored. Try {advice}, or --end-correction."
            )

    def _estimate(
        self, state: State, episodes: Episodes, weights: Array, check: Check
    ) -> tuple[Answer, State]:
        """The learned value at the start. Its error includes the gap to an estimate without features."""
        space = self._task.policy.observation_space
        starts = StartDistribution.for_acting(episodes, space, self._task.stated_starts, None)
        sums: State = {}
        if not starts.own:
            unmasked = np.empty((len(starts.observations), 0), bool)
            value = starts.probabilities @ self._at_start(starts.observations, unmasked) @ weights
            noise = 0.0
        else:  # The starts of all episodes so far, as a running sum of their features.
            first = episodes.offsets[:-1][episodes.numbers >= state.get("next", 0)][:_CHECKED_STARTS]
            features = self._at_start(episodes.observations[first], episodes.masks[first])
            total = state.get("begun", 0) + features.sum(axis=0)
            count = state.get("begins", 0) + len(first)
            value = total @ weights / count
            noise = (features @ weights).var() / count
            sums = {"begun": total, "begins": np.array(count)}
        stderr = math.sqrt(np.square(check.gap) + check.variance + noise)
        played = int(episodes.numbers[-1]) + 1
        return Answer.from_stderr(float(value), stderr, float(check.ess), played), sums

    def _at_start(self, observations: Array, masks: Array) -> Matrix:
        """For each first observation, the features that the target's first action has on average."""
        policy = self._task.policy
        every = policy.every_action(observations, masks, True)
        actions = policy.action_space.index(every.actions)
        chances = np.exp(policy.log_probs(self._target, every))
        places = np.arange(len(actions)).reshape(len(observations), -1)
        features = self._features.function(every.observations, actions, np.zeros_like(actions))
        return sparse_rows(places, chances, len(actions)) @ features


def task_features(task: Task, state: State | None = None) -> ActionFeatures:
    space = task.policy.observation_space
    scaling = (state["centre"], state["spread"]) if state else (np.zeros(space.width), np.ones(space.width))
    return action_features(
        task.given("features"), Context(space, task.time_limit, *scaling), task.policy.action_space
    )
