"""The plots that explain a run's answer. Unlike the learner's diagnostics, they bear the user's names."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from isac_dist.core.arrays import Array
from isac_dist.reporting.answer import objective_name
from isac_dist.reporting.behaviour import Behaviour
from isac_dist.reporting.facts import ReportData
from isac_dist.reporting.plots import COLOURS

if TYPE_CHECKING:
    from isac_dist.reporting.surfaces import Curve, TradeOff

_BLUE, _GREEN, _GREY = COLOURS[0], COLOURS[2], "#8b949e"
_STRETCHES = 60  # Of an observation, in each of which the actions are averaged.
_LONGEST_LABEL = 32


class Chart(NamedTuple):
    title: str
    reading: str
    draw: Callable[[Axes], None]


def charts(run: ReportData) -> Iterator[Chart]:
    sign = -1 if run.summary["costs"] else 1
    name = objective_name(run.record)
    name = name if len(name) <= _LONGEST_LABEL else "the objective"
    if run.behaviour:
        reading = (
            "The actions in the final check, against what explains them best. A band holds four in five."
        )
        yield Chart("The policy", reading, functools.partial(_behaviour, run.behaviour))
    for curve in run.curves:
        reading = (
            "Estimated from the stored episodes, with the other numbers as in the result, which is the dot. "
            "The band is the doubt. Green is nearly as good"
            + "; dotted seems to miss a constraint"
            * bool(run.summary["constraints"])
        )
        yield Chart(f"Changing {curve.label}", f"{reading}.", functools.partial(_curve, curve, sign, name))
    for trade_off in run.trade_offs:
        reading = "The best that the stored episodes suggest at a stricter or a looser level, with no margin."
        draw = functools.partial(_trade_off, trade_off, sign, name)
        yield Chart(f"The price of {trade_off.constraint.text}", reading, draw)


def _behaviour(behaviour: Behaviour, axes: Axes) -> None:
    labels, steps, baseline = behaviour
    axes.set(xlabel=labels[0], ylabel=labels[1])
    if len(labels) == 3:
        dots = axes.scatter(steps[:, 0], steps[:, 1], c=steps[:, 2], s=9, linewidths=0, rasterized=True)
        axes.figure.colorbar(dots, ax=axes, label=labels[2])
        return
    if baseline is not None:
        _mean_actions(axes, baseline, _GREY, "baseline")
    _mean_actions(axes, steps, _BLUE, "result")


def _mean_actions(axes: Axes, steps: Array, colour: str, label: str) -> None:
    seen, done = steps.T
    values, places = np.unique(seen, return_inverse=True)
    if len(values) > 4 * _STRETCHES:
        places = np.searchsorted(np.quantile(seen, np.arange(1, _STRETCHES) / _STRETCHES), seen)
    groups = [places == place for place in np.unique(places)]
    x = [seen[group].mean() for group in groups]
    axes.plot(x, [done[group].mean() for group in groups], ".-", color=colour, ms=3, label=label)
    low, high = np.transpose([np.quantile(done[group], [0.1, 0.9]) for group in groups])
    axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)


def _curve(curve: Curve, sign: int, name: str, axes: Axes) -> None:
    x, y = curve.numbers, sign * curve.values
    marker = "." if len(x) < 20 else ""
    if choices := curve.variable.choices:
        axes.errorbar(x, y, curve.margins, fmt="none", color=_BLUE)
        axes.plot(x, y, "o", color=_BLUE, mfc="white")
        axes.plot(x[curve.is_feasible], y[curve.is_feasible], "o", color=_BLUE)
        axes.set_xticks(x, [str(choices[round(place)])[:_LONGEST_LABEL] for place in x])
    else:
        axes.plot(x, y, ":", color=_BLUE, marker=marker, mfc="white")
        axes.plot(x, np.where(curve.is_feasible, y, np.nan), color=_BLUE, marker=marker)
        axes.fill_between(x, y - curve.margins, y + curve.margins, color=_BLUE, alpha=0.18, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=curve.variable.is_whole))
    edges = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
    for place in np.flatnonzero(curve.is_nearly_as_good):
        axes.axvspan(edges[place], edges[place + 1], color=_GREEN, alpha=0.2, linewidth=0, zorder=0)
    axes.plot(curve.result, y[x == curve.result], "o", color="k")
    axes.set(xlabel=curve.label, ylabel=name)


def _trade_off(trade_off: TradeOff, sign: int, name: str, axes: Axes) -> None:
    constraint = trade_off.constraint
    levels, asked, label = trade_off.slacks, 0.0, "by how much it must be met"
    if constraint.level is not None:
        asked, label = constraint.level, constraint.quantity.text
        levels = asked + (levels if constraint.is_floor else -levels)
    axes.plot(levels, sign * trade_off.values, color=_BLUE, marker="." if len(levels) < 20 else "")
    axes.axvline(asked, color="#444", linestyle="--", linewidth=1, label="asked for")
    axes.set(xlabel=label[: 2 * _LONGEST_LABEL], ylabel=name)
