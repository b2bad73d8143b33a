"""Every option that users give: its name, type, limits and meaning.

Python's keywords, the CLI's flags and TOML's keys are all made from these. An option's docstring is its help.
None always stands for the default. Importing this must stay quick, since every command does.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Protocol, TypedDict

from annotated_types import Ge, Gt, Le, Lt, MinLen

from isac_dist.core.results import Estimator
from isac_dist.options import parsing, ranges
from isac_dist.options.parsing import Form

MAX_WORKERS = 10_000


class SupportsArray(Protocol):
    def __array__(self) -> Any: ...


FilePath = str | os.PathLike[str]
Numbers = FilePath | float | Sequence[Any] | SupportsArray
Method = Literal[
    "paper", "naive", "uncorrected", "on-policy", "ordinary", "weighted", "least-squares", "distribution"
]

Count = Annotated[int | None, Ge(1), Le(10**12)]
Fraction = Annotated[float | None, Ge(0), Le(1)]
Positive = Annotated[float | None, Gt(0)]
Vector = Annotated[Numbers | None, Form("NUMBERS", parsing.numbers)]
Vectors = Annotated[Numbers | None, Form("NUMBERS", parsing.vectors, repeats=True)]
Code = Annotated[str | object, Form("NAME")]
Among = Annotated[int | range | str | None, Form("RANGE")]
Arguments = Annotated[
    Mapping[str, Any] | Sequence[str] | None, Form("KEY=VALUE", parsing.arguments, repeats=True)
]


class StoreOption(TypedDict, total=False):
    store: Annotated[FilePath | None, Form("STORE")]
    """A SQLite path or a PostgreSQL URL. Default: $ISAC_STORE, else isac.db."""


class BudgetOptions(TypedDict, total=False):
    iterations: Count
    """Budget: updates in all."""
    episodes: Annotated[int | None, Ge(0), Le(10**12)]
    """Budget: episodes in all. With --source, 0 simulates nothing."""
    max_steps: Annotated[int | None, Ge(1), Lt(2**63)]
    """Budget: stop at the first update past this many steps."""
    max_seconds: Positive
    """Budget: seconds of work in all."""


class TimeoutOption(TypedDict, total=False):
    step_timeout: Positive
    """Seconds that one reset or step may take. Default: no limit."""


class PlacementOptions(TimeoutOption, total=False):
    on_failure: Annotated[Literal["stop", "skip"] | float | None, Form("RULE", parsing.failure_rule)]
    """If an episode fails: stop (the default), skip it, or end it with this reward."""
    workers: Annotated[int | None, Ge(0), Le(MAX_WORKERS)]
    """Simulator actors; 0 works in this process. Default: one a core, up to the width."""
    address: Annotated[str | None, MinLen(1)]
    """A Ray cluster: HOST:PORT or auto; to submit a job, http://HOST:8265."""
    submit: bool | None
    """Hand the run to a Ray job, and return."""
    include: Annotated[FilePath | Sequence[FilePath] | None, Form("PATH", parsing.paths, repeats=True)]
    """Files or folders that the simulator needs on other nodes."""
    connections: Annotated[int | None, Ge(1)]
    """PostgreSQL connections for the simulators. Default: a third of those free."""
    store_timeout: Positive
    """Seconds to wait for a store that is away. Default: 60; on a cluster, 3600."""


class ObjectiveOptions(TypedDict, total=False):
    minimize: Annotated[str | None, MinLen(1)]
    """Arithmetic on metrics, such as "held + 64 * orders" or "cvar(cost, 0.95)"."""
    maximize: Annotated[str | None, MinLen(1)]
    """Likewise. Without either, reward is maximised, or else cost minimised."""


class ConstraintsOption(TypedDict, total=False):
    constraints: Annotated[str | Sequence[str] | None, Form("CONDITION", parsing.texts, True, "--constraint")]
    """What must hold, such as "sold / demand >= 0.95"."""


class SharedOptions(ObjectiveOptions, total=False):
    """Those that define a run under any algorithm."""

    arg: Arguments
    """Keywords for the simulator."""
    policy: Code
    """Your rule or policy, or flexible, tabular, softmax, gaussian, network[:SIZES] or threshold."""
    vary: Annotated[
        Mapping[str, Any] | Sequence[str] | None, Form("NAME=LOW..HIGH", ranges.ranges, repeats=True)
    ]
    """A keyword of the rule or the simulator to optimise: s=0..150, rate=0.5..2.0 or order=fifo,shortest."""
    seed: Annotated[int | None, Ge(0), Lt(2**64)]
    """The same seed gives the same run. Default: 0."""
    batch: Annotated[int | None, Ge(1), Le(10**7)]
    """Episodes in an iteration. Default: by the algorithm."""
    window: Annotated[int | None, Ge(1), Le(10**7)]
    """How many recent episodes an update uses. Default: by the algorithm."""
    gamma: Fraction
    """The discount. Default: 1."""
    lag: Annotated[int | None, Ge(0), Le(1000)]
    """Iterations by which simulation may run ahead of learning. Default: 0; 3 for auto at a width over 4."""
    steps_table: bool | None
    """Keep the steps as ordinary SQL rows too."""


