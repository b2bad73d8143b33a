"""What a user can say of a log that its file leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from isac_dist.core.errors import InputError

Names = Mapping[str, Sequence[str]]
GivenNames = Mapping[str, str | Sequence[str] | None] | Sequence[str]
"""A mapping, or texts such as observation=x,y."""


@dataclass(frozen=True)
class Hints:
    columns: Names = field(default_factory=dict)
    """The file's own names for some roles. A role with none is left out."""
    categories: Names = field(default_factory=dict)
    """For some columns of text, their values in the order in which to number them."""
    encoding: str = "utf-8"
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"the decimal mark is . or , and not {self.decimal!r}")


def parse_names(given: GivenNames | None, usage: str) -> dict[str, list[str]]:
    """`usage` is the error for a text of the wrong form."""
    if isinstance(given, Mapping):
        return {key: _listed(names) for key, names in given.items()}
    pairs = [text.partition("=") for text in _listed(given)]
    if not all(key and equals for key, equals, _ in pairs):
        raise InputError(usage)
    return {key.strip(): [name.strip() for name in names.split(",") if names] for key, _, names in pairs}


def _listed(names: str | Sequence[str] | None) -> list[str]:
    if not names:
        return []
    return [names] if isinstance(names, str) else list(map(str, names))
