"""A policy that a user writes as two functions."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import (
    TOLERANCE,
    Allowance,
    CompilingError,
    compile_function,
    differs,
    is_ours,
    refusal_explained,
)
from isac_dist.core.episodes import Decisions
from isac_dist.core.errors import InputError, describe
from isac_dist.core.references import is_users_fault
from isac_dist.core.spaces import Space
from isac_dist.core.streams import Streams, reseed, uniform
from isac_dist.policies.base import Linearisation, PiecewisePolicy, Sampler

_GREEDY_DRAWS = 1000
_LARGE_PRIME = 1_000_003  # Above the rows of a piece, so that its multiples visit each row once.


@dataclass(frozen=True)
class CustomPolicy:
    """`sample(parameters, observation, rng) -> action` and `log_prob(parameters, observation, action)`.

    `gradient` takes the same arguments as `log_prob`; without it, central differences are used. Any
    object with these attributes will do. With `compiled`, Numba compiles `log_prob` and `gradient`.
    """

    sample: Callable[..., Any]
    log_prob: Callable[..., float]
    initial: Any
    gradient: Callable[..., Any] | None = None
    compiled: bool = False


class CustomFamily(PiecewisePolicy):
    """Where the simulator masks actions, the user's probabilities are rescaled over those allowed."""

    def __init__(self, given: Any, observations: Space, actions: Space) -> None:
        super().__init__(observations, actions)
        if lacking := [name for name in ("sample", "log_prob", "initial") if not hasattr(given, name)]:
            raise InputError(f"a policy needs sample, log_prob and initial; this one lacks {lacking[0]}")
        self.given = given
        self._initial = np.array(given.initial, float).ravel()
        self.size = self.footprint = len(self._initial)
        if not self.size:
            raise InputError("a policy's `initial` must hold at least one number")
        compiled = getattr(given, "compiled", False) is True
        self._log_prob = _Mapped(given.log_prob, observations, actions, compiled)
        gradient = getattr(given, "gradient", None)
        self._gradient = gradient and _Mapped(gradient, observations, actions, compiled)
        self._observation_at = observations.reader()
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
        draws = np.zeros((_GREEDY_DRAWS, self.action_space.width))
        best = []
        for row in observations:
            seen = np.tile(row, (_GREEDY_DRAWS, 1))
            stream = np.zeros(1, np.uint64)
            for i in range(_GREEDY_DRAWS):
                self._sample(parameters, seen, draws, i, np.empty(0, bool), stream)
            best.append(draws[self.log_probs(parameters, Decisions.plain(seen, draws)).argmax()].copy())
        return np.array(best)

    def _values(self, parameters: Array, decisions: Decisions) -> Array:
        values = self._log_prob(parameters, decisions, np.empty((len(decisions.actions), 1)))[:, 0]
        if not decisions.masks.shape[1]:
            return values
        space = self.action_space
        every = self.every_action(decisions.observations, decisions.masks[:, :0])
        flags = space.all_rows() - space.low.astype(np.int64) + space.first_choices
        allowed = decisions.masks[:, flags].all(axis=2)
        table = np.where(allowed, self._values(parameters, every).reshape(len(values), -1), -np.inf)
        taken = table[np.arange(len(values)), self.action_space.index(decisions.actions)]
        return np.asarray(taken - logsumexp(table, axis=1))

    def _sample(
        self, parameters: Array, seen: Array, actions: Array, i: int, mask: Array, stream: Array
    ) -> None:
        if len(mask):
            cumulative = self.probabilities(parameters, seen[i : i + 1], mask[None])[0].cumsum()
            choice = np.searchsorted(cumulative / cumulative[-1], uniform(stream), "right")
            actions[i] = self.action_space.all_rows()[choice]
            return
        reseed(self._streams.state, stream)
        action = self.given.sample(parameters, self._observation_at(seen, i), self._streams.rng)
        if type(action) is int and self.action_space.scalar:
            actions[i, 0] = action
        else:
            actions[i] = self.action_space.flatten(action, "the policy's action")


class _Mapped:
    """A function of one decision, applied to many."""

    def __init__(self, function: Callable[..., Any], seen: Space, done: Space, compiled: bool) -> None:
        self._loop = self._python = _mapping(function, seen.reader(), done.reader())
        self._allowance = Allowance() if compiled and not is_ours(function) else None
        if not compiled:
            return
        if not (seen.flat and done.flat):
            raise InputError(
                "the policy cannot be compiled: that needs spaces of one number or one row. "
                "Remove compiled=True to run it as Python."
            )
        self._loop = compile_function(_mapping(function, seen.compilable_reader(), done.compilable_reader()))

    def __call__(self, parameters: Array, decisions: Decisions, results: Array) -> Array:
        observations = decisions.observations.copy()
        actions = decisions.actions.copy()
        failure = _failure(self._loop, parameters, observations, actions, results)
        if failure and self._allowance:
            compiled = failure
            failure = _failure(self._python, parameters, observations, actions, results)
            if not failure:
                raise differs("the policy", f"it fails only if compiled: {describe(compiled)}")
        if failure:
            raise InputError(f"the policy failed: {describe(failure)}") from failure
        if self._allowance and len(results):
            self._compare(self._allowance, parameters, decisions, results)
        return results

    def _compare(self, allowance: Allowance, parameters: Array, decisions: Decisions, results: Array) -> None:
        """With Python, while there is time: the extreme results, then others in a scattered order."""
        extremes = np.array([results.argmin(), results.argmax()]) // results.shape[1]
        scattered = (k * _LARGE_PRIME % len(results) for k in range(len(results)))
        python = np.empty_like(results[:1])
        for i in itertools.chain(extremes, scattered):
            if allowance.seconds <= 0:
                return
            with allowance.spending():
                one = decisions.part(slice(i, i + 1))
                failure = _failure(self._python, parameters, one.observations, one.actions, python)
                if not failure and np.allclose(results[i], python[0], TOLERANCE, TOLERANCE, equal_nan=True):
                    continue
            where = f"for the action {one.actions[0]} at {one.observations[0]}, it gives {results[i]}"
            other = f"raises {describe(failure)}" if failure else f"gives {python[0]}"
            raise differs("the policy", f"{where}, but Python {other}")


def _failure(loop: Callable[..., None], parameters: Array, *columns: Array) -> BaseException | None:
    """Run the loop, and return what the user's function raises, if anything."""
    try:
        with refusal_explained("the policy"):
            loop(np.array(parameters), *columns)
    except (Exception, SystemExit) as error:
        if isinstance(error, CompilingError) or not is_users_fault(error):
            raise
        return error
    return None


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
