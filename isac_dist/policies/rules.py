"""A deterministic rule as a policy: a user's function of the observation and of keywords."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from isac_dist.core import literals
from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Decisions
from isac_dist.core.errors import InputError, describe
from isac_dist.core.examples import in_form_of
from isac_dist.core.spaces import Space
from isac_dist.core.variables import Variables
from isac_dist.policies.base import Linearisation, Policy, Sampler

NO_POLICY = "none"
"""The policy of a black box."""


def no_decision(observation: Any) -> int:
    return 0


def is_rule(given: Any) -> bool:
    return callable(given) and not (isinstance(given, type) or hasattr(given, "log_prob"))


class Rule(Policy):
    """Its parameters are the varied keywords. `example` is of a model's observations."""

    def __init__(
        self, function: Callable[..., Any], seen: Space, done: Space, variables: Variables, example: Any
    ) -> None:
        super().__init__(seen, done)
        self.variables = variables
        self.size = variables.size
        self.pairs = None
        self._function = function
        self._form = literals.from_json(example)

    def rule(self, parameters: Array) -> Callable[[Any], Any]:
        return functools.partial(self._function, **self.variables.keywords(parameters, "rule"))

    def restored(self, observations: Array) -> list[Any]:
        """Stored rows, as nearly as they can be made what the simulator gave."""
        if self._form is None:
            return [self.observation_space.plain(row) for row in observations]
        return [in_form_of(self._form, iter(row)) for row in observations.tolist()]

    def actions(self, parameters: Array, restored: list[Any]) -> Array:
        rule = self.rule(parameters)
        rows = np.empty((len(restored), self.action_space.width), self.action_space.dtype)
        write = self.action_space.writer(rows, "the rule's action")
        try:
            for i, observation in enumerate(restored):
                write(i, rule(observation))
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the rule failed on a stored observation: {describe(error)}") from error
        return rows

    def greedy(self, parameters: Array, observations: Array, masks: Array) -> Array:
        return self.actions(parameters, self.restored(observations))

    def log_probs(self, parameters: Array, decisions: Decisions) -> Array:
        own = self.greedy(parameters, decisions.observations, decisions.masks)
        return np.where((own == decisions.actions).all(axis=1), 0.0, -np.inf)

    def linearise(self, parameters: Array, decisions: Decisions) -> Linearisation:
        log_probs = self.log_probs(parameters, decisions)
        return Linearisation(log_probs, lambda _: np.zeros(self.size), lambda _: np.zeros(len(log_probs)))

    def direct_sampler(self, parameters: Array) -> Sampler:
        def sample(
            parameters: Array, seen: Array, actions: Array, i: int, mask: Array, stream: Array
        ) -> None:
            actions[i] = self.greedy(parameters, seen[i : i + 1], mask)[0]

        return Sampler(sample, parameters, compilable=False)

    def bind(self, parameters: Array, masked: bool) -> tuple[Sampler, Callable[[Decisions], Array]]:
        return self.direct_sampler(parameters), lambda decisions: np.zeros(len(decisions.actions))
