"""How far a run has come, in one line."""

from isac_dist.actors.loop.progress import Progress
from isac_dist.core.errors import named_values
from isac_dist.core.variables import Variables
from isac_dist.evaluation.summary import history_row
from isac_dist.reporting.wording import cell, estimate_text


def progress_text(progress: Progress) -> str:
    parts = [f"{progress.episodes:,} episodes"]
    if latest := progress.latest:
        parts = [
            f"iteration {latest.iteration:,}",
            *parts,
            estimate_text(history_row(latest, Variables(None)), progress.costs),
            cell(named_values(progress.best)),
        ]
    if progress.failures:
        parts.insert(2 if latest else 1, f"{progress.failures:,} failed")
    return "; ".join(filter(None, [progress.doing, ", ".join(filter(None, parts))]))
