"""The commands that only read a store."""

from typing import Annotated, Unpack

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.output import print_batches
from isac_dist.cli.parameters import option
from isac_dist.cli.summary import print_run, print_runs
from isac_dist.core.errors import InputError
from isac_dist.options.keywords import EpisodeFilters

Csv = Annotated[bool, option("Print CSV on stdout.", "--csv")]


def runs(store: shared.Store = None, as_json: shared.Json = False) -> None:
    """List the runs in a store."""

    print_runs(isac.runs(store=store), as_json)


def show(
    name: shared.Name,
    watch: Annotated[bool, option("Follow a live run until it ends.", "--watch")] = False,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Show a run's result and its latest updates."""

    run = isac.open_run(name, store=store)
    if watch:
        from isac_dist.api.control import follow
        from isac_dist.cli.progress import progress_display

        with progress_display() as display:
            for progress in follow(run):
                display(progress)
    print_run(run, as_json, recent=10)


@shared.with_flags()
def episodes(
    name: shared.Name,
    episode: Annotated[int | None, option("Show this episode step by step.")] = None,
    store: shared.Store = None,
    as_csv: Csv = False,
    as_json: shared.Json = False,
    **filters: Unpack[EpisodeFilters],
) -> None:
    """List a run's episodes, or show the steps of one."""
    from isac_dist.cli.episode_lists import print_episodes, print_steps

    form = _form(as_csv, as_json)
    run = isac.open_run(name, store=store)
    if episode is None:
        print_episodes(run, filters, form)
    elif any(value is not None for value in filters.values()):
        raise InputError("--episode shows one episode, so it takes no filter and no order")
    else:
        print_steps(run, episode, form)


def sql(
    query: Annotated[str, typer.Argument(help="One SELECT, in DuckDB's dialect.", metavar="QUERY")],
    store: shared.Store = None,
    as_csv: Csv = False,
    as_json: shared.Json = False,
) -> None:
    """Query the tables runs, policies, iterations, episodes, steps and failures."""
    from isac_dist.api.queries import sql_batches

    form = _form(as_csv, as_json)
    with sql_batches(query, store=store, for_printing=True) as batches:
        print_batches(batches, form)


def _form(as_csv: bool, as_json: bool) -> str:
    if as_csv and as_json:
        raise InputError("choose --csv or --json, not both")
    return "csv" if as_csv else "json" if as_json else "table"
