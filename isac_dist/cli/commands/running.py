"""The commands that simulate."""

import shlex
import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Unpack

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.output import stdout_to_stderr
from isac_dist.cli.summary import print_run
from isac_dist.core.errors import Interrupted
from isac_dist.options.keywords import CollectOptions, OptimizeOptions, ResumeOptions


@shared.with_flags()
def run(
    problem: shared.Problem = None, as_json: shared.Json = False, **options: Unpack[OptimizeOptions]
) -> None:
    """Start a run."""
    _work(lambda progress: isac.optimize(problem, progress=progress, **options), as_json, options)


@shared.with_flags()
def collect(
    problem: shared.Problem = None, as_json: shared.Json = False, **options: Unpack[CollectOptions]
) -> None:
    """Play fixed policies into the store, without learning."""
    _work(lambda progress: isac.collect(problem, progress=progress, **options), as_json, options)


@shared.with_flags()
def resume(name: shared.Name, as_json: shared.Json = False, **options: Unpack[ResumeOptions]) -> None:
    """Continue a run. Budgets are totals; with none, the run's own stands."""
    _work(lambda progress: isac.resume(name, progress=progress, **options), as_json, options)


def job(name: shared.Name, ticket: str) -> None:
    """What `--submit` has a Ray job run."""
    from isac_dist.api.optimize import run_job

    _work(lambda progress: run_job(name, ticket, progress), False, {})


def stop(name: shared.Name, store: shared.Store = None, as_json: shared.Json = False) -> None:
    """Interrupt a run, wherever it runs. `resume` continues it."""
    from isac_dist.api import control

    print_run(control.stop(name, store=store), as_json)


def _work(work: Callable[[Any], isac.Run], as_json: bool, options: Mapping[str, Any]) -> None:
    from isac_dist.cli.progress import progress_display

    try:
        with stdout_to_stderr(), progress_display() as progress:
            finished = work(progress)
    except Interrupted as interruption:
        _interrupted(interruption.name, as_json, options)
    print_run(finished, as_json)


def _interrupted(name: str, as_json: bool, options: Mapping[str, Any]) -> NoReturn:
    from isac_dist.options.config import with_config
    from isac_dist.storage.store.location import Location

    given = with_config(options)
    where = ["--store", str(Location.of(given["store"]))] if "store" in given else []
    where += ["--address", given["address"]] if "address" in given else []
    command = shlex.join(["isac", "resume", name, *where, *["--submit"] * bool(given.get("submit"))])
    print(f"Interrupted. Every finished episode is stored. To continue: {command}", file=sys.stderr)
    if as_json:
        print_run(isac.open_run(name, store=given.get("store")), as_json)
    raise typer.Exit(130)
