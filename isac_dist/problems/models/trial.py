"""One replication before a run begins, from which a model's spaces and metrics are read."""

import contextlib
import copy
import math
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import gymnasium
import numpy as np

from isac_dist.core.description import ModelFacts, SpaceDescription
from isac_dist.core.episodes import MAX_EPISODE_STEPS
from isac_dist.core.errors import InputError, describe
from isac_dist.core.examples import example_of, space_of_example
from isac_dist.core.spaces import Space, leaf_description
from isac_dist.problems.models.contract import add_metrics, returned_metrics, supplies

_SEEDS = 3  # A model may fail, or need no decision, in some of its replications.
_NOTHING = leaf_description("discrete", "int64", 0, 0)


class _Enough(BaseException):
    """Ends a trial at its time limit, past the model's own handlers."""


class Trial:
    """Without a `rule`, it chooses at random. What it has met adds up over its replications."""

    def __init__(self, rule: Callable[[Any], Any] | None, limit: int | None) -> None:
        self.metrics: set[str] = set()
        self._rule = rule
        self._limit = limit
        self._rng = np.random.default_rng(0)
        self._example: Any = None
        self._seen: Space | None = None
        self._done: Space | None = None
        self._space: gymnasium.Space[Any] | None = None
        self._counts: set[int] = set()
        self._has_masks = False
        self._steps = 0

    def play(self, model: Callable[..., Any], names: list[str], keywords: Mapping[str, Any]) -> Any:
        """What it returns. `names` are those of our arguments that it takes."""
        for seed in range(_SEEDS):
            is_last = seed == _SEEDS - 1
            try:
                result = self._replicate(model, names, keywords, seed)
            except InputError:
                raise
            except (Exception, SystemExit) as error:
                if is_last:
                    raise InputError(f"the model failed: {describe(error)}") from error
            else:
                if self._steps or "decide" not in names:
                    break
        return result

    @property
    def decides(self) -> bool:
        return self._seen is not None

    def facts(self) -> tuple[ModelFacts, SpaceDescription, SpaceDescription]:
        """With the observation space and the action space."""
        is_masked = (self._has_masks and bool(self._counts or self._space)) or len(self._counts) > 1
        facts: ModelFacts = {"example": self._example, "is_masked": is_masked, "steps": self._steps}
        if self._counts:
            self._done = Space.of(gymnasium.spaces.Discrete(max(self._counts)))
        seen, done = (space.description if space else _NOTHING for space in (self._seen, self._done))
        return facts, seen, done

    def _replicate(
        self, model: Callable[..., Any], names: list[str], keywords: Mapping[str, Any], seed: int
    ) -> Any:
        recorded: dict[str, float] = {}
        self._steps = 0
        result = None
        with contextlib.suppress(_Enough):
            ours = supplies(names, seed, self._decide, lambda **metrics: add_metrics(recorded, metrics))
            result = model(**ours, **keywords)
        returned = returned_metrics(result) or {}
        for name in recorded.keys() & returned.keys():
            if recorded[name] and math.isclose(recorded[name], returned[name]):
                raise InputError(
                    f"the model records {name} and returns its total too, which would count it twice"
                )
        self.metrics |= recorded.keys() | returned.keys()
        return result

    def _decide(self, observation: Any, actions: Any = None, mask: Any = None) -> Any:
        if self._steps == self._limit:
            raise _Enough
        if self._steps == MAX_EPISODE_STEPS:
            raise InputError(f"the model had not ended after {MAX_EPISODE_STEPS:,} decisions")
        self._steps += 1
        if self._seen is None:
            self._example = example_of(observation, "an observation")
            self._seen = space_of_example(self._example)
        self._seen.flatten(observation)
        self._has_masks |= mask is not None
        self._note(actions)
        if not self._rule:
            return self._at_random(actions, mask)
        action = self._rule(observation)
        if actions is None and self._done is None:
            self._done = space_of_example(example_of(action, "the rule's action"))
        return action

    def _note(self, actions: Any) -> None:
        if isinstance(actions, Integral) and int(actions) >= 1:
            self._counts.add(int(actions))
        elif isinstance(actions, gymnasium.Space):
            if self._space is None:
                self._space = copy.deepcopy(actions)
                self._space.seed(0)
                self._done = Space.of(actions)
            if actions != self._space:
                raise InputError(
                    f"decide is offered {self._space} and then {actions}; a mask can narrow one space"
                )
        elif actions is not None or not self._rule:
            raise InputError(
                f"decide is given actions={actions!r:.60}. Without a rule (--policy file.py:name) it needs a "
                "count of actions, as in decide(stock, actions=20), or a Gymnasium space."
            )

    def _at_random(self, actions: Any, mask: Any) -> Any:
        space = Space.of(gymnasium.spaces.Discrete(actions)) if self._counts else self._done
        assert space
        row = space.flatten(self._space.sample()) if self._space else np.zeros(1, np.int64)
        if space.categorical.any():
            allowed = np.ones(space.levels.sum(), bool) if mask is None else space.mask(mask)
            choices = [
                self._rng.choice(np.flatnonzero(p)) for p in np.split(allowed, space.first_choices[1:])
            ]
            row[space.categorical] = space.low[space.categorical] + choices
        return space.plain(row)
