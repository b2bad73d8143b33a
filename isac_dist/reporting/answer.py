"""A run's answer as HTML, for the top of its report and for a notebook. All text from a store is escaped."""

import html

from isac_dist.core.errors import named_values
from isac_dist.core.results import Summary
from isac_dist.learners.catalogue import algorithm
from isac_dist.reporting import wording
from isac_dist.storage.store.records import RunRecord


def escaped(text: str) -> str:
    return html.escape(text).encode("utf-8", "replace").decode()


def answer_html(record: RunRecord, summary: Summary, titled: bool) -> str:
    sign = -1 if summary["costs"] else 1
    parts = []
    if titled:
        spent = f"{record.status}, after {summary['episodes']:,} episodes"
        parts.append(f"<h3>{escaped(record.name)} <small>({spent})</small></h3>")
    parts += [f'<p class="lead">{sentence}</p>' for sentence in _sentences(record, summary)]

    before = summary["baseline"]["value"] if "baseline" in summary else None
    rows = [(objective_name(record), wording.figure(before, sign), wording.figure(summary["value"], sign))]
    rows += [row for row in wording.before_and_after(summary) if row[0] != rows[0][0]]
    if any(row[2] for row in rows):
        kept = slice(1 if before else 2, None)
        heads = "".join(f"<th>{head}</th>" for head in ("", "before", "after" if before else "value")[kept])
        lines = (
            f"<tr><th>{escaped(row[0])}</th>{''.join(map(_figure_cell, row[kept]))}</tr>" for row in rows
        )
        parts.append(
            f'<table class="answer"><thead><tr><th>in an episode</th>{heads}</tr></thead>'
            f"<tbody>{''.join(lines)}</tbody></table>"
        )
        parts.append("<p>Each ± is half of a 95% interval.</p>")
    cautions = [summary["value"]["reason"], summary["gain"]["reason"] if before else None, summary["message"]]
    parts += [f"<p>Caution: {escaped(caution)}.</p>" for caution in dict.fromkeys(cautions) if caution]
    return "\n".join(parts)


def _figure_cell(text: str) -> str:
    """A figure stays on one line with its margin."""
    return f"<td>{escaped(text).replace(' ± ', '&nbsp;±&nbsp;')}</td>"


def objective_name(record: RunRecord) -> str:
    options = record.options
    return (
        options.get("minimize")
        or options.get("maximize")
        or ("cost" if record.description["costs"] else "reward")
    )


def _sentences(record: RunRecord, summary: Summary) -> list[str]:
    if not algorithm(record.algorithm).optimises:
        return []
    found = f"<b>{escaped(named_values(summary['best']))}</b>" if "best" in summary else ""
    if len(summary["parameters"]) > record.variables.size:
        few = f" at {wording.cell(summary['parameters'])}" * (len(summary["parameters"]) <= 3 and not found)
        found = f"a learned policy{few}" + f", with {found}" * bool(found)
    opening = (
        "<b>Nothing feasible was found.</b> The nearest is"
        if summary["feasible"] is False
        else "The result is"
    )
    sentences = [f"{opening} {found}."]
    if "baseline" in summary and (gain := wording.gain_text(summary["gain"], summary["baseline"]["value"])):
        verb = "saves" if summary["costs"] else "gains"
        against = escaped(wording.baseline_text(summary, record.options))
        sentences.append(f"Against {against}, it {verb} <b>{gain}</b> in an episode.")
    return sentences
