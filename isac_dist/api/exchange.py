"""Exporting and importing. No code runs but that of a problem which the caller names."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from isac_dist.api.run import Run
from isac_dist.core.description import Description
from isac_dist.core.errors import InputError, nearest
from isac_dist.options.settings import Options
from isac_dist.storage.exchange import arrival, columnar, export, files, rllib
from isac_dist.storage.exchange.assemble import Assembled, assemble
from isac_dist.storage.exchange.facts import Facts
from isac_dist.storage.exchange.log import Log
from isac_dist.storage.exchange.outgoing import Outgoing
from isac_dist.storage.exchange.roles import GivenNames, Hints, parse_names
from isac_dist.storage.store.database import Database, Snapshot
from isac_dist.storage.store.location import Location, StoreName
from isac_dist.storage.store.reader import RunReader, list_runs
from isac_dist.storage.store.records import ALL_EPISODES, require_name
from isac_dist.storage.store.steps_table import fill

_CATEGORIES_SHOWN = 20

_log = logging.getLogger(__name__)


def export_run(
    name: str,
    path: str | os.PathLike[str] | None = None,
    *,
    store: StoreName = None,
    format: str | None = None,
    overwrite: bool = False,
    steps_table: bool = False,
) -> dict[str, int]:
    """Write a run's steps to a file, or the whole run to another store. Returns its `episodes` and `steps`.

    The format follows the path unless it is given: .parquet, .csv, a folder for Minari, and .db or a URL for
    a store. With `steps_table` the steps also become ordinary rows: in the other store if the run goes to
    one, otherwise in its own.
    """
    if path is None and not steps_table:
        raise InputError("give a path to export to, or --steps-table")
    location = Location.of(store)
    counts = {}
    if path is not None:
        target = os.fspath(path)
        kind = files.format_for(target, format)
        with Snapshot(location) as snapshot:
            reader = RunReader(snapshot, name)
            run = Outgoing(reader)
            if kind == "store":
                return _copy(reader, Location.of(target), name, steps_table)
            export.write_log(run, Path(target).expanduser(), kind, overwrite)
            if pruned := [gap for gap in reader.missing(ALL_EPISODES) if gap.start == 0]:
                _log.warning(f"the steps of the first {len(pruned[0]):,} episodes are not in the store")
        counts = {"episodes": run.episodes, "steps": run.steps}
    if steps_table:
        with Database(location) as database:
            counts = fill(database, RunReader(database, name).record().name)
    return counts


def import_run(
    source: Any,
    *,
    name: str | None = None,
    store: StoreName = None,
    problem: Any = None,
    arg: Any = None,
    columns: GivenNames | None = None,
    categories: GivenNames | None = None,
    one_step: bool = False,
    normalize_actions: bool | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    run: str | None = None,
    steps_table: bool = False,
) -> Run:
    """Add a log, or a run of another store, as a new run: all of it or nothing.

    `source` is a CSV, JSON Lines or Parquet file, a folder of Parquet files, a Minari dataset, an Arrow,
    pandas or Polars table, or a store, in which `run` picks the run. The spaces are those of `problem`, else
    those that the file states, else inferred.

    `columns` gives the log's own names, as in `{"reward": "profit", "observation": ["x", "y"]}`; None leaves
    a role out. `categories` numbers a column's text, as in `{"action": ["hold", "buy"]}`. `one_step` makes
    each row an episode. `normalize_actions` is the setting of that name with which RLlib recorded the log.
    """
    location = Location.of(store)
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if path is not None and files.is_store(path):
        if any((problem, arg, columns, categories, one_step, normalize_actions, encoding, decimal)):
            raise InputError("a run from another store comes as it is: only its name can be chosen")
        return Run(location, _move(Location.of(path), run, location, name, steps_table))
    if run is not None:
        raise InputError("--run picks a run from another store, and this is a log")
    if name is None and path is None:
        raise InputError("give the new run a name")
    name = Path(path or "").resolve().name.split(".")[0] if name is None else name
    require_name(name)
    options, known = _named_problem(problem, arg)
    renamed = parse_names(columns, "give each --column as ROLE=NAME, such as reward=profit")
    hints = Hints(
        columns=renamed | {"t": [], "time": []} if one_step else renamed,
        categories=parse_names(categories, "give --categories as COLUMN=A,B,C, such as action=hold,buy,sell"),
        encoding=encoding or "utf-8",
        decimal=decimal,
    )
    facts = Facts.parse(known, "the simulator") if known else None
    log = _read(source if path is None else Path(path).expanduser(), hints)
    log = rllib.in_environment_units(log, facts.spaces()[1] if facts else None, normalize_actions)
    gamma = log.facts.gamma if log.facts else options.get("gamma")
    whole = assemble(log, facts, one_step)
    stored = Options.parse(options | {"gamma": gamma, "initial": [], "steps_table": steps_table}).to_json()
    with Database(location, create=True) as database:
        arrival.add_log(database, name, whole, stored, known)
    _tell(whole)
    return Run(location, name)


def _tell(whole: Assembled) -> None:
    """What the user must know to ask the right questions of an imported log."""
    for category in whole.facts.categories:
        shown = [f"{number} = {text!r}" for number, text in enumerate(category.values[:_CATEGORIES_SHOWN])]
        if len(category.values) > len(shown):
            shown.append(f"… (all {len(category.values):,} are in the run's description)")
        _log.warning(f"The {category.role}'s column {category.column!r} is numbered: {', '.join(shown)}.")
    if lacking := int(np.isnan(whole.episodes.log_probs).sum()):
        _log.warning(
            f"{lacking:,} of {whole.episodes.steps:,} steps have no probability, and estimators that need it "
            "will say so. If the log has one, name its column with --column prob=NAME or log_prob=NAME."
        )


def _move(origin: Location, run: str | None, location: Location, name: str | None, steps_table: bool) -> str:
    with Snapshot(origin) as snapshot:
        if run is None:
            names = [record.name for record in list_runs(snapshot)]
            if len(names) != 1 and name not in names:
                raise InputError(
                    f"{origin} holds {len(names)} runs; pick one with --run.{nearest('', names)}"
                )
            run = name if name in names else names[0]
        assert run is not None
        reader = RunReader(snapshot, run)
        name = reader.record().name if name is None else name
        _copy(reader, location, name, steps_table)
    return name


def _copy(reader: RunReader, location: Location, name: str, steps_table: bool) -> dict[str, int]:
    """A damaged run is refused before the other store is touched."""
    reader.verify()
    if source := reader.record().options.get("source"):
        RunReader(reader.database, source).verify()
    with Database(location, create=True) as database:
        return arrival.copy_run(reader, database, name, steps_table)


def _named_problem(problem: Any, arg: Any) -> tuple[dict[str, Any], Description | None]:
    """The options that name it, and its description."""
    if problem is None:
        if arg:
            raise InputError("--arg is for the simulator that --problem names")
        return {"problem": "<imported>"}, None
    from isac_dist.experiment import Experiment

    experiment = Experiment.new({"problem": problem, "arg": arg or {}, "algorithm": "collect"})
    options = experiment.task.options
    return {"problem": options.problem, "arg": options.arg, "gamma": options.gamma}, experiment.description()


def _read(source: Any, hints: Hints) -> Log:
    if isinstance(source, Path):
        return files.read_log(source, hints)
    try:
        table = source if isinstance(source, pa.Table) else pa.table(source)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"a log is a path or a table, and this {type(source).__name__} is not: {error}"
        ) from None
    return columnar.read_table(table, hints, "the table")
