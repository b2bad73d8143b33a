"""What users can set: the options that define a run, its budget, and where its work is placed."""

import ast
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from isac_dist.core import literals, passwords
from isac_dist.core.errors import InputError, nearest


def numbers(given: Any) -> list[float]:
    """A vector from numbers separated by commas, a .npy file, a number, or a sequence of them."""
    try:
        if isinstance(given, str | Path) and Path(given).suffix.lower() == ".npy":
            given = np.load(given, allow_pickle=False)
        elif isinstance(given, str):
            given = given.strip("[]() ").split(",")
        vector = np.array(given, float).ravel()
    except OSError as error:
        raise InputError(f"cannot read {given}: {error.strerror}") from None
    except (TypeError, ValueError, EOFError):
        raise InputError("expected numbers separated by commas, or a .npy file of numbers") from None
    if not np.isfinite(vector).all():
        raise InputError("every number must be finite")
    return list(vector.tolist())


def vectors(given: Any) -> list[list[float]]:
    """Several vectors from a list of them, or one from anything that `numbers` takes."""
    is_list = isinstance(given, list | tuple | range) or np.ndim(given) > 0
    if is_list and any(isinstance(item, str | Path) or np.ndim(item) for item in given):
        return [numbers(item) for item in given]
    return [numbers(given)]


def arguments(given: Any) -> Any:
    """A mapping, or a list of KEY=VALUE in which a value is a Python literal, true, false or else text."""
    if not isinstance(given, list | tuple):
        return given
    parsed = {}
    for item in given:
        key, equals, text = (part.strip() for part in str(item).partition("="))
        if not equals or not key:
            raise InputError("each must be KEY=VALUE")
        try:
            parsed[key] = ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            parsed[key] = text
    return parsed


def parse_arguments(given: Any) -> dict[str, Any]:
    """Arguments on their own, checked as a run's are."""
    return Options.parse({"problem": "", "arg": given}).arg


def require_no_password(option: str, text: object) -> None:
    if passwords.find(text):
        raise InputError(
            f"the {option} {text!r} holds a password, which would be stored. A store's URL goes in --store, "
            "and a simulator's in --arg."
        )


def paths(given: Any) -> list[str]:
    """One path or several, made absolute."""
    several = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(path, str | os.PathLike) for path in several):
        raise InputError("expected the paths of files or folders")
    return [str(Path(path).expanduser().absolute()) for path in several]


def failure_rule(given: Any) -> Any:
    """What to do with an episode that fails: stop, skip, or end it with this reward."""
    if isinstance(given, str) and given.strip().lower() in ("stop", "skip"):
        return given.strip().lower()
    try:
        (reward,) = numbers(given)
    except ValueError:
        raise InputError("expected stop, skip, or the reward with which a failed episode ends") from None
    return reward


Vector = Annotated[list[float], BeforeValidator(numbers)]
Vectors = Annotated[list[list[float]], BeforeValidator(vectors), Field(min_length=1, max_length=10**6)]
Count = Annotated[int, Field(ge=1, le=10**12)]


Method = Literal[
    "paper", "naive", "uncorrected", "on-policy", "ordinary", "weighted", "least-squares", "distribution"
]

MAX_WORKERS = 10_000

CODE_OPTIONS = frozenset({"problem", "policy", "features", "restart"})
"""Those that may name users' code, or be objects."""
SHARED_OPTIONS = frozenset(
    {"problem", "arg", "algorithm", "policy", "seed", "batch", "window", "gamma", "lag", "steps_table"}
)
"""Those that every algorithm takes."""


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """None stands for the default. Raises an InputError that names the option."""
        try:
            return cls(**{key: value for key, value in given.items() if value is not None})
        except ValidationError as error:
            raise InputError("; ".join(map(_explain, error.errors()))) from None


