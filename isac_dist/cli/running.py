"""The commands that simulate."""

import contextlib
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.parameters import option
from isac_dist.errors import Interrupted


def run(
    problem: Annotated[str, typer.Argument(help="queue, or a Gymnasium id.", metavar="PROBLEM")],
    name: Annotated[str | None, option("Default: the problem's name and a number.")] = None,
    algorithm: Annotated[str | None, option("isac or is.")] = None,
    policy: Annotated[str | None, option("threshold, tabular or softmax[:DEGREE].")] = None,
    features: Annotated[str | None, option("The critic's, such as polynomial:2+time or one-hot.")] = None,
    initial: Annotated[str | None, option("First parameters: numbers with commas, or a .npy file.")] = None,
    seed: Annotated[int | None, option("Default: 0.")] = None,
    batch: Annotated[int | None, option("Episodes in an iteration.")] = None,
    window: Annotated[int | None, option("How many recent episodes an update uses.")] = None,
    step_size: Annotated[float | None, option("A fixed gradient step.")] = None,
    gamma: Annotated[float | None, option("The discount. Default: 1.")] = None,
    lambda_: Annotated[float | None, option("The critic's λ.", "--lambda")] = None,
    starts: Annotated[int | None, option("Spare resets that sample the start distribution.")] = None,
    arg: Annotated[list[str] | None, option("For the simulator; repeatable.", metavar="KEY=VALUE")] = None,
    iterations: shared.Iterations = None,
    episodes: shared.Episodes = None,
    max_steps: shared.MaxSteps = None,
    max_seconds: shared.MaxSeconds = None,
    workers: shared.Workers = None,
    step_timeout: shared.StepTimeout = None,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Start a run."""
    _work(isac.optimize, **locals())


def resume(
    name: shared.Name,
    iterations: shared.Iterations = None,
    episodes: shared.Episodes = None,
    max_steps: shared.MaxSteps = None,
    max_seconds: shared.MaxSeconds = None,
    workers: shared.Workers = None,
    step_timeout: shared.StepTimeout = None,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Continue a run. Budgets are totals; with none, the run's own stands."""
    _work(isac.resume, **locals())


def _work(function: Callable[..., Any], as_json: bool, **options: Any) -> None:
    from isac_dist.cli.progress import progress_display
    from isac_dist.cli.summary import print_run

    try:
        with stdout_to_stderr(), progress_display() as progress:
            finished = function(progress=progress, **options)
    except Interrupted as interruption:
        stopped = isac.open_run(interruption.name, store=options["store"])
        if as_json:
            print_run(stopped, as_json)
        where = ["--store", str(stopped.location)] if options["store"] else []
        command = shlex.join(["isac", "resume", stopped.name, *where])
        print(f"Interrupted. Every finished episode is stored. To continue: {command}", file=sys.stderr)
        raise typer.Exit(130) from None
    print_run(finished, as_json)


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Whatever a simulator prints, from Python or from C, must stay out of the command's result."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
