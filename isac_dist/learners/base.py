"""The contract between a learner and the loop that feeds it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.batches import Plan
from isac_dist.core.description import ProblemFacts
from isac_dist.core.errors import InputError
from isac_dist.core.inheritance import Inheritance
from isac_dist.core.references import is_object_label
from isac_dist.core.spaces import Space
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.window import Window
from isac_dist.options.settings import CODE_OPTIONS, Options
from isac_dist.policies.base import Policy
from isac_dist.policies.catalogue import make_policy, plainest_policy

type State = Mapping[str, Array]
"""Everything that a learner carries between steps. Its "parameters" are the run's result so far."""


class Task(NamedTuple):
    """All that a learner is told. It holds no exact model."""

    options: Options
    policy: Policy
    time_limit: int | None
    stated_starts: Array | None
    objects: Mapping[str, Any]
    """The options that were passed as objects."""
    states_ends: bool = True
    """Whether the simulator says which episodes were only cut off. A model cannot."""
    trial_steps: int = 0
    """Of a model's trial replication."""
    inheritance: Inheritance | None = None
    is_settled: bool = False
    """Whether the start is a source's answer to the same question, from the same episodes."""
    is_vetted: bool = False
    """Whether it is a source's answer under the same constraints, and so has had to clear their margin."""

    @classmethod
    def of(cls, options: Options, description: ProblemFacts, objects: Mapping[str, Any]) -> Task:
        for key in CODE_OPTIONS - {"problem", *objects}:
            if is_object_label(label := getattr(options, key)):
                raise InputError(f"{key} was the object {label}; pass it again, in Python, as {key}=")
        policy = make_policy(objects.get("policy", options.policy), description, options.vary)
        starts = None if description["starts"] is None else np.array(description["starts"])
        model = description.get("model")
        steps = model.get("steps", 0) if model else 0
        return cls(options, policy, description["time_limit"], starts, objects, not model, steps)

    @property
    def taught_by(self) -> Inheritance | None:
        """The inherited episodes that the first update may use."""
        inheritance = self.inheritance
        if inheritance and inheritance.is_held_out.any():
            return inheritance.chosen(~inheritance.is_held_out)
        return inheritance

    def given(self, option: str) -> Any:
        """The object that was passed for an option, or else its stored value."""
        return self.objects.get(option, getattr(self.options, option))

    def behaviours(self, what: str) -> Array:
        """[policies, parameters]. For a policy of one parameter, each number is a policy."""
        assert self.options.behaviour
        return self.policy.checked_many(self.options.behaviour, what)


@dataclass(frozen=True)
class Diagnostics:
    estimate: Answer | None = None
    """The learner's own. An optimiser has none: its policy is judged as `evaluate` judges any other."""
    doubt: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    finished: str | None = None
    """Why it would stop: it has converged, or is stuck. It ends a run that has no budget."""
    judged: Array | None = None
    """The policy whose value the history shows, if not the one that the update began with.

    It must not have been fitted to the newest episodes.
    """


class Learner(ABC):
    """All that it carries from one update to the next is in its state, so a run resumes to the bit."""

    OPTIONS: ClassVar[frozenset[str]]
    """Those that it takes beyond the shared ones."""

    @abstractmethod
    def __init__(self, task: Task) -> None:
        """Raises an InputError for options that it cannot use."""

    @classmethod
    def for_task(cls, task: Task) -> Learner:
        return cls(task)

    @staticmethod
    @abstractmethod
    def defaults(task: Task) -> dict[str, Any]:
        """Options, and perhaps the "budget" of a run that is given none. The problem's defaults win."""

    @staticmethod
    def default_policy(observations: Space, actions: Space) -> str:
        return plainest_policy(observations, actions)

    @staticmethod
    def unsuited(given: Mapping[str, Any]) -> set[str]:
        """Those of the problem's defaults that cannot go with the options that the user has given."""
        return set()

    @abstractmethod
    def init(self, episodes: int | None = None) -> State:
        """`episodes` is the first budget of episodes, if there is one."""

    @abstractmethod
    def plan(self, state: State) -> Plan: ...

    def opening(self, state: State, options: Options) -> list[Plan]:
        """The first batch, and those that run ahead of the first update. Here its policies play those too."""
        first = self.plan(state)
        return [first, *[Plan(options.batch or first.episodes, None)] * options.lag]

    def inherit(self, state: State) -> tuple[State, Diagnostics]:
        """The update of a run with sources, before it has played anything."""
        raise NotImplementedError

    @abstractmethod
    def step(self, state: State, window: Window) -> tuple[State, Diagnostics]: ...
