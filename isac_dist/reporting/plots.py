"""The plots of the learner's diagnostics. The page says which colour is which run."""

from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.ticker import EngFormatter, MaxNLocator

from isac_dist.core.arrays import Array
from isac_dist.reporting.canvas import Canvas
from isac_dist.reporting.facts import SHOWN_PARAMETERS, ReportData

_PAIRS = [to_hex(matplotlib.colormaps["tab20"](i)) for i in range(20)]
COLOURS = _PAIRS[::2] + _PAIRS[1::2]
_POINTS = 400
_BINS = 60
_DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 4)))


class Style(NamedTuple):
    """How one run is drawn: in this colour, as the `place`-th of `runs`, and in costs or in rewards."""

    colour: str
    place: int
    runs: int
    costs: bool

    @property
    def sign(self) -> int:
        return -1 if self.costs else 1

    @property
    def noun(self) -> str:
        return "cost" if self.costs else "reward"


class Plot(NamedTuple):
    """`lacks(run)` says why a run cannot be drawn, if it cannot. `reading` may use {noun} and {better}."""

    title: str
    reading: str
    lacks: Callable[[ReportData], str | None]
    draw: Callable[[Axes, ReportData, Style], None]

    def figure(self, runs: list[tuple[ReportData, Style]]) -> Canvas:
        def draw(axes: Axes) -> None:
            for run, style in runs:
                self.draw(axes, run, style)

        return Canvas.of(draw)


def _thinned(*columns: Array) -> list[Array]:
    """Evenly spaced rows, with the first and the last."""
    places = np.unique(np.linspace(0, len(columns[0]) - 1, _POINTS).round().astype(int))
    return [column[places] for column in columns]


def _line(axes: Axes, x: Array, y: Array, style: Style, **looks: Any) -> None:
    axes.plot(*_thinned(x, y), **{"color": style.colour, "marker": "." if len(x) < 20 else "", **looks})


