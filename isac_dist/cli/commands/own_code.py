"""The commands around users' own code: checking it, and taking a policy away."""

from typing import Annotated

import typer

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.commands.running import stdout_to_stderr


def check(
    problem: shared.Problem = None,
    policy: shared.Policy = None,
    features: shared.Features = None,
    initial: shared.Initial = None,
    seed: shared.Seed = None,
    arg: shared.Arguments = None,
    config: shared.Config = None,
    step_timeout: shared.StepTimeout = None,
    as_json: shared.Json = False,
) -> None:
    """Name what is wrong with a simulator or a policy. The exit status is 1 if anything is."""
    options = {key: value for key, value in locals().items() if key != "as_json"}
    from isac_dist.cli.output import print_json, print_table

    with stdout_to_stderr():
        findings = isac.check(**options)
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


COMMANDS = check, save_policy
