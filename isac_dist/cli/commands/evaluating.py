"""The commands that draw conclusions from stored runs."""

from typing import Annotated

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.commands.running import stdout_to_stderr
from isac_dist.cli.parameters import option

Names = Annotated[list[str], typer.Argument(help="One run, or several.", metavar="NAME...")]


def evaluate(
    names: Names,
    policy: shared.Policy = None,
    parameters: Annotated[
        list[str] | None,
        option("Numbers with commas, or a .npy file with a row a policy; repeatable. Default: the run's."),
    ] = None,
    estimator: Annotated[
        str | None, option("is, wis, pdis, wpdis, isac, direct, dr or wdr (the default).")
    ] = None,
    window: Annotated[int | None, option("Use only this many of each run's newest episodes.")] = None,
    gamma: Annotated[float | None, option("The discount. Default: the run's.")] = None,
    features: shared.Features = None,
    ratios: Annotated[
        str | None, option("mixture (the default), or own for the logged probabilities.")
    ] = None,
    fresh: Annotated[int | None, option("Check each answer by simulating this many episodes.")] = None,
    problem: Annotated[
        str | None, option("For --fresh: the simulator, if it has moved or is unknown.")
    ] = None,
    allow_changes: Annotated[
        bool, option("Pool runs although their simulators seem to differ.", "--allow-changes")
    ] = False,
    arg: Annotated[
        list[str] | None, option("For --fresh: an argument that holds a password.", metavar="KEY=VALUE")
    ] = None,
    trust: shared.Trust = False,
    step_timeout: shared.StepTimeout = None,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Estimate what policies would have earned, from stored episodes."""
    options = {key: value for key, value in locals().items() if key not in ("names", "as_json")}
    from isac_dist.cli.summary import print_answers

    with stdout_to_stderr():
        answers = isac.evaluate(names, **options)
    print_answers(answers, isac.open_run(names[0], store=store).record().description["costs"], as_json)


def report(
    names: Names,
    output: Annotated[str | None, option("Default: NAME.html.", "--output", "-o", metavar="FILE")] = None,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Write one self-contained HTML page on a run, or comparing several."""
    from isac_dist.cli.output import cell, print_json

    path = isac.report(names, output, store=store)
    if as_json:
        print_json({"path": str(path)})
    else:
        print(cell(str(path)))


COMMANDS = evaluate, report
