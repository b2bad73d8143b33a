"""What the rest of the package needs from a family of policies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import compile_function
from isac_dist.core.episodes import Decisions
from isac_dist.core.errors import InputError
from isac_dist.core.spaces import Space
from isac_dist.core.streams import uniform
from isac_dist.core.variables import Variables

# Up to this many observation-action pairs, a policy is evaluated once on all of them and then looked up.
MAX_PAIRS = 16_384
_PIECE = 2**17  # Numbers computed at a time: they stay in the processor's cache.
_KEPT = 2**26  # Numbers that a linearisation may hold; past that, each product computes them again.


class Linearisation(NamedTuple):
    """Log-probabilities [n] at some parameters, with products of their Jacobian J [n, parameters]."""

    log_probs: Array
    pull: Callable[[Array], Array]  # c to Jᵀc
    push: Callable[[Array], Array]  # v to Jv


class Alternatives(NamedTuple):
    """The log-probabilities [n, k] of k actions at each of n observations."""

    log_probs: Array
    pull: Callable[[Array], Array]  # Weights [n, k] to the gradient of the weighted sum.


class Sampler(NamedTuple):
    """`function(arguments, observations, actions, i, mask, stream)` fills row i of `actions`."""

    function: Callable[[Any, Array, Array, int, Array, Array], None]
    arguments: Any
    compilable: bool = True

    def callable(self) -> Callable[..., None]:
        """The function, for calls from Python."""
        return _compiled(self.function) if self.compilable else self.function


_compiled = cache(compile_function)


@cache
def _for_each_row(sample: Callable[..., None]) -> Callable[..., None]:
    def sample_all(arguments: Any, observations: Array, actions: Array, masks: Array, stream: Array) -> None:
        for i in range(len(actions)):
            sample(arguments, observations, actions, i, masks[i], stream)

    return sample_all


class Policy(ABC):
    """A family of policies, indexed by a vector of `size` parameters.

    A decision's log-probability must not depend, even in its last bit, on the other decisions in the call.
    """

    size: int
    fixed = 0
    """How many of the first parameters are constants, which no gradient reaches."""
    log_deviations = 0
    """How many of the last parameters are the logarithms of a Gaussian's deviations."""
    footprint = 1
    """How many numbers a linearisation holds for each decision."""
    is_table = False
    """Whether the parameters are the logits of every observation and action, in the order of `pair_index`."""
    is_unitless = False
    """Whether all parameters have one scale, whatever the observations' units."""
    first_action: Array | None = None
    """The probabilities with which the simulator chooses each episode's first action, if it does."""
    variables = Variables(None)
    """The keywords that the first parameters stand for."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.observation_space = observation_space
        self.action_space = action_space

    @property
    def is_universal(self) -> bool:
        """Whether it can take about any action at each observation: a table or a network."""
        return self.is_table or self.is_unitless

    @abstractmethod
    def log_probs(self, parameters: Array, decisions: Decisions) -> Array: ...

    @abstractmethod
    def linearise(self, parameters: Array, decisions: Decisions) -> Linearisation: ...

    @abstractmethod
    def direct_sampler(self, parameters: Array) -> Sampler: ...

    def initial(self, seed: int) -> Array:
        return np.zeros(self.size)

    def rule(self, parameters: Array) -> Callable[[Any], Any] | None:
        """A user's deterministic function, which takes observations just as the simulator gives them."""
        return None

    def calibrated(self, parameters: Array, observations: Array) -> Array:
        """Parameters of the same policy that suit observations like these better as a start."""
        return parameters

    def rescaled(self, parameters: Array, centre: Array, spread: Array) -> Array:
        """With these for each column of an observation, if the family standardises its inputs."""
        return parameters

    def sharpened(self, parameters: Array, factor: float) -> Array:
        """With the same likeliest actions, and `factor` times less noise, if the family allows it."""
        return parameters

    def draws(self, parameters: Array, observations: Array, masks: Array, rng: np.random.Generator) -> Array:
        """An action for each observation."""
        return self._sampled(self.direct_sampler(parameters), observations, masks, rng)

    def _sampled(
        self, sampler: Sampler, observations: Array, masks: Array, rng: np.random.Generator
    ) -> Array:
        function, arguments, compilable = sampler
        actions = np.zeros((len(observations), self.action_space.width), self.action_space.dtype)
        stream = rng.integers(2**64, size=1, dtype=np.uint64)
        sample_all = Sampler(_for_each_row(function), arguments, compilable).callable()
        sample_all(arguments, observations, actions, masks, stream)
        return actions

    def alternatives(
        self, parameters: Array, observations: Array, masks: Array, actions: Array
    ) -> Alternatives:
        """For `actions` [n, k, width]."""
        scores = self.linearise(parameters, Decisions.several(observations, masks, actions))
        return Alternatives(
            scores.log_probs.reshape(actions.shape[:2]), lambda weights: scores.pull(weights.ravel())
        )

    def greedy(self, parameters: Array, observations: Array, masks: Array) -> Array:
        """The likeliest action for each observation."""
        best = self.probabilities(parameters, observations, masks).argmax(axis=1)
        return np.asarray(self.action_space.all_rows()[best])

    def probabilities(
        self, parameters: Array, observations: Array, masks: Array, first: Any = False
    ) -> Array:
        """[n, actions], the actions in the order of `Space.index`."""
        log_probs = self.log_probs(parameters, self.every_action(observations, masks, first))
        return np.exp(log_probs).reshape(len(observations), -1)

    def every_action(self, observations: Array, masks: Array, first: Any = False) -> Decisions:
        """Each observation paired with each action in turn."""
        count = self.action_space.count
        if count is None or count > MAX_PAIRS:
            raise InputError(f"probabilities can be listed for up to {MAX_PAIRS:,} discrete actions only")
        actions = np.tile(self.action_space.all_rows(), (len(observations), 1))
        first = np.broadcast_to(first, len(observations))
        seen, masks, first = (np.repeat(column, count, axis=0) for column in (observations, masks, first))
        return Decisions(seen, actions, masks, first)

    def table(self, parameters: Array, first: bool = False) -> Array:
        """The probabilities [observations, actions] on finite spaces, without masks."""
        rows = self.observation_space.all_rows()
        return self.probabilities(parameters, rows, np.empty((len(rows), 0), bool), first)

    def checked(self, parameters: Any, what: str) -> Array:
        vector = np.array(parameters, float).ravel()
        if len(vector) != self.size:
            raise InputError(f"{what} has {len(vector)} numbers, but the policy takes {self.size}")
        for column, number in zip(self.variables.columns, vector.tolist(), strict=False):
            column.checked(number)
        return vector

    def checked_many(self, vectors: list[list[float]], what: str) -> Array:
        """[policies, size]. Where a policy has one parameter, every number is a policy."""
        if self.size == 1:
            vectors = np.concatenate(vectors).reshape(-1, 1).tolist()
        return np.array([self.checked(vector, what) for vector in vectors])

    @cached_property
    def pairs(self) -> Decisions | None:
        """Every decision, unmasked, if there are few."""
        states, actions = self.observation_space.count, self.action_space.count
        if states is None or actions is None or states * actions > MAX_PAIRS:
            return None
        return self.every_action(self.observation_space.all_rows(), np.empty((states, 0), bool))

    def pair_index(self, decisions: Decisions) -> Array:
        """Each decision's place in `pairs`."""
        index = self.observation_space.index(decisions.observations)
        index *= self.action_space.count
        index += self.action_space.index(decisions.actions)
        return index

    def bind(self, parameters: Array, masked: bool) -> tuple[Sampler, Callable[[Decisions], Array]]:
        """The quickest way to sample at these parameters, and to get what was sampled's log-probability."""
        if self.pairs is None or masked or not (self.observation_space.scalar and self.action_space.scalar):
            return self.direct_sampler(parameters), lambda decisions: self.log_probs(parameters, decisions)
        table = self.log_probs(parameters, self.pairs)
        shape = self.observation_space.levels[0], self.action_space.levels[0]
        probabilities = np.exp(table[: shape[0] * shape[1]]).reshape(shape)
        if not np.allclose(probabilities.sum(axis=1), 1):
            raise InputError(f"the policy's probabilities do not sum to one at the parameters {parameters}")
        return self.table_sampler(probabilities), lambda decisions: table[self.pair_index(decisions)]

    def table_sampler(self, probabilities: Array) -> Sampler:
        """From a row of probabilities for each observation, or one row for all."""
        cumulative = probabilities.cumsum(axis=1)
        lowest = int(self.observation_space.low[0]) if len(probabilities) > 1 else 0
        return Sampler(
            sample_from_table, (cumulative / cumulative[:, -1:], lowest, int(self.action_space.low[0]))
        )


