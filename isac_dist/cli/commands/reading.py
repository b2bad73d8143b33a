"""The commands that only read a store."""

from typing import Annotated

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.parameters import option
from isac_dist.core.errors import InputError

Csv = Annotated[bool, option("Print CSV on stdout.", "--csv")]


def runs(store: shared.Store = None, as_json: shared.Json = False) -> None:
    """List the runs in a store."""
    from isac_dist.cli.summary import print_runs

    print_runs(isac.runs(store=store), as_json)


def show(
    name: shared.Name,
    watch: Annotated[bool, option("Follow a live run until it ends.", "--watch")] = False,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Show a run's result and its latest updates."""
    from isac_dist.cli.summary import print_run

    run = isac.open_run(name, store=store)
    if watch:
        from isac_dist.cli import watching

        watching.watch(run)
    print_run(run, as_json, recent=10)


def episodes(
    name: shared.Name,
    episode: Annotated[int | None, option("Show this episode step by step.")] = None,
    iteration: Annotated[str | None, option("A number, or a range such as 3-7.")] = None,
    policy: Annotated[str | None, option("A policy version's number, or a range.")] = None,
    min_reward: Annotated[float | None, option("The least total reward; a cost is negative.")] = None,
    max_reward: Annotated[float | None, option("The greatest total reward.")] = None,
    min_length: Annotated[int | None, option("The fewest steps.")] = None,
    max_length: Annotated[int | None, option("The most steps.")] = None,
    last: Annotated[int | None, option("Only the newest so many.")] = None,
    sort: Annotated[str | None, option("episode, iteration, policy, reward or length.")] = None,
    descending: Annotated[bool, option("The greatest first.", "--descending")] = False,
    limit: Annotated[int | None, option("Only the first so many, after sorting.")] = None,
    store: shared.Store = None,
    as_csv: Csv = False,
    as_json: shared.Json = False,
) -> None:
    """List a run's episodes, or show the steps of one."""
    given = dict(locals())
    from isac_dist.cli.episode_lists import print_episodes, print_steps

    form = _form(given.pop("as_csv"), given.pop("as_json"))
    run = isac.open_run(given.pop("name"), store=given.pop("store"))
    filters = {key: value for key, value in given.items() if value is not None and value is not False}
    if episode is None:
        print_episodes(run, filters, form)
    elif len(filters) > 1:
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
    from isac_dist.cli.output import print_batches

    form = _form(as_csv, as_json)
    with sql_batches(query, store=store, for_printing=True) as batches:
        print_batches(batches, form)


def _form(as_csv: bool, as_json: bool) -> str:
    if as_csv and as_json:
        raise InputError("choose --csv or --json, not both")
    return "csv" if as_csv else "json" if as_json else "table"


COMMANDS = runs, show, episodes, sql
