"""How far a run has come, on stderr: a live line on a terminal, and a line now and then in a log."""

import contextlib
import sys
import time
from collections.abc import Iterator

from rich import progress as bars
from rich.console import Console

from isac_dist.actors.loop.progress import Listener, Progress
from isac_dist.api.progress_text import progress_text

_LOG_SECONDS = 5.0


@contextlib.contextmanager
def progress_display() -> Iterator[Listener]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Log()
        return
    columns = (
        bars.BarColumn(12),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=5) as display:
        task = display.add_task("starting", total=None)

        def update(progress: Progress) -> None:
            total = None if progress.fraction is None else 1
            display.update(
                task, description=progress_text(progress), total=total, completed=progress.fraction
            )

        yield update


class _Log:
    def __init__(self) -> None:
        self._printed = time.monotonic()
        self._updated = False

    def __call__(self, progress: Progress) -> None:
        first_update = progress.latest is not None and not self._updated
        if first_update or time.monotonic() - self._printed >= _LOG_SECONDS:
            self._printed = time.monotonic()
            self._updated = progress.latest is not None
            print(f"{progress.name}: {progress_text(progress)}", file=sys.stderr, flush=True)
