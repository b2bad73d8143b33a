"""Progress in a Jupyter notebook: one line that rewrites itself."""

import sys
import time
from typing import Any

from isac_dist.actors.loop.progress import Listener, Progress
from isac_dist.api.progress_text import progress_text

_SECONDS = 0.25  # Between two messages, far below the rate at which Jupyter drops them.


def notebook_progress() -> Listener | None:
    """None outside a kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return _Line() if getattr(shell, "kernel", None) else None


class _Line:
    def __init__(self) -> None:
        self._display: Any = None
        self._shown: tuple[float, object] = -_SECONDS, None

    def __call__(self, progress: Progress) -> None:
        if time.monotonic() < self._shown[0] + _SECONDS and progress.latest is self._shown[1]:
            return
        share = "" if progress.fraction is None else f"{progress.fraction:.0%}, "
        text = {"text/plain": f"{progress.name}: {share}{progress_text(progress)}"}
        if self._display:
            self._display.update(text, raw=True)
        else:
            self._display = sys.modules["IPython.display"].display(text, raw=True, display_id=True)
        self._shown = time.monotonic(), progress.latest
