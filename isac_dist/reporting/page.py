"""The report as HTML. Every text from the store passes through `escaped`, and the page has no scripts."""

import base64
import datetime
import json
from collections.abc import Iterable, Mapping
from typing import Any

from matplotlib.figure import Figure

from isac_dist.reporting.answer import answer_html, escaped
from isac_dist.reporting.canvas import Canvas
from isac_dist.reporting.charts import charts
from isac_dist.reporting.facts import ReportData
from isac_dist.reporting.plots import COLOURS, PLOTS, Plot, Style

GENERATOR = '<meta name="generator" content="isac-dist">'
_LISTED = 12
_OFFLINE = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1d232a; background: #fff; margin: 0 auto;
  max-width: 1120px; padding: 1.5rem; }
h1 { font-size: 1.6rem; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.05rem; margin: 0 0 .3rem; }
p, figcaption { color: #56606b; font-size: .9rem; margin: .2rem 0; }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr));
  gap: 1.6rem 2.2rem; }
section { margin: 1.2rem 0 1.6rem; overflow-x: auto; }
figure { margin: 0; break-inside: avoid; }
img { width: 100%; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .92rem; }
th, td { text-align: left; vertical-align: top; padding: .22rem 1.4rem .22rem 0;
  border-bottom: 1px solid #e6e8eb; }
td { min-width: 7rem; overflow-wrap: anywhere; }
tbody th { font-weight: normal; color: #56606b; white-space: nowrap; }
.lead { color: inherit; font-size: 1.15rem; margin: .4rem 0; overflow-wrap: anywhere; }
.answer { margin: .9rem 0 .4rem; }
.answer tbody th { white-space: normal; overflow-wrap: anywhere; min-width: 5rem; }
.answer td { min-width: 0; overflow-wrap: normal; }
.part { font-size: 1.3rem; margin-top: 2.2rem; padding-top: 1.2rem; border-top: 1px solid #c9ced4; }
.differs { background: #fff7dd; }
"""


def render(runs: list[ReportData]) -> str:
    costs = all(run.summary["costs"] for run in runs)
    drawn = [(run, Style(COLOURS[place], place, len(runs), costs)) for place, run in enumerate(runs)]
    title = escaped(", ".join(run.record.name for run in runs))
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M UTC")
    plots = sorted(PLOTS, key=lambda plot: all(map(plot.lacks, runs)))
    live = any(run.record.status == "running" for run in runs)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
{GENERATOR}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_OFFLINE}">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{title}</h1>
<p>Written by isac-dist at {now}{", while a run was still going" * live}.</p>
{"".join(_answer(run, len(runs) > 1) for run in runs if run.algorithm.optimises)}
<h2 class="part">How it was run</h2>
<section>{_table(drawn, [_result(*pair) for pair in drawn])}</section>
<div class="plots">
{"".join(_figure(plot, drawn) for plot in plots)}
</div>
<section><h2>Configuration</h2>{_table(drawn, [_configuration(run) for run in runs], mark=True)}</section>
</body>
</html>
"""


def figures(run: ReportData) -> dict[str, Figure]:
    """Those of its page, by their titles."""
    style = Style(COLOURS[0], 0, 1, run.summary["costs"])
    found: dict[str, Figure] = {chart.title: Canvas.of(chart.draw) for chart in charts(run)}
    return found | {
        plot.title.format(noun=style.noun): plot.figure([(run, style)])
        for plot in PLOTS
        if not plot.lacks(run)
    }


def _answer(run: ReportData, titled: bool) -> str:
    drawn = (
        f"<figure><h2>{escaped(title)}</h2>{_image(Canvas.of(draw), escaped(title))}"
        f"<figcaption>{reading}</figcaption></figure>\n"
        for title, reading, draw in charts(run)
    )
    answer = answer_html(run.record, run.summary, titled)
    return f'<section>{answer}</section>\n<div class="plots">\n{"".join(drawn)}</div>\n'


def _image(canvas: Canvas, title: str) -> str:
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{base64.b64encode(canvas.svg()).decode()}">'


def _figure(plot: Plot, drawn: list[tuple[ReportData, Style]]) -> str:
    words = {"noun": drawn[0][1].noun, "better": "lower" if drawn[0][1].costs else "higher"}
    title = plot.title.format(**words)
    parts = [f"<h2>{title}</h2>"]
    notes = [
        f"Not drawn for {escaped(run.record.name)}: {why}." for run, _ in drawn if (why := plot.lacks(run))
    ]
    if present := [(run, style) for run, style in drawn if not plot.lacks(run)]:
        parts.append(_image(plot.figure(present), title))
        parts += [f"<p>{' &ensp; '.join(_name(*pair) for pair in present)}</p>"] * (len(drawn) > 1)
        notes.insert(0, plot.reading.format(**words))
    return f"<figure>{''.join(parts)}<figcaption>{' '.join(notes)}</figcaption></figure>\n"


def _result(run: ReportData, style: Style) -> dict[str, Any]:
    summary = run.summary
    seconds = run.history["seconds"]
    lengths = run.episodes["length"]
    episodes, steps = max(len(lengths), summary["episodes"]), max(int(lengths.sum()), summary["steps"])
    spent = f"{episodes:,} episodes, {steps:,} steps"
    if len(seconds):
        spent = f"{summary['iteration']:,} iterations, {spent}, {seconds[-1]:,.1f} s"
    exact = summary.get("exact")
    optimum = summary["optimum"]
    return {
        "run": f"{run.record.algorithm} on {run.record.problem}: {run.record.status}",
        "spent": spent,
        "failed episodes": {fate: count for fate, count in summary["failures"].items() if count} or None,
        "best": summary.get("best"),
        "value weights" if run.algorithm.learns_values else "parameters": None
        if "best" in summary
        else summary["parameters"] or None,
        style.noun: _value(summary["value"], style),
        "caution": summary["value"]["reason"],
        f"exact {style.noun}": None if exact is None else style.sign * exact,
        "optimum": optimum and style.sign * optimum["value"],
        "stopped": summary["finished"],
        "note": summary["message"],
    }


def _value(value: Mapping[str, Any], style: Style) -> str | None:
    if value["value"] is None:
        return None
    low, high = value["interval"]
    margin = "?" if None in (low, high) else _plain(float(f"{(high - low) / 2:.3g}"))
    return (
        f"{_plain(style.sign * value['value'])} ± {margin} (95%; effective sample size {value['ess']:,.0f})"
    )


def _configuration(run: ReportData) -> dict[str, Any]:
    record = run.record
    options = {key.rstrip("_").replace("_", " "): value for key, value in record.options.items()}
    if variables := record.variables:
        options["vary"] = {v.name: list(v.choices) or f"{v.low}..{v.high}" for v in variables}
        options |= {key: variables.named(options[key]) for key in ("initial", "baseline") if options.get(key)}
    options["source"] = record.description.get("sources", options.get("source"))
    budget = {f"budget: {key.replace('_', ' ')}": value for key, value in record.budget.items()}
    facts = {
        "time limit": record.description.get("time_limit"),
        "libraries": record.description.get("libraries"),
    }
    return {key: value for key, value in (options | budget | facts).items() if value not in ({}, [])}


def _table(drawn: list[tuple[ReportData, Style]], columns: list[dict[str, Any]], mark: bool = False) -> str:
    """A column for each run, and a row for each key that any has a value for."""
    header = "".join(f"<th>{_name(*pair)}</th>" for pair in drawn)
    rows = [f"<thead><tr><th></th>{header}</tr></thead>"] * (len(drawn) > 1)
    for key in dict.fromkeys(key for column in columns for key in column):
        values = [column.get(key) for column in columns]
        if any(value is not None for value in values):
            differs = mark and any(value != values[0] for value in values)
            cells = "".join(f"<td>{escaped(_plain(value))}</td>" for value in values)
            rows.append(
                ("<tr class=differs>" if differs else "<tr>") + f"<th>{escaped(key)}</th>{cells}</tr>"
            )
    return "<table>{}</table>".format("\n".join(rows))


def _name(run: ReportData, style: Style) -> str:
    return f'<span style="color: {style.colour}">■</span>&nbsp;{escaped(run.record.name)}'


def _plain(value: Any) -> str:
    if isinstance(value, float):
        return f"{value + 0.0:.6g}"
    if isinstance(value, list):
        return f"[{_joined(map(_plain, value[:_LISTED]), len(value))}]"
    if isinstance(value, dict):
        return _joined((f"{key} = {_plain(item)}" for key, item in value.items()), 0)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _joined(texts: Iterable[str], count: int) -> str:
    return ", ".join(texts) + f", … ({count:,} in all)" * (count > _LISTED)
