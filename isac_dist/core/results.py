"""What the public functions return: plain dicts with these keys, as `--json` prints them.

Every value is a reward, so higher is better. A number that cannot be known is None.
"""

from typing import Any, Literal, NotRequired, TypedDict

Estimator = Literal["is", "wis", "pdis", "wpdis", "isac", "direct", "dr", "wdr"]


class Value(TypedDict):
    """A policy's expected total reward in an episode."""

    value: float | None
    stderr: float | None
    interval: list[float | None]
    """The two ends of a 95% interval."""
    ess: NotRequired[float]
    """The effective sample size: how many of the policy's own episodes the evidence is worth."""
    tail: NotRequired[float]
    """The Pareto shape of the largest weights. From 0.5 up, their variance looks infinite."""
    reliable: bool
    reason: str | None
    """Why the interval is not to be believed."""
    episodes: NotRequired[int]
    steps: NotRequired[int]


class ConstraintValue(Value):
    """Of the constraint's first side that names a metric."""

    constraint: str
    holds: bool | None
    """None if it is too close to call."""


class Figures(TypedDict, total=False):
    """Means of episode totals, with the signs that the model gave them."""

    metrics: dict[str, Value]
    constraints: list[ConstraintValue]


class Baseline(Figures):
    """What the result is compared with."""

    value: Value
    settings: NotRequired[dict[str, Any]]


class FreshValue(Value, Figures):
    """From episodes that were played only to check the policy."""

    agrees: NotRequired[bool]
    """In an evaluation: whether the value from stored episodes is near this one."""
    estimate: NotRequired[float | None]
    """In a summary: `value` again."""
    gain: NotRequired[Value]


class Evaluation(Value, Figures):
    """The answer of `evaluate` for one policy."""

    estimator: Estimator | Literal["surrogate"]
    parameters: list[float]
    settings: NotRequired[dict[str, Any]]
    """Those of a rule or a simulator, by name."""
    gain: NotRequired[Value]
    """Over the baseline, if one was given."""
    fresh: NotRequired[FreshValue]


class Estimate(TypedDict, total=False):
    """A Value, in the words of a history."""

    estimate: float | None
    stderr: float | None
    interval: list[float | None]
    ess: float
    reliable: bool
    doubt: str | None


class HistoryRow(Estimate):
    """One update, with the estimate for the policy before it. `episodes` and `steps` are running totals."""

    iteration: int
    episodes: int
    steps: int
    parameters: list[float]
    best: NotRequired[dict[str, Any]]
    """The values of the varied keywords, by name."""


class Optimum(TypedDict):
    """By a problem's exact solver. `parameters` is None for the best of all policies."""

    value: float
    parameters: list[float] | None


class Outcome(Figures, total=False):
    """What a run stores as it ends."""

    value: Value
    gain: Value
    baseline: Baseline
    fresh: FreshValue
    exact: float | None
    simulator_state: list[str]
    """The parts of the simulator's fingerprint that changed as it played."""
    episodes: int
    """Of an imported log, like `steps`."""
    steps: int


class Summary(HistoryRow):
    """A run's state and result. Once there is a `value`, the estimate repeats it."""

    name: str
    status: str
    """One of running, done, interrupted and failed."""
    problem: str
    algorithm: str
    created: str
    message: str | None
    """Why it failed, or what it waits for."""
    costs: bool
    """Whether people are shown costs, the negatives of these rewards."""
    failures: dict[str, int]
    """How many episodes were `skipped`, `ended` with a given reward, or `stopped` the run."""
    value: Value
    """Of the policy handed over, from episodes that it was not fitted to."""
    gain: Value
    """Its lead over the baseline, from episodes in which both had the same luck."""
    baseline: NotRequired[Baseline]
    metrics: dict[str, Value]
    constraints: list[ConstraintValue]
    feasible: bool | None
    """Whether all the constraints hold. If it is False, nothing feasible was found."""
    finished: str | None
    """Why the learner wants no more episodes."""
    repeatable: bool | None
    optimum: Optimum | None
    exact: NotRequired[float | None]
    fresh: NotRequired[FreshValue]
