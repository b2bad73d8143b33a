"""`isac report`: one self-contained HTML page. It runs no code that the store names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from isac_dist.api.stored_run import StoredRun, as_runs
from isac_dist.core import destinations
from isac_dist.core.errors import InputError
from isac_dist.reporting.facts import gather
from isac_dist.reporting.page import GENERATOR, render
from isac_dist.storage.store.location import StoreName

MAX_RUNS = 20

_REPORT = destinations.Kind("a report", rb"<!doctype html>.*" + re.escape(GENERATOR.encode()))


def report(
    name: str | StoredRun | Sequence[str | StoredRun],
    path: str | os.PathLike[str] | None = None,
    *,
    store: StoreName = None,
) -> Path:
    """Write a page on a run, or comparing several, and return its path: by default NAME.html, here."""
    runs = as_runs(name, store)
    if len(runs) > MAX_RUNS:
        raise InputError(f"a report compares at most {MAX_RUNS} runs, not {len(runs)}")
    stem = re.sub(r"[^\w.+-]", "_", "+".join(run.name for run in runs))[:60].lstrip(".-") or "report"
    target = Path(f"{stem}.html" if path is None else path).expanduser()
    shown = []
    for run in runs:
        with run.reader() as reader:
            shown.append(gather(reader))
    destinations.write_text(target, render(shown), _REPORT)
    return target
