"""The commands that draw conclusions from stored runs."""

from typing import Annotated, Unpack

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.output import print_json, stdout_to_stderr
from isac_dist.cli.parameters import option
from isac_dist.cli.summary import print_answers
from isac_dist.options.keywords import EvaluateOptions
from isac_dist.reporting.wording import cell

Names = Annotated[list[str], typer.Argument(help="One run, or several.", metavar="NAME...")]


@shared.with_flags()
def evaluate(
    names: Names,
    parameters: Annotated[
        list[str] | None,
        option("Numbers with commas, or a .npy file with a row a policy; repeatable. Default: the run's."),
    ] = None,
    as_json: shared.Json = False,
    **options: Unpack[EvaluateOptions],
) -> None:
    """Estimate what policies would have earned, from stored episodes."""

    with stdout_to_stderr():
        answers = isac.evaluate(names, parameters, **options)
    costs = isac.open_run(names[0], store=options["store"]).record().description["costs"]
    print_answers(answers, bool(options["minimize"] or (costs and not options["maximize"])), as_json)


def report(
    names: Names,
    output: Annotated[str | None, option("Default: NAME.html.", "--output", "-o", metavar="FILE")] = None,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Write one self-contained HTML page on a run, or comparing several."""

    path = isac.report(names, output, store=store)
    if as_json:
        print_json({"path": str(path)})
    else:
        print(cell(str(path)))
