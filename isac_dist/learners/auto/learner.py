"""The learner's state, and how it plans batches."""

import functools
import math
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.batches import Plan
from isac_dist.core.episodes import Episodes
from isac_dist.features import Context, make_features
from isac_dist.features.defaults import can_be_exact, ridge_features
from isac_dist.learners.auto import exploration, ladder, setbacks, stopping
from isac_dist.learners.auto.critic import RidgeCritic
from isac_dist.learners.auto.sample import WeightedSteps
from isac_dist.learners.auto.update import Position, Update
from isac_dist.learners.base import Diagnostics, Learner, State, Task
from isac_dist.learners.details import details
from isac_dist.offpolicy.estimators import importance
from isac_dist.offpolicy.weights import normalised
from isac_dist.offpolicy.window import Window
from isac_dist.options.settings import Budget

_GROWTH = 0.1  # A batch's steps, as a share of those that the learner uses.
_LEAST_BATCH = 4
_EXPLORER_SHARE = 4  # One episode in this many is the explorer's.
# What multiplies the gain after a step that was right, one that went too far, and one that is taken back.
_RECOVERY, _BRAKE, _SETBACK = 1.5, 0.6, 0.3
_LEAST_GAIN = 0.1
_SAMPLE_STEPS = 200_000
_SAMPLE_NUMBERS = 2**24