class Options(Model):
    """Stored with a run and never changed. None is replaced by the problem's or the algorithm's default."""

    problem: str
    arg: Annotated[dict[str, Any], BeforeValidator(arguments)] = {}
    algorithm: Literal["auto", "isac", "is", "td", "collect"] | None = None
    policy: str | None = None
    features: str | None = None
    initial: Vector | None = None
    seed: int = Field(0, ge=0, lt=2**64)
    batch: int | None = Field(None, ge=1, le=10**7)
    window: int | None = Field(None, ge=1, le=10**7)
    step_size: float | None = Field(None, gt=0)
    gamma: float = Field(1.0, ge=0, le=1)
    lambda_: float | None = Field(None, ge=0, le=1)
    starts: int | None = Field(None, ge=0, le=10**6)
    width: int | None = Field(None, ge=1, le=MAX_WORKERS)
    lag: int = Field(0, ge=0, le=1000)
    fresh: int | None = Field(None, ge=0, le=10**6)
    steps_table: bool = False
    target: Vector | None = None
    behaviour: Vectors | None = None
    rotate: Count | None = None
    source: str | None = None
    method: Method | None = None
    ratios: Literal["own", "mixture"] | None = None
    restart: str | None = None
    end_after: Count | None = None
    end_correction: float | None = Field(None, ge=1)
    halving: int | None = Field(None, ge=1)

    @field_validator("arg")
    @classmethod
    def _note_passwords(cls, arg: dict[str, Any]) -> dict[str, Any]:
        passwords.note(arg)
        return arg

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A worker gets its options by pickle, and must keep their passwords out of its messages too."""
        super().__setstate__(state)
        passwords.note(self.arg)

    def to_json(self) -> dict[str, Any]:
        """As the store keeps them: without passwords."""
        arg = {key: literals.to_json(value) for key, value in passwords.hide(self.arg).items()}
        return self.model_dump() | {"arg": arg}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Options":
        return cls.parse(
            {**stored, "arg": {key: literals.from_json(value) for key, value in stored["arg"].items()}}
        )


class Budget(Model):
    """Totals over the run's whole life. The first to be reached ends it."""

    iterations: Count | None = None
    episodes: Count | None = None
    max_steps: int | None = Field(None, ge=1, lt=2**63)
    max_seconds: float | None = Field(None, gt=0)

    def __bool__(self) -> bool:
        return any(value is not None for value in self.model_dump().values())


class Placement(Model):
    """Where and how the work runs. It changes no episode that succeeds."""

    workers: int | None = Field(None, ge=0, le=MAX_WORKERS)
    address: str | None = Field(None, min_length=1)
    submit: bool = False
    include: Annotated[list[str], BeforeValidator(paths)] = []
    connections: int | None = Field(None, ge=1)
    step_timeout: float | None = Field(None, gt=0)
    on_failure: Annotated[Literal["stop", "skip"] | float, BeforeValidator(failure_rule)] | None = None
    store_timeout: float | None = Field(None, gt=0)


def split(given: Mapping[str, Any]) -> tuple[dict[str, Any], Budget, Placement]:
    """The run's options, still unparsed, and the budget and placement, out of one set of keywords."""
    rest = {key: value for key, value in given.items() if value is not None}
    budget = Budget.parse({key: rest.pop(key, None) for key in Budget.model_fields})
    placement = Placement.parse({key: rest.pop(key, None) for key in Placement.model_fields})
    if placement.workers == 0 and (placement.address or placement.submit):
        raise InputError("--workers 0 works in this process, so it cannot go with --address or --submit")
    return rest, budget, placement


def _explain(error: Any) -> str:
    key = str(error["loc"][0])
    if error["type"] == "extra_forbidden":
        known = ["name", "store", *Options.model_fields, *Budget.model_fields, *Placement.model_fields]
        return f"unknown option {key!r}.{nearest(key, known)}"
    if error["type"] == "missing":
        return f"the option {key} is needed"
    if error["type"] == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"unknown {key} {error['input']!r}.{nearest(str(error['input']), choices)}"
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return f"{key.rstrip('_')} cannot be {str(passwords.hide(error['input']))[:60]!r}: {reason}"
