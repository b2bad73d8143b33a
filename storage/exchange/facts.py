"""What a file can say about the problem behind its episodes. It names no code."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from isac_dist.core.errors import InputError
from isac_dist.core.spaces import MAX_WIDTH, Space
from isac_dist.storage.store.records import RunRecord

METADATA_KEY = "isac"

Probabilities = list[Annotated[float, Field(ge=0, le=1)]]


class _Leaf(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    type: Literal["discrete", "multi-discrete", "multi-binary", "box"]
    shape: list[Annotated[int, Field(ge=1)]]
    dtype: str = Field(pattern=r"^(bool|u?int(8|16|32|64)|float(16|32|64))$")
    low: list[float | None]
    high: list[float | None]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        unbounded = self.type != "box" and None in (*self.low, *self.high)
        if unbounded or not len(self.low) == len(self.high) == math.prod(self.shape):
            raise ValueError("its bounds do not fit its shape")
        return self


class _Nest(BaseModel):
    type: Literal["tuple", "dict"]
    keys: list[str | int] | None = Field(None, exclude_if=lambda keys: keys is None)
    parts: list[Described] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.keys is not None and len(self.keys) != len(self.parts):
            raise ValueError("its keys do not fit its parts")
        return self


Described = Annotated[_Leaf | _Nest, Field(discriminator="type")]


class Category(BaseModel):
    """A column of text in a log. Each of its values is stored as its place in `values`."""

    role: Literal["observation", "action"]
    entry: int = Field(ge=0)
    """Which of the observation's or action's numbers it is."""
    column: str
    values: list[str] = Field(min_length=1)
    stated: bool = Field(True, exclude=True)
    """Whether the user gave their order."""


class Facts(BaseModel):
    """The part of a run's description that travels with its steps, and its discount."""

    observation_space: Described
    action_space: Described
    time_limit: int | None = Field(None, ge=1)
    starts: Probabilities | None = None
    first_action: Probabilities | None = None
    costs: bool = False
    gamma: float = Field(1.0, ge=0, le=1)
    last_observations: bool = True
    """Whether the observation after each episode's last step is known."""
    categories: list[Category] = Field([], exclude_if=lambda categories: not categories)
    varied: list[str] = Field([], exclude_if=lambda varied: not varied)
    """The simulator's keywords that differ among the episodes."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        for space, stated in zip(self.spaces(), (self.starts, self.first_action), strict=True):
            if space.width > MAX_WIDTH:
                raise ValueError(f"a space may hold at most {MAX_WIDTH:,} numbers, not {space.width:,}")
            if stated is not None and (len(stated) != space.count or not np.isclose(sum(stated), 1)):
                raise ValueError("a stated distribution does not fit its space")
        return self

    def spaces(self) -> tuple[Space, Space]:
        return Space(self.observation_space.model_dump()), Space(self.action_space.model_dump())

    @classmethod
    def of_run(cls, run: RunRecord) -> Facts:
        return cls.parse({**run.description, "gamma": run.options.get("gamma", 1.0)}, f"the run {run.name!r}")

    @classmethod
    def parse(cls, given: Any, source: object) -> Facts:
        """From JSON, or what it decodes to."""
        try:
            return cls.model_validate_json(given) if isinstance(given, bytes) else cls.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            where = "".join(f"{part}: " for part in fault["loc"][:1])
            reason = fault["msg"].removeprefix("Value error, ")
            raise InputError(f"{source} describes its problem wrongly: {where}{reason}") from None
