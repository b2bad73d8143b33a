"""Runs, for people. A problem that speaks of costs is shown in costs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from isac_dist.cli.output import print_json, print_table
from isac_dist.core.errors import named_values
from isac_dist.core.results import Evaluation, FreshValue, HistoryRow, Summary, Value
from isac_dist.reporting import wording
from isac_dist.reporting.wording import amount, cell, estimate_text, margin_of

if TYPE_CHECKING:
    from isac_dist.api.run import Run

_MOST_COLUMNS = 4
_LONGEST_NAME = 40


def print_runs(runs: list[Summary], as_json: bool) -> None:
    if as_json:
        print_json(runs)
    elif not runs:
        print("No runs yet. Start one with: isac run queue")
    else:
        keys = ("name", "status", "problem", "algorithm", "iteration", "episodes", "steps")
        print_table([*keys, "value"], ([*map(run.get, keys), _value_text(run)] for run in runs))


def print_run(run: Run, as_json: bool, recent: int = 0) -> None:
    summary = run.summary()
    if as_json:
        keys = "name status best parameters episodes steps failures value fresh finished repeatable"
        keys += " gain baseline metrics constraints"
        shown = {key: value for key in keys.split() if (value := summary.get(key)) is not None}
        print_json(shown | {"feasible": summary["feasible"], "history": run.history()})
        return
    costs = summary["costs"]
    if recent and (rows := run.history(recent)):
        columns = ("iteration", "episodes", "steps")
        print_table(
            [*columns, "best" if "best" in summary else "parameters", "estimate"],
            ([*map(row.get, columns), _result(row), estimate_text(row, costs)] for row in rows),
        )
        print()
    print(
        f"{cell(summary['name'])}: {summary['status']} ({cell(summary['problem'])}, {summary['algorithm']})"
    )
    lines = {
        "spent": "{iteration:,} iterations, {episodes:,} episodes, {steps:,} steps".format(**summary),
        "failures": _failures_text(summary),
        "best" if "best" in summary else "parameters": cell(_result(summary)),
        "warning": summary["feasible"] is False and wording.NOTHING_FEASIBLE,
        **_value_lines(summary),
        "gain": _gain_text(summary, run.options) if "baseline" in summary else None,
        **_exact_lines(summary),
        "stopped": summary["finished"],
        "seeding": summary["repeatable"] is False
        and "the simulator ignores its seed, so the run is not repeatable",
        "note": summary["message"],
    }
    for label, text in lines.items():
        if text:
            print(f"  {label:<11}{cell(text)}")
    if table := wording.before_and_after(summary):
        print()
        if "baseline" in summary:
            print_table(["in an episode", "before", "after"], table)
        else:
            print_table(["in an episode", "value"], (row[::2] for row in table))


def print_answers(answers: list[Evaluation], costs: bool, as_json: bool) -> None:
    if as_json:
        print_json(answers)
        return
    sign = -1 if costs else 1

    def value_cells(row: Value) -> list[float | None]:
        return [None if row["value"] is None else sign * row["value"] + 0.0, margin_of(*row["interval"])]

    counts = " or ".join(f"{count:,}" for count in sorted({answer["episodes"] for answer in answers}))
    print(f"{answers[0]['estimator']} on {counts} episodes, with 95% intervals")
    checked = "fresh" in answers[0]
    print_table(
        [
            "settings" if "settings" in answers[0] else "parameters",
            "cost" if costs else "reward",
            "±",
            *["fresh", "±"] * checked,
            "ESS",
            "tail",
            "reliable",
        ],
        (
            [
                named_values(row["settings"]) if "settings" in row else row["parameters"],
                *value_cells(row),
                *(value_cells(row["fresh"]) if checked else ()),
                round(row["ess"]),
                round(row["tail"], 2),
                "yes" if row["reliable"] else f"no: {row['reason']}",
            ]
            for row in answers
        ),
    )
    _print_figures(answers)


def _print_figures(answers: list[Evaluation]) -> None:
    """A column for each answer, and beside it one for its fresh episodes."""
    columns: dict[str, Evaluation | FreshValue] = {}
    for answer in answers[:_MOST_COLUMNS]:
        name = named_values(answer["settings"]) if "settings" in answer else cell(answer["parameters"])
        columns[name if len(name) <= _LONGEST_NAME else f"policy {len(columns) + 1}"] = answer
        columns |= {"fresh" + " " * len(columns): answer["fresh"]} if "fresh" in answer else {}
    parts = list(columns.values())
    rows = [["gain", *(wording.gain_text(p["gain"]) if "gain" in p else "" for p in parts)]]
    rows += [[name, *(wording.figure(p["metrics"].get(name)) for p in parts)] for name in parts[0]["metrics"]]
    for place, constraint in enumerate(parts[0]["constraints"]):
        rows.append([constraint["constraint"], *(wording.verdict(p["constraints"][place]) for p in parts)])
    if rows := [row for row in rows if any(row[1:])]:
        print()
        print_table(["", *columns], rows)
    for reason in dict.fromkeys(answer["gain"]["reason"] for answer in answers if "gain" in answer):
        if reason:
            print(f"A gain is not reliable: {cell(reason)}")
    if rows and len(answers) > _MOST_COLUMNS:
        print(f"These are the first {_MOST_COLUMNS}; --json gives them all.")


def _gain_text(summary: Summary, options: Mapping[str, Any]) -> str:
    gain = summary["gain"]
    if not (text := wording.gain_text(gain, summary["baseline"]["value"])):
        return f"none: {gain['reason']}"
    pairs = f", from {gain['episodes']:,} paired episodes" * (gain["episodes"] > 1)
    return f"{text} over {wording.baseline_text(summary, options)}{pairs}"


def _result(row: HistoryRow) -> str | list[float]:
    return named_values(row["best"]) if "best" in row else row["parameters"]


def _failures_text(summary: Summary) -> str:
    fates = {"skipped": "skipped", "ended": "ended with the given reward", "stopped": "stopped the run"}
    counts = [f"{count:,} {fates[fate]}" for fate, count in summary["failures"].items() if count]
    return ", ".join(counts) + "; the table `failures` has each" * bool(counts)


def _value_text(summary: Summary) -> str:
    """Until a run has its value, the last update's estimate is all there is."""
    text = estimate_text(summary, summary["costs"])
    return f"{text}, so far" if text and summary["value"]["value"] is None else text


def _value_lines(summary: Summary) -> dict[str, str | None]:
    value = summary["value"]
    text = _value_text(summary)
    if text and value["value"] is not None and "fresh" in summary:
        text += f", from {value['episodes']:,} fresh episodes, {value['steps']:,} more steps"
    if not text:
        return {"value": f"none: {value['reason']}"}
    return {"value": text, "caution": value["reason"]}


def _exact_lines(summary: Summary) -> dict[str, str]:
    optimum = summary["optimum"]
    exact = summary.get("exact")
    costs = summary["costs"]
    lines = {} if exact is None else {"exact": amount(exact, costs)}
    if optimum:
        where = f"at {cell(optimum['parameters'])}" if optimum["parameters"] else "over all policies"
        lines["optimum"] = f"{amount(optimum['value'], costs)} {where}"
        if exact is not None and optimum["value"]:
            lines["exact"] += f", {(optimum['value'] - exact) / abs(optimum['value']):.3%} from the optimum"
    return lines
