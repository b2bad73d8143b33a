"""Figures as plain text, for the terminal, a notebook and the page alike."""

import math
from collections.abc import Mapping
from typing import Any

from isac_dist.core.errors import named_values
from isac_dist.core.results import ConstraintValue, Estimate, Figures, Summary, Value

NOTHING_FEASIBLE = "nothing feasible was found; this is the nearest"

_VERDICTS = {True: "holds", False: "does not hold", None: "too close to call"}


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e6 or abs(value) >= 1e15 else f"{value:.0f}"
    if isinstance(value, list):
        more = f", … ({len(value):,} numbers)" if len(value) > 12 else ""
        return f"[{', '.join(map(cell, value[: 6 if more else 12]))}{more}]"
    # Control characters in stored text would otherwise be commands to the terminal.
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def amount(reward: float, costs: bool) -> str:
    return f"cost {cell(-reward)}" if costs else f"reward {cell(reward)}"


def margin_of(low: float | None, high: float | None) -> float | None:
    return None if low is None or high is None else float(f"{(high - low) / 2:.3g}")


def estimate_text(row: Estimate, costs: bool) -> str:
    """The estimate of a history's row, or of a summary, with its 95% interval."""
    if (estimate := row.get("estimate")) is None:
        return ""
    margin = cell(margin_of(*row["interval"])) or "?"
    return f"{amount(estimate, costs)} ± {margin}" + " (unreliable)" * (not row["reliable"])


def figure(value: Value | None, sign: int = 1) -> str:
    """To two digits of its margin. One that was the same in every episode has no margin."""
    if not value or value["value"] is None:
        return ""
    number = sign * value["value"] + 0.0
    margin = margin_of(*value["interval"])
    if not margin or (value["stderr"] or 0) <= 1e-9 * abs(number):
        return f"{number:,.7g}"
    digits = 1 - math.floor(math.log10(margin))
    if abs(digits) > 9:
        return f"{number:.6g} ± {margin:.2g}"
    return f"{number:,.{max(digits, 0)}f} ± {margin:,.{max(digits, 0)}f}"


def verdict(constraint: ConstraintValue) -> str:
    if constraint["value"] is None:
        return "not known"
    return f"{figure(constraint)}: {_VERDICTS[constraint['holds']]}"


def gain_text(gain: Value, before: Value | None = None) -> str:
    """With its share of the value `before`, where that is far enough from 0 to mean anything."""
    if gain["value"] is None:
        return ""
    text = figure(gain)
    if (
        gain["value"]
        and before
        and before["value"]
        and abs(before["value"]) > 3 * (margin_of(*before["interval"]) or 0)
    ):
        text += f" ({gain['value'] / abs(before['value']):.1%})"
    return text + " (unreliable)" * (not gain["reliable"])


def baseline_text(summary: Summary, options: Mapping[str, Any]) -> str:
    if settings := summary["baseline"].get("settings"):
        return named_values(settings)
    return "the start" if options["baseline"] == options["initial"] else cell(options["baseline"])


def before_and_after(summary: Summary) -> list[tuple[str, str, str]]:
    """A row for each metric, and then for each constraint."""
    before: Figures = summary.get("baseline", {})
    earlier = {constraint["constraint"]: verdict(constraint) for constraint in before.get("constraints", ())}
    rows = [
        (name, figure(before.get("metrics", {}).get(name)), figure(now))
        for name, now in summary["metrics"].items()
    ]
    rows += [(c["constraint"], earlier.get(c["constraint"], ""), verdict(c)) for c in summary["constraints"]]
    return [row for row in rows if row[2]]
