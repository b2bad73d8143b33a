"""Options once they are checked: what defines a run, its budget, and where its work is placed.

`keywords` says what each means.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

from isac_dist.core import literals, passwords
from isac_dist.core.errors import InputError
from isac_dist.options.definitions import checked, options_in
from isac_dist.options.keywords import BudgetOptions, DefiningOptions, Method, PlacementOptions, SharedOptions

if TYPE_CHECKING:
    from isac_dist.core.formulas import Constraint, Formula

CODE_OPTIONS = frozenset({"problem", "policy", "features", "restart"})
"""Those that may name users' code, or be objects."""
LEAST_WIDTH = 4
"""The default width, unless there are more workers."""

OBJECTIVES = ("minimize", "maximize")
SHARED_OPTIONS = frozenset({"problem", "algorithm", *options_in(SharedOptions)})
"""Those that every algorithm takes."""


@dataclass(frozen=True)
class Options:
    """Stored with a run and never changed. None is replaced by the problem's or the algorithm's default."""

    problem: str
    arg: dict[str, Any] = field(default_factory=dict)
    algorithm: str | None = None
    policy: str | None = None
    vary: dict[str, dict[str, Any]] | None = None
    minimize: str | None = None
    maximize: str | None = None
    constraints: list[str] | None = None
    baseline: list[float] | dict[str, Any] | None = None
    features: str | None = None
    initial: list[float] | dict[str, Any] | None = None
    """A store holds numbers, never names; for the baseline too."""
    seed: int = 0
    batch: int | None = None
    window: int | None = None
    step_size: float | None = None
    gamma: float = 1.0
    lambda_: float | None = None
    starts: int | None = None
    width: int | None = None
    lag: int = 0
    fresh: int | None = None
    steps_table: bool = False
    target: list[float] | None = None
    behaviour: list[list[float]] | None = None
    rotate: int | None = None
    source: str | None = None
    """Of td, which reads that run's episodes and plays none. The sources of auto are in the description."""
    method: Method | None = None
    ratios: Literal["own", "mixture"] | None = None
    restart: str | None = None
    end_after: int | None = None
    end_correction: float | None = None
    halving: int | None = None

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Code is given by its name here, never as an object."""
        for key in CODE_OPTIONS:
            if not isinstance(given.get(key), str | None):
                raise InputError(f"{key} cannot be {given[key]!r}: it must be text")
        options = cls(given["problem"], **checked(DefiningOptions, {**given, "problem": None}))
        passwords.note(options.arg)
        if options.minimize and options.maximize:
            raise InputError("give --minimize or --maximize, not both; subtract one from the other")
        return options

    @property
    def objective(self) -> Formula | None:
        from isac_dist.core.formulas import Formula

        text = self.minimize or self.maximize
        return Formula.objective(text, bool(self.minimize)) if text else None

    @property
    def conditions(self) -> list[Constraint]:
        """The constraints, parsed."""
        from isac_dist.core.formulas import Constraint

        return [Constraint.parse(text) for text in self.constraints or ()]

    @property
    def watched(self) -> list[str]:
        """The metrics that a learner needs beside the rewards."""
        objective = self.objective
        formulas = [constraint.slack for constraint in self.conditions]
        formulas += [objective] if objective and not objective.is_linear else []
        return list(dict.fromkeys(name for formula in formulas for name in formula.names))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A worker gets its options by pickle, and must keep their passwords out of its messages too."""
        vars(self).update(state)
        passwords.note(self.arg)

    def to_json(self) -> dict[str, Any]:
        """As the store keeps them: without passwords."""
        arg = {key: literals.to_json(value) for key, value in passwords.hide(self.arg).items()}
        return vars(self) | {"arg": arg}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        arg = {key: literals.from_json(value) for key, value in stored["arg"].items()}
        return cls.parse({**stored, "arg": arg})


@dataclass(frozen=True)
class Budget:
    """Totals over the run's whole life. The first to be reached ends it."""

    iterations: int | None = None
    episodes: int | None = None
    max_steps: int | None = None
    max_seconds: float | None = None

    def __bool__(self) -> bool:
        return any(limit is not None for limit in vars(self).values())


@dataclass(frozen=True)
class Placement:
    """Where and how the work runs. It changes no episode that succeeds."""

    workers: int | None = None
    address: str | None = None
    submit: bool = False
    include: list[str] = field(default_factory=list)
    connections: int | None = None
    step_timeout: float | None = None
    on_failure: Literal["stop", "skip"] | float | None = None
    store_timeout: float | None = None

    @property
    def passes_failures(self) -> bool:
        return self.on_failure not in (None, "stop")


def split(given: Mapping[str, Any]) -> tuple[dict[str, Any], Budget, Placement]:
    """Checked options, as their budget, their placement and the rest."""
    rest = dict(given)
    budget = Budget(**{key: rest.pop(key) for key in options_in(BudgetOptions) if key in rest})
    placement = Placement(**{key: rest.pop(key) for key in options_in(PlacementOptions) if key in rest})
    if placement.workers == 0 and (placement.address or placement.submit):
        raise InputError("--workers 0 works in this process, so it cannot go with --address or --submit")
    return rest, budget, placement
