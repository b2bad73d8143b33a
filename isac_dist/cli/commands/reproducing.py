"""The command that repeats the papers' experiments."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.output import print_json, print_table, stdout_to_stderr
from isac_dist.cli.parameters import option
from isac_dist.reporting.wording import cell


def reproduce(
    paper: Annotated[str, typer.Argument(help="isac or td.", metavar="PAPER")],
    quick: Annotated[bool, option("Smaller experiments, in under a minute.", "--quick")] = False,
    output: Annotated[
        str, option("The folder for the figures. Default: figures.", metavar="FOLDER")
    ] = "figures",
    seed: shared.Seed = None,
    workers: Annotated[
        int | None, option("Ray workers; 0 works in this process. Default: one a core.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Draw a paper's figures, and set its claims beside what is measured."""

    with stdout_to_stderr(), _progress_bar() as progress:
        done = isac.reproduce(
            paper, quick=quick, output=output, seed=seed, workers=workers, progress=progress
        )
    if as_json:
        print_json(done._asdict())
        return
    print_table(("Fig.", "claim", "measure", "value", "spread", "needs", "holds"), map(_cells, done.claims))
    if done.cuts:
        print("\nThese verdicts are not at the paper's sizes. --quick cut:", *done.cuts, sep="\n  ")
    print("\nFigures:", *map(cell, done.figures), sep="\n  ")


def _cells(row: dict[str, Any]) -> list[Any]:
    value, low, high, least, most = (
        None if row[key] is None else float(f"{row[key]:.3g}")
        for key in ("value", "low", "high", "at_least", "at_most")
    )
    spread = "exact" if row["spread"] == "exact" else f"{low:g} to {high:g} ({row['spread']})"
    needs = f"≥ {least:g}" if most is None else f"≤ {most:g}" if least is None else f"{least:g} to {most:g}"
    needs = f"spread {needs}" if row["whole_spread"] else needs
    return [
        row["figure"],
        row["claim"],
        row["measure"],
        value,
        spread,
        needs,
        "yes" if row["holds"] else "NO",
    ]


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    """In a log, a line for each tenth of the jobs."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = bars.BarColumn(), bars.MofNCompleteColumn(), "jobs", bars.TimeElapsedColumn()
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as display:
        task = display.add_task("", total=None)

        def update(done: int, total: int) -> None:
            display.update(task, completed=done, total=total)
            if not console.is_terminal and 10 * done // total != 10 * (done - 1) // total:
                print(f"{done} of {total} jobs done", file=sys.stderr, flush=True)

        yield update