class AutoLearner(Learner):
    """Its state holds the reported "parameters", the "playing" policy, and the "team" that shares a batch."""

    OPTIONS = frozenset({"initial", "features", "lambda_", "width", "fresh"})

    def __init__(self, task: Task) -> None:
        self._task, self._options = task, task.options
        task.policy.checked(task.options.initial, "initial")
        space = task.policy.observation_space
        features = make_features(task.given("features"), Context.unscaled(space, task.time_limit))
        self._can_be_exact = can_be_exact(space) and features.size >= (space.count or 0)
        numbers = 1 if space.categorical.all() else max(features.size, task.policy.footprint // 2)
        self._most_steps = min(_SAMPLE_STEPS, _SAMPLE_NUMBERS // numbers)

    @staticmethod
    def defaults(task: Task) -> dict[str, Any]:
        window = max(min(10_000, 10 * _SAMPLE_STEPS // (task.time_limit or 1)), 8 * (task.options.width or 1))
        features = ridge_features(task.policy.observation_space)
        return {"features": features, "window": window, "budget": Budget()}

    def init(self, episodes: int | None = None) -> State:
        parameters = np.array(self._options.initial)
        return {
            **dict.fromkeys(("parameters", "playing", "initial"), parameters),
            **dict.fromkeys(("last_move", "held"), np.zeros_like(parameters)),
            **dict.fromkeys(("updates", "episodes", "steps", "wanted"), np.array(0)),
            "team": parameters[None],
            "gain": np.array(1.0),
            **setbacks.start(parameters),
            **stopping.start(parameters),
            **ladder.start(self._can_be_exact),
        }

    def plan(self, state: State) -> Plan:
        options = self._options
        assert options.width and options.window
        rounds = max(round(float(state["wanted"]) / options.width), math.ceil(_LEAST_BATCH / options.width))
        episodes = options.batch or min(rounds * options.width, options.window)
        return Plan(episodes, state["team"][-episodes:])

    def step(self, state: State, window: Window) -> tuple[State, Diagnostics]:
        options = self._options
        returns = window.cached("returns", lambda part: part.returns(options.gamma))
        is_new = window.episodes.numbers >= state["episodes"]
        new_steps, played = int(window.episodes.lengths[is_new].sum()), returns[_main_share(window, is_new)]
        state = self._after_batch(state, window, new_steps, played)
        playing, weighted = state["playing"], window.weigh(state["playing"])
        sample = WeightedSteps(self._task.policy, self._recent(window.episodes), options.gamma)
        update = self._update(state, window, sample)
        position = update.at(playing)
        trust, lambda_ = (
            ({}, options.lambda_)
            if options.lambda_ is not None
            else ladder.choose(state, position, self._can_be_exact)
        )
        marks, finished = stopping.review(
            state,
            played,
            returns,
            new_steps / is_new.sum(),
            functools.partial(update.gain_over, position, lambda_),
            trusted=lambda_ == 0,
        )
        overshot = position.gradients(lambda_).sum(axis=0) @ state["last_move"] < 0
        gain = float(np.clip(state["gain"] * (_BRAKE if overshot else _RECOVERY), _LEAST_GAIN, 1))
        move = np.zeros_like(playing)
        if not np.ptp(returns):
            policies = self._scouting(state, sample, position)
        else:
            # A doubtful critic does not move a policy that always earns the most that was ever seen.
            if state["trusted"] or len(played) < _LEAST_BATCH - 1 or played.min() < returns.max():
                move = (
                    update.improve(position, lambda_, min(new_steps, sample.episodes.steps), gain) - playing
                )
            policies = self._moved(state, sample, move, position.correlations(lambda_))
        lengths = sample.episodes.lengths
        wanted = _GROWTH * lengths.sum() / lengths[-max(len(lengths) // 4, 1) :].mean()

        def value(log_weights: Array) -> float:
            return importance.weighted(log_weights, returns).value

        found = details(window, weighted, playing, move, value, int(state["updates"]))
        state = {**state, **trust, **marks, **policies, "gain": np.array(gain), "wanted": np.array(wanted)}
        return state, Diagnostics(details=found | {"lambda": lambda_, "gain": gain}, finished=finished)

    def _after_batch(self, state: State, window: Window, new_steps: int, played: Array) -> State:
        """Counts the batch in, and takes the last update back if the batch earned clearly less."""
        episodes, policy = window.episodes, self._task.policy
        counts = {"updates": state["updates"] + 1, "steps": state["steps"] + new_steps}
        state = {**state, **counts, "episodes": episodes.numbers[-1] + 1}
        if state["updates"] == 1:
            calibrated = policy.calibrated(state["playing"], episodes.observations)
            state |= dict.fromkeys(("playing", "initial", "mark"), calibrated)
        # Under a lag, the batch's policy is older than the one now playing.
        player = np.append(
            state["playing"][: policy.fixed], window.parameters[episodes.policies[-1]][policy.fixed :]
        )
        changes, is_setback = setbacks.review(state, player, played)
        if not is_setback:
            return {**state, **changes}
        gain, still = state["gain"] * _SETBACK, np.zeros_like(player)
        return {**state, **changes, "playing": state["accepted"], "gain": gain, "last_move": still}

    def _recent(self, episodes: Episodes) -> Episodes:
        first = int(np.searchsorted(episodes.offsets, episodes.steps - self._most_steps))
        return episodes.part(min(first, max(len(episodes) - _LEAST_BATCH, 0)), len(episodes))

    def _update(self, state: State, window: Window, sample: WeightedSteps) -> Update:
        def episode_weights(parameters: Array) -> Array:
            return normalised(window.weigh(parameters).log_weights[-len(sample.episodes) :])

        relevance = sample.weigh(sample.log_probs(state["playing"])).relevance
        critic = RidgeCritic(
            sample, relevance, self._task.given("features"), self._task.time_limit, bool(state["trusted"])
        )
        return Update(sample, critic, state["initial"], episode_weights)

    def _moved(self, state: State, sample: WeightedSteps, move: Array, correlations: Array) -> State:
        policy, initial = self._task.policy, state["initial"]
        noise, held, move = slice(len(move) - policy.log_deviations, None), state["held"].copy(), move.copy()
        move[noise], held[noise] = exploration.hold_noise(
            held[noise], move[noise], correlations[noise], int(state["steps"])
        )
        playing = state["playing"] + move
        if policy.is_table:
            playing = exploration.keep_open(sample, playing, initial)
        team = np.array([exploration.explorer(sample, playing, initial), *[playing] * (_EXPLORER_SHARE - 1)])
        return {
            "parameters": playing - held,
            "playing": playing,
            "team": team,
            "held": held,
            "last_move": move,
        }

    def _scouting(self, state: State, sample: WeightedSteps, position: Position) -> State:
        rng = np.random.default_rng([self._options.seed, int(state["updates"])])
        return {"team": exploration.scouts(sample, state["playing"], position.geometry, rng)}


def _main_share(window: Window, is_new: Array) -> Array:
    """Which episodes the newest batch's last policy played, under any of its version numbers."""
    policies = window.episodes.policies
    last = window.parameters[policies[-1]]
    return np.isin(
        policies, [j for j in np.unique(policies[is_new]) if np.array_equal(window.parameters[j], last)]
    )