def sample_from_table(
    arguments: tuple[Array, int, int], observations: Array, actions: Array, i: int, mask: Array, stream: Array
) -> None:
    cumulative, first_observation, first_action = arguments
    # An observation outside its space is reported with its episode; until then it must not be an index.
    state = min(max(int(observations[i, 0]) - first_observation, 0), len(cumulative) - 1)
    threshold = uniform(stream)
    action = first_action
    for j in range(cumulative.shape[1] - 1):
        action += cumulative[state, j] <= threshold
    actions[i, 0] = action


class PiecewisePolicy(Policy):
    @abstractmethod
    def piece(self, parameters: Array, decisions: Decisions) -> Linearisation:
        """Work that only the products need should wait until one is called."""

    def log_probs(self, parameters: Array, decisions: Decisions) -> Array:
        return np.concatenate(
            [self.piece(parameters, decisions.part(s)).log_probs for s in self._slices(decisions)]
        )

    def linearise(self, parameters: Array, decisions: Decisions) -> Linearisation:
        slices = self._slices(decisions)
        kept = list[Linearisation]()

        def pieces() -> Iterable[Linearisation]:
            return kept or (self.piece(parameters, decisions.part(rows)) for rows in slices)

        if len(decisions.actions) * self.footprint <= _KEPT:
            kept += list(pieces())

        def pull(weights: Array) -> Array:
            products = (piece.pull(weights[rows]) for rows, piece in zip(slices, pieces(), strict=True))
            return sum(products, np.zeros(self.size))

        return Linearisation(
            np.concatenate([piece.log_probs for piece in pieces()]),
            pull,
            lambda direction: np.concatenate([piece.push(direction) for piece in pieces()]),
        )

    def _slices(self, decisions: Decisions) -> list[slice]:
        rows = max(_PIECE // self.footprint, 64)
        return [slice(start, start + rows) for start in range(0, max(len(decisions.actions), 1), rows)]
