"""One look for every plot, on a page and in a notebook."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_MOST_NAMED = 12  # A longer legend is left out.
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "isac",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "text.usetex": False,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "legend.fontsize": 8,
}


class Canvas(Figure):
    """It shows itself in a notebook without pyplot."""

    @classmethod
    def of(cls, draw: Callable[[Axes], None]) -> Canvas:
        with matplotlib.rc_context(_STYLE):
            figure = cls(figsize=(5.4, 2.9), layout="constrained")
            draw(axes := figure.add_subplot())
            handles, labels = axes.get_legend_handles_labels()
            if 0 < len(named := dict(zip(labels, handles, strict=True))) <= _MOST_NAMED:
                figure.legend(named.values(), named.keys(), loc="outside upper right", ncols=6)
        return figure

    def svg(self) -> bytes:
        sink = io.BytesIO()
        # The reader's browser sets the text, so a glyph that Matplotlib's font lacks does no harm.
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            self.savefig(
                sink, format="svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
        return sink.getvalue()

    def _repr_svg_(self) -> str:
        return self.svg().decode()