def _count_axis(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _learning(axes: Axes, run: ReportData, style: Style) -> None:
    unit = "steps" if run.history["steps"][-1] else "episodes"
    x, value, low, high, reliable = _thinned(
        *(run.history[k] for k in (unit, "estimate", "low", "high", "reliable"))
    )
    value = style.sign * value
    doubted = reliable == 0
    _line(axes, x, value, style)
    if doubted.any():
        axes.plot(
            x[doubted], value[doubted], "o", ms=3.5, mfc="white", color=style.colour, label="unreliable"
        )
    bottom, top = run.summary["value"]["interval"]
    if bottom is not None and top is not None:
        middle, half = style.sign * (bottom + top) / 2, (top - bottom) / 2
        axes.errorbar(x[-1], middle, half, fmt="D", color=style.colour, mec="k", label="final value")
    if optimum := run.summary["optimum"]:
        axes.axhline(
            style.sign * optimum["value"], color="#444", linestyle="--", linewidth=1, label="optimum"
        )
    # An unreliable interval can be so wide that it would flatten the curve, so it sets no limits.
    axes.update_datalim(
        [(x[i], style.sign * edge[i]) for edge in (low, high) for i in np.flatnonzero(~doubted)]
    )
    limits = axes.dataLim.frozen()
    axes.fill_between(x, style.sign * low, style.sign * high, color=style.colour, alpha=0.18, linewidth=0)
    axes.dataLim.set(limits)
    _count_axis(axes, unit, f"estimated {style.noun}")


def _parameters(axes: Axes, run: ReportData, style: Style) -> None:
    letter = "w" if run.algorithm.learns_values else "θ"
    names = [f" {name}" for name in run.record.variables.labels]  # A legend leaves out what begins with _.
    for order, (place, course) in enumerate(run.parameters.items()):
        looks = {"color": COLOURS[order]} if style.runs == 1 else {"linestyle": _DASHES[order]}
        label = f"{letter}[{place}]" if len(run.summary["parameters"]) > 1 and style.runs == 1 else None
        label = names[place] if names and style.runs == 1 else label
        _line(axes, np.append(0, run.history["iteration"]), course, style, label=label, **looks)
    optimum = run.summary["optimum"]
    if optimum and (best := optimum["parameters"]) and len(best) == 1:
        axes.axhline(best[0], color="#444", linestyle="--", linewidth=1, label="optimum")
    _count_axis(axes, "iteration", "value weight" if letter == "w" else "parameter")


def _by_iteration(column: str, label: str, scale: float = 1) -> Callable[[Axes, ReportData, Style], None]:
    def draw(axes: Axes, run: ReportData, style: Style) -> None:
        known = np.isfinite(run.history[column])
        _line(axes, run.history["iteration"][known], scale * run.history[column][known], style)
        axes.update_datalim([(1, 0)])
        _count_axis(axes, "iteration", label)

    return draw


def _by_episode(column: str) -> Callable[[Axes, ReportData, Style], None]:
    def draw(axes: Axes, run: ReportData, style: Style) -> None:
        sign, label = (1, "steps") if column == "length" else (style.sign, f"total {style.noun}")
        count = len(run.episodes[column])
        groups = np.array_split(np.arange(count), min(max(count // 10, min(count, 5)), _BINS))
        x = np.array([run.episodes["episode"][group].mean() for group in groups])
        values = [sign * run.episodes[column][group] for group in groups]
        low, high = np.array([np.quantile(group, [0.1, 0.9]) for group in values]).T
        _line(axes, x, np.array([group.mean() for group in values]), style)
        axes.fill_between(x, low, high, color=style.colour, alpha=0.18, linewidth=0)
        _count_axis(axes, "episode", label)

    return draw


def _profile(axes: Axes, run: ReportData, style: Style) -> None:
    assert run.profile
    profile = run.profile[1]
    offsets = np.array(profile["offsets"], float)
    values = style.sign * np.array(profile["values"], float)
    single = len(run.summary["parameters"]) == 1 and profile.get("centre") is not None
    x = np.ravel(profile["centre"])[0] + offsets * profile.get("direction", [1])[0] if single else offsets
    middle = np.abs(offsets).argmin()
    _line(axes, x, values, style, marker="")
    axes.plot(x[middle], values[middle], "o", color=style.colour)
    axes.annotate(
        f"iteration {run.profile[0]}",
        (x[middle], values[middle]),
        (0, 8),
        textcoords="offset points",
        ha="center",
        fontsize=8,
    )
    axes.set(
        xlabel="θ" if single else "distance along the search direction", ylabel=f"estimated {style.noun}"
    )


def _time(axes: Axes, run: ReportData, style: Style) -> None:
    read, update = (np.nansum(run.history[name]) for name in ("read_seconds", "update_seconds"))
    seconds = [max(run.history["seconds"][-1] - read - update, 0), read, update]
    height = 0.7 / style.runs
    bars = axes.barh(np.arange(3) + (style.place + 0.5) * height - 0.35, seconds, height, color=style.colour)
    if style.runs <= 4:
        axes.bar_label(bars, [f"{part / (sum(seconds) or 1):.0%}" for part in seconds], padding=3, fontsize=8)
    axes.set_yticks(range(3), ["simulating\nand storing", "reading", "updating"])
    axes.set(xlabel="seconds", ylim=(2.5, -0.5), xmargin=0.1)
    axes.yaxis.grid(False)


def _no_updates(run: ReportData) -> str | None:
    if run.record.is_log:
        return "it is an imported log, with no updates"
    if len(run.history["iteration"]) and not run.history["episodes"][-1]:
        return "it has learned from its sources alone"
    return None if len(run.history["iteration"]) else "it has made no update yet"


def _no_learning(run: ReportData) -> str | None:
    is_fixed = run.algorithm.fixed_policies and not run.algorithm.learns_values
    return "its policies are fixed" if is_fixed else _no_updates(run)


def _no_search(stored: Callable[[ReportData], Any]) -> Callable[[ReportData], str | None]:
    def lacks(run: ReportData) -> str | None:
        if run.algorithm.learns_values:
            return "it learns the values of one fixed policy"
        return _no_learning(run) or (None if stored(run) else "its learner has stored no such values")

    return lacks


def _no_episodes(run: ReportData) -> str | None:
    if run.record.options.get("source") or (
        "sources" in run.record.description and not run.summary["episodes"]
    ):
        return "it learns from another run's episodes"
    return None if len(run.episodes["episode"]) else "it has no episodes yet"


PLOTS = (
    Plot(
        "Learning curve",
        "The estimated {noun} of an episode at each update, with its 95% band; {better} is better. "
        "For td it is the target's learned value, and for collect the mean so far.",
        _no_updates,
        _learning,
    ),
    Plot(
        "Parameters",
        f"Up to {SHOWN_PARAMETERS} of those that moved most. Lines that level off have settled; "
        "a steady drift says that more iterations would pay.",
        _no_learning,
        _parameters,
    ),
    Plot(
        "Effective sample size",
        "How many of the policy's own episodes those behind each estimate are worth. "
        "A fall means that the policy has moved away from its data.",
        _no_updates,
        _by_iteration("ess", "episodes"),
    ),
    Plot(
        "What old policies contribute",
        "The share of the importance weight on episodes from before the newest batch. "
        "The higher it is, the more simulation their reuse saves.",
        _no_search(lambda run: np.isfinite(run.history["old_share"]).any()),
        _by_iteration("old_share", "% of the weight", 100),
    ),
    Plot(
        "Episode lengths",
        "The mean of consecutive episodes, with a band from the 10th to the 90th percentile. "
        "A flat top is the time limit.",
        _no_episodes,
        _by_episode("length"),
    ),
    Plot(
        "Episode {noun}s",
        "What the episodes really gave, with no weights or discount: the mean, and the 10th to the 90th "
        "percentile. The band's width is the noise that learning works against.",
        _no_episodes,
        _by_episode("total_reward"),
    ),
    Plot(
        "The objective around the result",
        "The learner's estimate for nearby policies; the dot is its own. A slope says that there is more to "
        "gain. The curve is noisier away from the dot, and flatters a policy fitted to the same episodes.",
        _no_search(lambda run: run.profile),
        _profile,
    ),
    Plot(
        "Where the time went",
        "If simulating takes most, add workers. If updating does, use a smaller window or fewer features.",
        _no_updates,
        _time,
    ),
)
