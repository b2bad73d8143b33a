"""The commands that carry episodes and runs into and out of a store, or remove them."""

import sys
from typing import Annotated, Any

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.output import print_result, stdout_to_stderr
from isac_dist.cli.parameters import option
from isac_dist.core.errors import InputError, IsacError


def export(
    name: shared.Name,
    path: Annotated[
        str | None,
        typer.Argument(
            help="FILE.parquet, FILE.csv, a folder for Minari, or another store for the whole run.",
            metavar="PATH",
            show_default=False,
        ),
    ] = None,
    format: Annotated[str | None, option("parquet, csv, minari or store. Default: by the path.")] = None,
    overwrite: Annotated[bool, option("Replace a file that is there.", "--overwrite")] = False,
    steps_table: shared.StepsTable = False,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Write a run's steps to a file, or the whole run to another store."""

    counts = isac.export_run(
        name, path, store=store, format=format, overwrite=overwrite, steps_table=steps_table
    )
    print_result(counts, "Exported {episodes:,} episodes, {steps:,} steps.", as_json)


def import_(
    path: Annotated[
        str,
        typer.Argument(
            help="CSV, JSON Lines, Parquet, a Minari or RLlib folder, or another store.", metavar="PATH"
        ),
    ],
    name: Annotated[str | None, option("For the new run. Default: the file's name.")] = None,
    problem: Annotated[
        str | None, option("Whose spaces and time limit the log has. Default: inferred.")
    ] = None,
    arg: shared.Arguments = None,
    column: Annotated[
        list[str] | None,
        option(
            "As in reward=profit or observation=x,y; ROLE= leaves one out. Repeatable.", metavar="ROLE=NAME"
        ),
    ] = None,
    categories: Annotated[
        list[str] | None,
        option("A column's text, to be numbered in this order. Default: sorted.", metavar="COLUMN=A,B,C"),
    ] = None,
    one_step: Annotated[bool, option("Each row is an episode of its own.", "--one-step")] = False,
    normalize_actions: Annotated[
        bool | None,
        option(
            "RLlib's setting when it recorded continuous actions.",
            "--normalize-actions/--no-normalize-actions",
        ),
    ] = None,
    encoding: Annotated[str | None, option("Of a CSV or JSON file. Default: utf-8.")] = None,
    decimal: Annotated[str | None, option("A CSV file's decimal mark, where it is in doubt.")] = None,
    run: Annotated[str | None, option("Which run of the other store.")] = None,
    steps_table: shared.StepsTable = False,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Add a log of steps, or a whole run from another store."""

    options: dict[str, Any] = {
        "problem": problem,
        "arg": arg,
        "columns": column,
        "categories": categories,
        "one_step": one_step,
        "normalize_actions": normalize_actions,
        "encoding": encoding,
        "decimal": decimal,
    }
    with stdout_to_stderr():
        added = isac.import_run(path, name=name, store=store, run=run, steps_table=steps_table, **options)
    summary = added.summary()
    description = added.record().description
    result: dict[str, Any] = {key: summary.get(key) for key in ("name", "status", "episodes", "steps")}
    result |= {key: description.get(key) for key in ("observation_space", "action_space", "time_limit")}
    result["categories"] = description.get("categories", [])
    spaces = f"Observations: {_told(result['observation_space'])}. Actions: {_told(result['action_space'])}."
    print_result(result, "Imported {name!r}: {episodes:,} episodes, {steps:,} steps. " + spaces, as_json)


def _told(space: dict[str, Any]) -> str:
    if space["type"] == "discrete":
        return f"discrete, {space['low'][0]:.0f} to {space['high'][0]:.0f}"
    return f"{space['type']} of {len(space.get('parts') or space['low'])}"


def delete(
    name: shared.Name,
    yes: Annotated[bool, option("Do not ask.", "--yes", "-y")] = False,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Remove a run and all its episodes, after asking."""

    run = isac.open_run(name, store=store)
    if not yes:
        question = "Delete {name!r}, with its {episodes:,} episodes, for good? [y/N] ".format(**run.summary())
        print(question, end="", file=sys.stderr, flush=True)
        if not (answer := sys.stdin.readline()):
            print(file=sys.stderr)
            raise InputError("nothing was deleted, since no answer came; --yes deletes without asking")
        if answer.strip().lower() not in ("y", "yes"):
            raise IsacError("nothing was deleted")
    isac.delete(name, store=store)
    print_result({"deleted": name}, "Deleted {deleted!r}.", as_json)


def prune(
    name: shared.Name,
    keep: Annotated[int | None, option("Keep the steps of this many episodes. Default: the window.")] = None,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Drop a run's old steps. Its history and summaries stay, and it still resumes."""

    dropped = isac.prune(name, store=store, keep=keep)
    print_result(dropped, "Dropped the {steps:,} steps of {episodes:,} episodes, {bytes:,} bytes.", as_json)
