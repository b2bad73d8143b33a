"""The commands around users' own code: checking it, and taking a policy away."""

from typing import Annotated, Unpack

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.output import print_json, print_table, stdout_to_stderr
from isac_dist.options.keywords import OptimizeOptions


@shared.with_flags(
    "policy",
    "vary",
    "minimize",
    "maximize",
    "constraints",
    "source",
    "store",
    "features",
    "initial",
    "seed",
    "arg",
    "config",
    "step_timeout",
)
def check(
    problem: shared.Problem = None, as_json: shared.Json = False, **options: Unpack[OptimizeOptions]
) -> None:
    """Name what is wrong with a simulator or a policy. The exit status is 1 if anything is."""

    with stdout_to_stderr():
        findings = isac.check(problem, **options)
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        print_table(
            ("check", "result", ""), [(f.check, "ok" if f.passed else "FAILED", f.detail) for f in findings]
        )
    raise typer.Exit(0 if all(finding.passed for finding in findings) else 1)


def save_policy(
    name: shared.Name,
    path: Annotated[str, typer.Argument(help="The JSON file to write.", metavar="PATH")],
    trust: shared.Trust = False,
    store: shared.Store = None,
) -> None:
    """Save a run's policy, for isac_dist.load_policy."""
    isac.open_run(name, store=store, trust=trust).policy.save(path)
