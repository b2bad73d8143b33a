"""The commands that only read a store."""

from typing import Annotated

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared


def runs(store: shared.Store = None, as_json: shared.Json = False) -> None:
    """List the runs in a store."""
    from isac_dist.cli.summary import print_runs

    print_runs(isac.runs(store=store), as_json)


def show(name: shared.Name, store: shared.Store = None, as_json: shared.Json = False) -> None:
    """Show a run's result and its latest updates."""
    from isac_dist.cli.summary import print_run

    print_run(isac.open_run(name, store=store), as_json, recent=10)


def sql(
    query: Annotated[str, typer.Argument(help="One SELECT, in DuckDB's dialect.", metavar="QUERY")],
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Query the tables runs, policies, iterations, episodes and steps."""
    from isac_dist.api.queries import sql_batches
    from isac_dist.cli.output import print_batches

    with sql_batches(query, store=store) as batches:
        print_batches(batches, as_json)


COMMANDS = runs, show, sql