class DefiningOptions(SharedOptions, ConstraintsOption, total=False):
    """All that are stored with a run. Each learner says which of these it takes."""

    algorithm: str | None
    """The learner, such as auto (the default), isac, is or td."""
    features: Code
    """isac and td: the critic's. polynomial, one-hot, tiles, radial, fourier, or your own."""
    initial: Annotated[Numbers | Mapping[str, Any] | None, Form("VALUES", ranges.start)]
    """Where to start: values by name, as in s=25,S=90; or all the parameters, as numbers or a .npy file."""
    baseline: Annotated[Numbers | Mapping[str, Any] | None, Form("VALUES", ranges.baseline)]
    """auto: what the result is compared with, written as --initial is. Default: the start."""
    step_size: Positive
    """A fixed gradient step."""
    lambda_: Fraction
    """isac and td: the critic's λ."""
    starts: Annotated[int | None, Ge(0), Le(10**6)]
    """Spare resets that sample the start distribution."""
    width: Annotated[int | None, Ge(1), Le(MAX_WORKERS)]
    """auto: actors to keep busy. Default: 4, or the workers if more."""
    fresh: Annotated[int | None, Ge(0), Le(10**6)]
    """Episodes that check the final policy. Default: as many as a fifth more steps allow."""
    target: Vector
    """td: the parameters of the policy to evaluate."""
    behaviour: Vectors
    """td: the parameters of each policy that plays."""
    rotate: Count
    """td: behaviours take turns of this many iterations."""
    source: Annotated[str | object | Sequence[str | object], Form("RUN", repeats=True)]
    """A stored run to learn from. Without a problem, the run takes the first one's. td takes only one."""
    method: Method | None
    """td: how it learns. Default: paper."""
    ratios: Literal["own", "mixture"] | None
    """td: ratios against each episode's own policy (the default), or against the mixture."""
    restart: Code
    """td: restart weights: start (the default), every, or your own."""
    end_after: Count
    """td: end episodes artificially at this length."""
    end_correction: Annotated[float | None, Ge(1)]
    """td: end episodes artificially before the correction exceeds this."""
    halving: Annotated[int | None, Ge(1)]
    """td: steps until the step size first halves."""


class NewRunOptions(BudgetOptions, PlacementOptions, StoreOption, total=False):
    name: str | None
    """Must be new in the store. Default: the problem's name and a number."""
    or_resume: bool | None
    """If the store has a run of this name, continue it, with the code and arguments given here."""
    config: Annotated[FilePath | None, Form("FILE")]
    """A TOML file of options; those given here win."""


class OptimizeOptions(NewRunOptions, DefiningOptions, total=False):
    trust: bool | None
    """Allow the code that somebody else's source names."""


class CollectOptions(NewRunOptions, SharedOptions, total=False):
    parameters: Vectors
    """Of each policy to play. For a policy of one parameter, each number is a policy."""


class StoredCodeOptions(StoreOption, total=False):
    problem: Code
    """The simulator again, if its file has moved or it was an object."""
    arg: Arguments
    """Those of the simulator's keywords that hold a password, again."""
    trust: bool | None
    """Allow the code that somebody else's run names or holds."""


class ResumeOptions(BudgetOptions, PlacementOptions, StoredCodeOptions, total=False):
    policy: Code
    """The policy again, if its file has moved or it was an object."""
    features: Code
    """Likewise the features."""
    restart: Code
    """Likewise the restart weights."""
    allow_changes: bool | None
    """Go on although the code no longer agrees with the stored episodes."""


class EvaluateOptions(TimeoutOption, StoredCodeOptions, ObjectiveOptions, ConstraintsOption, total=False):
    policy: Code
    """The family of the policies to evaluate. Default: the first run's."""
    at: Annotated[
        Mapping[str, Any] | Sequence[Mapping[str, Any] | str] | None,
        Form("VALUES", ranges.several_values, repeats=True),
    ]
    """Values by name, as in s=25,S=90. Those that are left out are the run's result."""
    baseline: Annotated[Numbers | Mapping[str, Any] | object, Form("POLICY")]
    """Also give the gain over this: values by name, parameters, or a rule as file.py:name."""
    estimator: Estimator | None
    """Default: wdr."""
    window: Count
    """Use only this many of each run's newest episodes."""
    gamma: Fraction
    """The discount. Default: the run's."""
    features: Code
    """Use a linear critic on these features."""
    ratios: Literal["own", "mixture"] | None
    """Against the mixture of the policies that played (the default), or the logged probabilities."""
    fresh: Annotated[int | None, Ge(0), Le(10**6)]
    """Check each answer by simulating this many episodes. Nothing else runs the simulator."""
    allow_changes: bool | None
    """Pool runs although their simulators seem to differ."""


class EpisodeFilters(TypedDict, total=False):
    iteration: Among
    """A number, or a range such as 3-7, which includes both ends."""
    policy: Among
    """A policy version's number, or a range."""
    min_reward: float | None
    """The least total reward; a cost is negative."""
    max_reward: float | None
    """The greatest total reward."""
    min_length: int | None
    """The fewest steps."""
    max_length: int | None
    """The most steps."""
    last: int | None
    """Only the newest so many."""
    sort: str | None
    """episode (the default), iteration, policy, reward or length."""
    descending: bool | None
    """The greatest first."""
    limit: int | None
    """Only the first so many, after sorting."""
