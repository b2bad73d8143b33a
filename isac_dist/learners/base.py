"""The contract between a learner and the loop that feeds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

from isac_dist.arrays import Array
from isac_dist.estimators.estimate import Estimate
from isac_dist.options import Options
from isac_dist.policies.base import Policy
from isac_dist.window import Window

State: TypeAlias = Mapping[str, Array]
"""Everything that a learner carries between steps. Its "parameters" are the run's result so far."""


class Task(NamedTuple):
    """All that a learner is told. It holds neither the simulator nor an exact model."""

    options: Options
    policy: Policy
    time_limit: int | None
    stated_starts: Array | None


class Plan(NamedTuple):
    """The next batch: its episodes are shared among `policies` [count, parameters], in equal stretches.

    Without `policies`, those of the previous batch play again.
    """

    episodes: int
    policies: Array | None


@dataclass(frozen=True)
class Diagnostics:
    """`estimate` is of the policy that played the newest batch."""

    estimate: Estimate
    doubt: str | None = None
    details: dict[str, Any] = field(default_factory=dict)


class Learner(Protocol):
    def init(self) -> State: ...

    def plan(self, state: State) -> Plan: ...

    def step(self, state: State, window: Window) -> tuple[State, Diagnostics]: ...
