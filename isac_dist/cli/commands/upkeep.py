"""The commands that remove data."""

import sys
from typing import Annotated

import isac_dist as isac
from isac_dist.cli import parameters as shared
from isac_dist.cli.output import print_result
from isac_dist.cli.parameters import option
from isac_dist.core.errors import InputError, IsacError


def delete(
    name: shared.Name,
    yes: Annotated[bool, option("Do not ask.", "--yes", "-y")] = False,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Remove a run and all its episodes, after asking."""

    run = isac.open_run(name, store=store)
    if not yes:
        question = "Delete {name!r}, with its {episodes:,} episodes, for good? [y/N] ".format(**run.summary())
        print(question, end="", file=sys.stderr, flush=True)
        if not (answer := sys.stdin.readline()):
            print(file=sys.stderr)
            raise InputError("nothing was deleted, since no answer came; --yes deletes without asking")
        if answer.strip().lower() not in ("y", "yes"):
            raise IsacError("nothing was deleted")
    isac.delete(name, store=store)
    print_result({"deleted": name}, "Deleted {deleted!r}.", as_json)


def prune(
    name: shared.Name,
    keep: Annotated[int | None, option("Keep the steps of this many episodes. Default: the window.")] = None,
    store: shared.Store = None,
    as_json: shared.Json = False,
) -> None:
    """Drop a run's old steps. Its history and summaries stay, and it still resumes."""

    dropped = isac.prune(name, store=store, keep=keep)
    print_result(dropped, "Dropped the {steps:,} steps of {episodes:,} episodes, {bytes:,} bytes.", as_json)
