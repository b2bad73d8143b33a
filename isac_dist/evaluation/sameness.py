"""Whether runs, logs and a simulator are of one problem, so that their episodes may be pooled."""

import dataclasses
from collections.abc import Container
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from isac_dist.core.description import Description, ProblemFacts, SpaceDescription
from isac_dist.core.episodes import Episodes
from isac_dist.core.errors import InputError
from isac_dist.core.references import is_object_label
from isac_dist.core.spaces import Space
from isac_dist.options.settings import OBJECTIVES, Options
from isac_dist.storage.store.records import RunRecord

if TYPE_CHECKING:
    from isac_dist.problems.loading import Problem

_SPACES: tuple[Literal["observation_space", "action_space"], ...] = ("observation_space", "action_space")
_UNNAMED = "<imported>"


def common_description(
    records: list[RunRecord], simulator: Problem | None, allow_changes: bool, is_rescored: bool
) -> Description:
    """A log says nothing of its problem but the values that it met, so it takes the spaces of any other."""
    named = [record for record in records if record.problem != _UNNAMED]
    for record in named[1:]:
        if difference := _difference(named[0], record, allow_changes, is_rescored):
            raise InputError(
                f"{record.name!r} and {named[0].name!r} are not runs of one problem: {difference}"
            )
    _require_one_numbering(records, simulator is not None)
    description = (named or records)[0].description.copy()
    for key in _SPACES:
        if simulator:
            space = getattr(simulator, key).description
            if named and space != description[key]:
                raise InputError(f"the simulator has another {key.replace('_', ' ')} than {named[0].name!r}")
            description[key] = space
        elif not named:
            description[key] = max((record.description[key] for record in records), key=_reach)
    return description


def is_same_simulator(source: RunRecord, options: Options, description: Description) -> bool:
    """Whether a new run has its source's. A log that names none is taken at its user's word."""
    if source.problem == _UNNAMED:
        return True
    is_named_alike = (source.problem, source.options["arg"]) == (options.problem, options.to_json()["arg"])
    varies_as_much = set(source.description.get("varied", ())) <= set(description.get("varied", ()))
    state = source.outcome.get("simulator_state", ())
    return is_named_alike and varies_as_much and not changed_parts(source.description, description, state)


def changed_parts(one: Description, other: Description, state: Container[str]) -> list[str]:
    """What changed while a run played is the simulator's `state`, and no part of its definition."""
    first, second = one.get("fingerprint", {}), other.get("fingerprint", {})
    return [name for name in first if name not in state and second.get(name, first[name]) != first[name]]


def as_in(description: ProblemFacts, log: Episodes) -> Episodes:
    """A log's episodes with the types of these spaces, in which they must lie."""
    changes = {}
    for key, columns in zip(_SPACES, (("observations", "last_observations"), ("actions",)), strict=True):
        space = Space(description[key])
        words = key.replace("_", " ")
        for column in columns:
            rows = getattr(log, column)
            if rows.shape[1] != space.width:
                raise InputError(f"the log has {rows.shape[1]} numbers where the {words} has {space.width}")
            known = rows[np.isfinite(rows).all(axis=1)]
            bad = space.outside(known) | (known != np.round(known))[:, space.whole].any(axis=1)
            if bad.any():
                raise InputError(
                    f"the log holds {known[bad.argmax()].tolist()}, which is outside the {words}"
                )
            changes[column] = np.nan_to_num(rows).astype(space.dtype, copy=False)
    return dataclasses.replace(log, **changes)


def _require_one_numbering(records: list[RunRecord], simulated: bool) -> None:
    """The numbers that an import gave to a log's text mean nothing elsewhere, unless it named the problem."""

    def numbering(record: RunRecord) -> list[Any]:
        categories = record.description.get("categories", ()) if record.problem == _UNNAMED else ()
        return [(category["role"], category["entry"], category["values"]) for category in categories]

    for log in filter(numbering, records):
        if simulated or any(numbering(other) != numbering(log) for other in records):
            raise InputError(
                f"{log.name!r} numbers its text in its own way. Import it with the same --categories as the "
                "other logs, and with --problem if a simulator or its runs take part."
            )


def _reach(space: SpaceDescription) -> float:
    return Space(space).count or np.inf


def _difference(one: RunRecord, other: RunRecord, allow_changes: bool, is_rescored: bool) -> str | None:
    def identity(record: RunRecord) -> dict[str, Any]:
        facts = {
            key: record.description.get(key) for key in (*_SPACES, "time_limit", "starts", "first_action")
        }
        facts |= {key: record.options.get(key) for key in ("vary", *OBJECTIVES * (not is_rescored))}
        if facts["vary"]:  # The varied numbers mean something else in another rule.
            facts["policy"] = record.options["policy"]
        return {"problem": record.problem, "arg": record.options.get("arg") or {}, **facts}

    for key, value in identity(one).items():
        if value != identity(other)[key]:
            return f"they differ in {key.replace('_', ' ')}"
    if allow_changes:
        return None
    advice = "If they are the same simulator, pool them with --allow-changes"
    first, second = (record.description.get("fingerprint") for record in (one, other))
    if first is None or second is None:
        is_unknown = is_object_label(one.problem)
        return f"one does not say what its simulator, {one.problem}, held. {advice}" if is_unknown else None
    state = {name for record in (one, other) for name in record.outcome.get("simulator_state", ())}
    if changed := changed_parts(one.description, other.description, state):
        return f"the simulators differ in {changed[0]}. {advice}"
    return None
