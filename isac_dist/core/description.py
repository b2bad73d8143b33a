"""What a store keeps of a run's problem, so that its readers need not load any code.

Only the run's owner writes it: the whole when the run is created, and `Findings` later.
"""

from typing import Any, NotRequired, TypedDict

from isac_dist.core.results import Optimum

SpaceDescription = dict[str, Any]
"""A Gymnasium space as JSON. `Space` reads it."""


class ModelFacts(TypedDict):
    """What a model's trial replication showed."""

    example: Any
    """Of its observations, as `examples` writes it. None for a black box."""
    is_masked: bool
    steps: NotRequired[int]


class ProblemFacts(TypedDict):
    """What must hold of the problem for as long as the run lives."""

    observation_space: SpaceDescription
    action_space: SpaceDescription
    time_limit: int | None
    starts: list[float] | None
    """The probability of each discrete first observation, if the simulator states it."""
    first_action: list[float] | None
    """The probability of each first action, if the simulator chooses it."""
    model: NotRequired[ModelFacts]


class Provenance(TypedDict, total=False):
    """What tells an edit of the user's code from an upgrade of the libraries. A log may have none."""

    code: str
    libraries: dict[str, str]


class SourceFacts(TypedDict):
    """Of the run whose episodes this one learns from."""

    created: str
    episodes: int
    policy: str | None


class Findings(TypedDict, total=False):
    repeatable: bool
    """Whether a seed repeats its episode, over `replayed_steps` steps."""
    replayed_steps: int
    fixed_seed: bool
    """Whether the simulator gives all episodes the same luck."""
    placement: dict[str, Any]
    """The step timeout and the rule for failures, which stay with the run."""
    cleared: Provenance
    """The newest code that was checked against the stored episodes."""


class Description(ProblemFacts, Provenance, Findings):
    costs: bool
    optimum: Optimum | None
    fingerprint: NotRequired[dict[str, str]]
    varied: NotRequired[list[str]]
    """The simulator's keywords that differ among the episodes."""
    source: NotRequired[SourceFacts]
    sources: NotRequired[list[str]]
    """The runs of whose episodes `auto` keeps a copy."""
    last_observations: NotRequired[bool]
    """False for a log that lacks the observation after each episode's last step."""
    categories: NotRequired[list[dict[str, Any]]]
    """How a log's columns of text are numbered."""
