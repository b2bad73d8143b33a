"""Which of a table's columns hold what. Case, spaces and punctuation in their names do not matter."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from isac_dist.core.errors import InputError, nearest

Roles = dict[str, list[int]]
"""For each role that the table fills, the places of its columns."""

# Each role's own name is tried first. The others are RLlib's, Minari's and common habit's.
OTHER_NAMES = {
    "episode": ("episode_id", "eps_id"),
    "t": ("step", "timestep"),
    "time": ("timestamp", "datetime", "date"),
    "observation": ("observations", "obs", "state"),
    "action": ("actions",),
    "reward": ("rewards",),
    "prob": ("probability", "action_prob", "propensity"),
    "log_prob": ("log_probs", "logp", "action_logp", "action_log_prob"),
    "next_observation": ("next_observations", "next_obs", "new_obs", "next_state"),
    "terminated": ("terminateds", "terminations", "terminal", "terminals", "done", "dones"),
    "truncated": ("truncateds", "truncations", "timeout", "timeouts"),
    "action_mask": (),
    "action_dist_inputs": (),
    "log_id": (),
    "metrics": (),
}
VECTORS = ("observation", "action", "next_observation", "action_mask", "action_dist_inputs", "metrics")
LABELS = ("episode", "log_id")
NEEDED = ("action", "reward")

_METRIC = re.compile(r"metrics[._ ](?=.)", re.IGNORECASE)
_RIVALS = {"prob": "log_prob", "log_prob": "prob", "t": "time"}
"""A role is not looked for if the user names a column for its rival."""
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


def find_roles(
    header: Sequence[str], renamed: Names, source: object, needed: Sequence[str] = NEEDED
) -> Roles:
    roles = {role: _given(role, names, header, source) for role, names in renamed.items()}
    if roles.get("t") and roles.get("time"):
        raise InputError("name a column for t or for time, not for both")
    if "metrics" not in roles:
        roles["metrics"] = [i for i, name in enumerate(header) if _METRIC.match(name) or name == "metrics"]
    taken = {place for places in roles.values() for place in places}
    free = ["" if place in taken else name for place, name in enumerate(header)]
    for role, others in OTHER_NAMES.items():
        if role in roles or renamed.get(_RIVALS.get(role, "")) or (role == "time" and "t" in roles):
            continue
        own = _places(role, role, free, source)
        found = [own] if own else [places for name in others if (places := _places(role, name, free, source))]
        if len(found) > 1:
            first, second = (header[places[0]] for places in found[:2])
            raise InputError(
                f"in {source}, {role} could be {first!r} or {second!r}: say --column {role}=NAME"
            )
        if found:
            roles[role] = found[0]
        if role == "time" and own:  # Beside a date, it is the time of day.
            roles[role] = _places(role, "date", free, source) + own
    roles = {role: places for role, places in roles.items() if places}
    if lacking := [role for role in needed if role not in roles]:
        role = lacking[0]
        choices = nearest("", filter(None, header))
        raise InputError(f"{source} has no column {role!r}; name it with --column {role}=NAME.{choices}")
    return roles


def metric_name(column: str) -> str:
    return column[prefix.end() :] if (prefix := _METRIC.match(column)) else column


def likeness(cells: Sequence[str], renamed: Names) -> int:
    """How many roles a row of text names, which tells a header from the titles above it."""
    stems = {form for cell in cells for form in (plain(cell), plain(cell).rstrip("0123456789"))}
    return sum(
        any(plain(name) in stems for name in renamed.get(role, (role, *others)))
        for role, others in OTHER_NAMES.items()
    )


@functools.lru_cache(2**16)
def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _given(role: str, names: Sequence[str], header: Sequence[str], source: object) -> list[int]:
    if role not in OTHER_NAMES:
        raise InputError(f"a log has no use for a column {role!r}.{nearest(role, OTHER_NAMES)}")
    if len(names) > 1 and role not in (*VECTORS, "time"):
        raise InputError(f"{role} must be one column")
    places = []
    for name in names:
        if not (
            found := [header.index(name)] if header.count(name) == 1 else _places(role, name, header, source)
        ):
            raise InputError(f"{source} has no column {name!r}.{nearest(name, header)}")
        places += found
    return places


def _places(role: str, name: str, header: Sequence[str], source: object) -> list[int]:
    """The column of this name, or for a vector those numbered after it, in order."""
    pattern = re.compile(re.escape(plain(name)) + (r"(\d{0,9})" if role in VECTORS else "()"))
    matches = [(match[1], i) for i, cell in enumerate(header) if (match := pattern.fullmatch(plain(cell)))]
    numbered = sorted((int(number or -1), place) for number, place in matches)
    numbers = [number for number, _ in numbered]
    if numbers not in ([-1], list(range(len(numbers))), list(range(1, len(numbers) + 1))):
        shown = ", ".join(repr(header[place]) for _, place in numbered[:12])
        raise InputError(
            f"in {source}, {role} must be one column, or several numbered without a gap: {shown}"
        )
    return [place for _, place in numbered]
