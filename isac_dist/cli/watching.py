"""Following a live run from anywhere that reaches its store."""

from isac_dist.api.control import follow
from isac_dist.api.run import Run
from isac_dist.cli.progress import progress_display


def watch(run: Run) -> None:
    """Show the run's progress on stderr, and return when it is no longer running."""
    with progress_display() as display:
        for progress in follow(run):
            display(progress)
