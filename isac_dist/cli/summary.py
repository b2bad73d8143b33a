"""Runs, for people. A problem that speaks of costs is shown in costs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from isac_dist.cli.output import cell, print_json, print_table

if TYPE_CHECKING:
    from isac_dist.api.run import Run


def print_runs(runs: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(runs)
    elif not runs:
        print("No runs yet. Start one with: isac run queue")
    else:
        keys = ("name", "status", "problem", "algorithm", "iteration", "episodes", "steps")
        print_table(
            [*keys, "estimate"], ([*map(run.get, keys), estimate_text(run, run["costs"])] for run in runs)
        )


def print_run(run: "Run", as_json: bool, recent: int = 0) -> None:
    summary = run.summary()
    if as_json:
        extras = {
            key: summary[key] for key in ("fresh", "finished", "repeatable") if summary.get(key) is not None
        }
        print_json(
            {key: summary[key] for key in ("name", "status", "parameters")}
            | {"history": run.history()}
            | extras
        )
        return
    costs = summary["costs"]
    if recent and (rows := run.history(recent)):
        keys = ("iteration", "episodes", "steps", "parameters")
        print_table([*keys, "estimate"], ([*map(row.get, keys), estimate_text(row, costs)] for row in rows))
        print()
    print(
        f"{cell(summary['name'])}: {summary['status']} ({cell(summary['problem'])}, {summary['algorithm']})"
    )
    lines = {
        "spent": "{iteration:,} iterations, {episodes:,} episodes, {steps:,} steps".format(**summary),
        "parameters": cell(summary["parameters"]),
        "estimate": estimate_text(summary, costs),
        "caution": summary.get("doubt"),
        "fresh": (fresh := summary.get("fresh"))
        and f"{estimate_text(fresh, costs)}, from {fresh['steps']:,} more steps",
        **_exact_lines(summary),
        "converged": summary["finished"],
        "seeding": summary["repeatable"] is False
        and "the simulator ignores its seed, so the run is not repeatable",
        "note": summary["message"],
    }
    for label, text in lines.items():
        if text:
            print(f"  {label:<11}{cell(text)}")


def print_answers(answers: list[dict[str, Any]], costs: bool, as_json: bool) -> None:
    if as_json:
        print_json(answers)
        return
    sign = -1 if costs else 1

    def value_cells(row: Mapping[str, Any]) -> list[float]:
        return [sign * row["value"] + 0.0, _margin(*row["interval"])]

    print(f"{answers[0]['estimator']} on {answers[0]['episodes']:,} episodes, with 95% intervals")
    checked = "fresh" in answers[0]
    print_table(
        [
            "parameters",
            "cost" if costs else "reward",
            "±",
            *["fresh", "±"] * checked,
            "ESS",
            "tail",
            "reliable",
        ],
        (
            [
                row["parameters"],
                *value_cells(row),
                *(value_cells(row["fresh"]) if checked else ()),
                round(row["ess"]),
                round(row["tail"], 2),
                "yes" if row["reliable"] else f"no: {row['reason']}",
            ]
            for row in answers
        ),
    )


def estimate_text(row: Mapping[str, Any], costs: bool) -> str:
    """The value with its 95% interval and its effective sample size."""
    if row.get("estimate") is None:
        return ""
    low, high = row["interval"]
    margin = "?" if low is None or high is None else cell(_margin(low, high))
    mark = "" if row["reliable"] else ", unreliable"
    return f"{amount(row['estimate'], costs)} ± {margin} (ESS {row['ess']:,.0f}{mark})"


def amount(reward: float, costs: bool) -> str:
    return f"cost {cell(-reward)}" if costs else f"reward {cell(reward)}"


def _margin(low: float, high: float) -> float:
    return float(f"{(high - low) / 2:.3g}")


def _exact_lines(summary: Mapping[str, Any]) -> dict[str, str]:
    optimum, exact, costs = summary["optimum"], summary.get("exact"), summary["costs"]
    lines = {} if exact is None else {"exact": amount(exact, costs)}
    if optimum:
        where = f"at {cell(optimum['parameters'])}" if optimum["parameters"] else "over all policies"
        lines["optimum"] = f"{amount(optimum['value'], costs)} {where}"
        if exact is not None and optimum["value"]:
            lines["exact"] += f", {(optimum['value'] - exact) / abs(optimum['value']):.3%} from the optimum"
    return lines
