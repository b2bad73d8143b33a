"""A policy that a user writes as two functions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from isac_dist.arrays import Array
from isac_dist.compiling import COMPILE_ERRORS, compile_cached
from isac_dist.episodes import Decisions
from isac_dist.errors import InputError, describe
from isac_dist.policies.base import Linearisation, Sampler
from isac_dist.policies.piecewise import PiecewisePolicy
from isac_dist.spaces import Space, number_at, row_at
from isac_dist.streams import Streams, reseed, uniform

_GREEDY_DRAWS = 1000


@dataclass(frozen=True)
class CustomPolicy:
    """`sample(parameters, observation, rng) -> action` and `log_prob(parameters, observation, action)`.

    `gradient` takes the same arguments as `log_prob`; without it, central differences are used. Any
    object with these attributes will do. Plain functions are compiled if Numba can compile them.
    """

    sample: Callable[..., Any]
    log_prob: Callable[..., float]
    initial: Any
    gradient: Callable[..., Any] | None = None


class CustomFamily(PiecewisePolicy):
    """Where the simulator masks actions, the user's probabilities are rescaled over those allowed."""

    def __init__(self, given: Any, observations: Space, actions: Space) -> None:
        super().__init__(observations, actions)
        if lacking := [name for name in ("sample", "log_prob", "initial") if not hasattr(given, name)]:
            raise InputError(f"a policy needs sample, log_prob and initial; this one lacks {lacking[0]}")
        self.given, self._initial = given, np.array(given.initial, float).ravel()
        self.size = self.footprint = len(self._initial)
        if not self.size:
            raise InputError("a policy's `initial` must hold at least one number")
        self._log_prob = _Mapped(given.log_prob, observations, actions)
        self._gradient = getattr(given, "gradient", None) and _Mapped(given.gradient, observations, actions)
        self._streams = Streams(0)

    def initial(self, seed: int) -> Array:
        return self._initial

    def piece(self, parameters: Array, decisions: Decisions) -> Linearisation:
        @functools.cache
        def jacobian() -> Array:
            if not self._gradient or decisions.masks.shape[1]:
                return self.differences(parameters, decisions)
            return _finite(
                self._gradient(parameters, decisions, np.empty((len(decisions.actions), self.size)))
            )

        values = self._values(parameters, decisions)
        return Linearisation(
            values, lambda weights: weights @ jacobian(), lambda direction: jacobian() @ direction
        )

    def differences(self, parameters: Array, decisions: Decisions) -> Array:
        """The Jacobian [n, parameters] by central differences."""
        columns = []
        for step in np.diag(
            1e-6 * np.maximum(np.abs(parameters), np.abs(self._initial) + (self._initial == 0))
        ):
            above, below = (self._values(parameters + sign * step, decisions) for sign in (1, -1))
            with np.errstate(invalid="ignore"):
                columns.append((above - below) / (2 * step.sum()))
        return _finite(np.column_stack(columns))

    def direct_sampler(self, parameters: Array) -> Sampler:
        return Sampler(self._sample, parameters, compilable=False)

    def greedy(self, parameters: Array, observations: Array, masks: Array) -> Array:
        """For continuous actions, the likeliest of many draws."""
        if self.action_space.count is not None:
            return super().greedy(parameters, observations, masks)
        draws, best = np.zeros((_GREEDY_DRAWS, self.action_space.width)), []
        for row in observations:
            seen, stream = np.tile(row, (_GREEDY_DRAWS, 1)), np.zeros(1, np.uint64)
            for i in range(_GREEDY_DRAWS):
                self._sample(parameters, seen, draws, i, np.empty(0, bool), stream)
            best.append(draws[self.log_probs(parameters, Decisions.plain(seen, draws)).argmax()].copy())
        return np.array(best)

    def _values(self, parameters: Array, decisions: Decisions) -> Array:
        values = self._log_prob(parameters, decisions, np.empty((len(decisions.actions), 1)))[:, 0]
        if not decisions.masks.shape[1]:
            return values
        if self.action_space.width > 1:
            raise InputError("a custom policy takes an action_mask only with Discrete actions")
        every = self.every_action(decisions.observations, decisions.masks[:, :0])
        table = np.where(decisions.masks, self._values(parameters, every).reshape(len(values), -1), -np.inf)
        taken = table[np.arange(len(values)), self.action_space.index(decisions.actions)]
        return np.asarray(taken - logsumexp(table, axis=1))

    def _sample(
        self, parameters: Array, seen: Array, actions: Array, i: int, mask: Array, stream: Array
    ) -> None:
        if len(mask):
            cumulative = self.probabilities(parameters, seen[i : i + 1], mask[None])[0].cumsum()
            choice = np.searchsorted(cumulative / cumulative[-1], uniform(stream), "right")
            actions[i] = self.action_space.low + choice
            return
        reseed(self._streams.state, stream)
        action = self.given.sample(parameters, self.observation_space.restore(seen[i]), self._streams.rng)
        actions[i] = self.action_space.flatten(action)


class _Mapped:
    """A function of one decision, applied to many: in machine code if it compiles, else in Python."""

    def __init__(self, function: Callable[..., Any], observations: Space, actions: Space) -> None:
        def restoring(space: Space) -> Callable[[Array, int], Any]:
            return lambda rows, i: space.restore(rows[i])

        self._loop = self._python = _mapping(function, restoring(observations), restoring(actions))
        if (
            observations.flat
            and actions.flat
            and hasattr(function, "__code__")
            and not hasattr(function, "__self__")
        ):
            readers = (number_at if space.scalar else row_at for space in (observations, actions))
            self._loop = compile_cached(_mapping(function, *readers))

    def __call__(self, parameters: Array, decisions: Decisions, results: Array) -> Array:
        arguments = np.array(parameters), decisions.observations.copy(), decisions.actions.copy(), results
        try:
            try:
                self._loop(*arguments)
            except COMPILE_ERRORS:
                self._loop = self._python
                self._loop(*arguments)
        except Exception as error:
            raise InputError(f"the policy failed: {describe(error)}") from error
        return results


def _mapping(
    function: Callable[..., Any], seen: Callable[..., Any], done: Callable[..., Any]
) -> Callable[..., None]:
    def loop(parameters: Array, observations: Array, actions: Array, results: Array) -> None:
        for i in range(len(results)):
            results[i] = function(parameters, seen(observations, i), done(actions, i))

    return loop


def _finite(jacobian: Array) -> Array:
    """An impossible action has no gradient, and no weight either."""
    return np.where(np.isfinite(jacobian), jacobian, 0.0)
