"""The commands that simulate."""

import contextlib
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NoReturn

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.parameters import option
from isac_dist.core.errors import Interrupted


def run(
    problem: shared.Problem = None,
    name: shared.NewName = None,
    algorithm: Annotated[str | None, option("auto, isac, is or td.")] = None,
    policy: shared.Policy = None,
    features: shared.Features = None,
    initial: shared.Initial = None,
    seed: shared.Seed = None,
    batch: shared.Batch = None,
    window: Annotated[int | None, option("How many recent episodes an update uses.")] = None,
    step_size: Annotated[float | None, option("A fixed gradient step.")] = None,
    gamma: shared.Gamma = None,
    lambda_: Annotated[float | None, option("The critic's λ.", "--lambda")] = None,
    starts: Annotated[int | None, option("Spare resets that sample the start distribution.")] = None,
    width: Annotated[
        int | None, option("auto: actors to keep busy. Default: 4, or --workers if more.")
    ] = None,
    fresh: Annotated[int | None, option("Episodes that check the final policy; 0 for none.")] = None,
    lag: shared.Lag = None,
    steps_table: shared.StepsTable = None,
    arg: shared.Arguments = None,
    config: shared.Config = None,
    or_resume: Annotated[
        bool, option("If the store has a run of this name, continue it.", "--or-resume")
    ] = False,
    target: Annotated[str | None, option("td: the parameters of the policy to evaluate.")] = None,
    behaviour: Annotated[list[str] | None, option("td: those of a policy that plays; repeatable.")] = None,
    rotate: Annotated[int | None, option("td: behaviours take turns of this many iterations.")] = None,
    source: Annotated[str | None, option("td: learn from this stored run, without simulating.")] = None,
    method: Annotated[
        str | None,
        option(
            "td: paper, naive, uncorrected, on-policy, ordinary, weighted, least-squares or distribution."
        ),
    ] = None,
    ratios: Annotated[str | None, option("td: against each episode's own policy, or the mixture.")] = None,
    restart: Annotated[str | None, option("td: restart weights: start, every or file.py:name.")] = None,
    end_after: Annotated[int | None, option("td: end episodes artificially at this length.")] = None,
    end_correction: Annotated[float | None, option("td: or before the correction exceeds this.")] = None,
    halving: Annotated[int | None, option("td: steps until the step size first halves.")] = None,
    iterations: shared.Iterations = None,
    episodes: shared.Episodes = None,
    max_steps: shared.MaxSteps = None,
    max_seconds: shared.MaxSeconds = None,
    workers: shared.Workers = None,
    address: shared.Address = None,
    submit: shared.Submit = None,
    include: shared.Include = None,
    connections: shared.Connections = None,
    step_timeout: shared.StepTimeout = None,
    on_failure: shared.OnFailure = None,
    store_timeout: shared.StoreTimeout = None,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Start a run."""
    _work(isac.optimize, **locals())


def collect(
    problem: shared.Problem = None,
    name: shared.NewName = None,
    policy: shared.Policy = None,
    parameters: Annotated[
        list[str] | None, option("Numbers with commas, or a .npy file; repeatable.")
    ] = None,
    episodes: Annotated[int | None, option("In all, shared equally among the policies.")] = None,
    seed: shared.Seed = None,
    batch: shared.Batch = None,
    gamma: shared.Gamma = None,
    lag: shared.Lag = None,
    steps_table: shared.StepsTable = None,
    arg: shared.Arguments = None,
    config: shared.Config = None,
    workers: shared.Workers = None,
    address: shared.Address = None,
    submit: shared.Submit = None,
    include: shared.Include = None,
    connections: shared.Connections = None,
    step_timeout: shared.StepTimeout = None,
    on_failure: shared.OnFailure = None,
    store_timeout: shared.StoreTimeout = None,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Play fixed policies into the store, without learning."""
    _work(isac.collect, **locals())


def resume(
    name: shared.Name,
    problem: Annotated[str | None, option("Where the simulator's file is now, if it has moved.")] = None,
    policy: Annotated[str | None, option("Likewise for a policy's file.")] = None,
    features: Annotated[str | None, option("Likewise for the features' file.")] = None,
    restart: Annotated[str | None, option("Likewise for the restart weights' file.")] = None,
    arg: Annotated[
        list[str] | None, option("An argument again, with its password; repeatable.", metavar="KEY=VALUE")
    ] = None,
    trust: shared.Trust = False,
    allow_changes: Annotated[bool, option("Go on although the code has changed.", "--allow-changes")] = False,
    iterations: shared.Iterations = None,
    episodes: shared.Episodes = None,
    max_steps: shared.MaxSteps = None,
    max_seconds: shared.MaxSeconds = None,
    workers: shared.Workers = None,
    address: shared.Address = None,
    submit: shared.Submit = None,
    include: shared.Include = None,
    connections: shared.Connections = None,
    step_timeout: shared.StepTimeout = None,
    on_failure: shared.OnFailure = None,
    store_timeout: shared.StoreTimeout = None,
    store: shared.Store = None,
    as_json: shared.Json = False,
    handover: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Continue a run. Budgets are totals; with none, the run's own stands."""
    options = dict(locals())
    if handover:
        from isac_dist.actors.placement.jobs import accept

        options["handover"] = accept(name, handover)
        options["store"] = options["handover"].store
    _work(isac.resume, **options)


def stop(name: shared.Name, store: shared.Store = None, as_json: shared.Json = False) -> None:
    """Interrupt a run, wherever it runs. `resume` continues it."""
    from isac_dist.api import control
    from isac_dist.cli.summary import print_run

    print_run(control.stop(name, store=store), as_json)


def _work(function: Callable[..., Any], as_json: bool, **options: Any) -> None:
    from isac_dist.cli.progress import progress_display
    from isac_dist.cli.summary import print_run

    try:
        with stdout_to_stderr(), progress_display() as progress:
            finished = function(progress=progress, **options)
    except Interrupted as interruption:
        _interrupted(interruption.name, as_json, options)
    print_run(finished, as_json)


def _interrupted(name: str, as_json: bool, options: dict[str, Any]) -> NoReturn:
    from isac_dist.cli.summary import print_run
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


COMMANDS = run, resume, stop, collect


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
