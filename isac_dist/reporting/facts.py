"""What a report shows of one run, reduced as it is read so that a long run needs little memory."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import FIRST_CHECK
from isac_dist.core.results import Summary
from isac_dist.evaluation.summary import summarise
from isac_dist.learners.catalogue import Algorithm, algorithm
from isac_dist.options.settings import Options
from isac_dist.reporting.behaviour import Behaviour, behaviour
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import RunRecord
from isac_dist.storage.store.tables import row_stream

if TYPE_CHECKING:
    from isac_dist.reporting.surfaces import Curve, TradeOff

SHOWN_PARAMETERS = 6
_COLUMNS = ("iteration", "episodes", "steps", "estimate", "low", "high", "ess", "seconds")
_DETAILS = ("old_share", "read_seconds", "update_seconds")


class ReportData(NamedTuple):
    record: RunRecord
    summary: Summary
    history: dict[str, Array]
    """A number for each iteration, NaN where there is none. `reliable` is 1 or 0."""
    parameters: dict[int, Array]
    """The course, from iteration 0, of those that moved most."""
    profile: tuple[int, dict[str, Any]] | None
    """The newest, with its iteration."""
    episodes: dict[str, Array]
    """`episode`, `length` and `total_reward`, without the episodes that only check a result."""
    behaviour: Behaviour | None
    curves: list[Curve]
    trade_offs: list[TradeOff]

    @property
    def algorithm(self) -> Algorithm:
        return algorithm(self.record.algorithm)


def gather(reader: RunReader) -> ReportData:
    record = reader.record()
    summary = summarise(reader, record)
    initial = np.array(record.options["initial"], float)
    moved = np.abs(np.array(summary["parameters"]) - initial)
    if variables := record.variables:  # Each as a share of its range, and none of a learned policy's.
        moved = moved[: variables.size] / np.ptp([column.ends for column in variables.columns], axis=1)
    shown = np.sort(np.argsort(-moved, kind="stable")[:SHOWN_PARAMETERS]).tolist()
    numbers = []
    courses = [initial[shown].tolist()]
    profile = None
    for row in reader.updates(len(initial)):
        details = [row.details.get(name) for name in _DETAILS]
        numbers.append([*(getattr(row, name) for name in _COLUMNS), *details, row.doubt is None])
        courses.append([row.parameters[place] for place in shown])
        profile = (row.iteration, row.details["profile"]) if row.details.get("profile") else profile
    names = (*_COLUMNS, *_DETAILS, "reliable")
    history = dict(zip(names, np.array(numbers, float).reshape(-1, len(names)).T, strict=True))
    parameters = dict(zip(shown, np.array(courses).T, strict=True))
    acts = behaviour(reader, record, int(history["episodes"][-1])) if numbers else None
    return ReportData(
        record, summary, history, parameters, profile, _episodes(reader), acts, *_surfaces(reader, summary)
    )


def _surfaces(reader: RunReader, summary: Summary) -> tuple[list[Curve], list[TradeOff]]:
    if not (summary["iteration"] and ("best" in summary or summary["constraints"])):
        return [], []
    from isac_dist.reporting.surfaces import surfaces  # It is slow to import.

    return surfaces(reader, Options.from_json(reader.record().options), np.array(summary["parameters"]))


def _episodes(reader: RunReader) -> dict[str, Array]:
    names = ("episode", "length", "total_reward")
    parts = [np.empty((3, 0))]
    for batch in row_stream(reader.database, "episodes", [reader.name]):
        parts.append(np.array([batch[name].to_numpy() for name in names], float))
    columns = np.hstack(parts)
    return dict(zip(names, columns[:, columns[0] < FIRST_CHECK], strict=True))
