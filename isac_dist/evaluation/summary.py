"""A stored run's state and result, and the rows of its history, as users are given them."""

from typing import cast

from isac_dist.core.results import ConstraintValue, HistoryRow, Summary, Value
from isac_dist.core.variables import Variables
from isac_dist.storage.store import failures
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Iteration, RunRecord


def history_row(row: Iteration, variables: Variables) -> HistoryRow:
    """Without times, so that the histories of two runs with one seed are equal."""
    shown: HistoryRow = {
        "iteration": row.iteration,
        "episodes": row.episodes,
        "steps": row.steps,
        "parameters": row.parameters,
        "estimate": row.estimate,
        "stderr": row.stderr,
        "interval": [row.low, row.high],
        "ess": row.ess,
        "reliable": row.doubt is None,
        "doubt": row.doubt,
    }
    if variables:
        shown["best"] = variables.named(row.parameters)
    return shown


def summarise(reader: RunReader, record: RunRecord) -> Summary:
    # Under a lag, the update that ends a run is not its last.
    last = reader.latest(1 + record.options.get("lag", 0))[::-1]
    latest = next(iter(last), None)
    constraints = record.outcome.get("constraints") or [
        cast(ConstraintValue, {"constraint": text, **_no_value(record), "holds": None})
        for text in record.options.get("constraints") or ()
    ]
    summary: Summary = {
        "name": record.name,
        "status": record.status,
        "problem": record.problem,
        "algorithm": record.algorithm,
        "created": record.created,
        "message": record.message,
        "costs": record.description["costs"],
        "iteration": 0,
        "episodes": 0,
        "steps": 0,
        "parameters": record.options["initial"],
        "failures": failures.counts(reader)._asdict(),
        "value": record.outcome.get("value") or _no_value(record),
        "gain": record.outcome.get("gain") or _no_gain(record),
        "metrics": record.outcome.get("metrics", {}),
        "constraints": constraints,
        "feasible": _is_feasible(constraints, latest),
        "finished": next((row.finished for row in last if row.finished), None),
        "repeatable": record.description.get("repeatable"),
        "optimum": record.description["optimum"],
    }
    if variables := record.variables:
        summary["best"] = variables.named(summary["parameters"])
    if latest:
        summary.update(cast(Summary, history_row(latest, variables)))
    if not record.options.get("source"):
        summary["episodes"], summary["steps"] = reader.spent()
    if value := record.outcome.get("value"):  # It stands in for the last estimate, so that there is only one.
        summary |= {"estimate": value["value"], "stderr": value["stderr"], "interval": value["interval"]}
        summary |= {"ess": value["ess"], "reliable": value["reliable"], "doubt": value["reason"]}
    if "exact" in record.outcome:
        summary["exact"] = record.outcome["exact"]
    if "fresh" in record.outcome:
        summary["fresh"] = record.outcome["fresh"]
    if "baseline" in record.outcome:
        summary["baseline"] = record.outcome["baseline"]
    return summary


def _is_feasible(constraints: list[ConstraintValue], latest: Iteration | None) -> bool | None:
    """Where the check cannot tell, the learner may still know that it has found nothing feasible."""
    verdicts = [constraint["holds"] for constraint in constraints]
    if all(verdicts):
        return True
    return False if False in verdicts or (latest and latest.details.get("feasible") is False) else None


def _no_gain(record: RunRecord) -> Value:
    if record.options.get("baseline") is not None:
        return _no_value(record)
    return _no_value(record) | {"reason": "the run has no baseline; `isac evaluate --baseline` takes one"}


def _no_value(record: RunRecord) -> Value:
    reason = "the result has not been checked yet; a run does that as it ends, also after `isac resume`"
    if record.is_log:
        reason = "a log has no policy of its own; `isac evaluate --policy` values one"
    return {"value": None, "stderr": None, "interval": [None, None], "reliable": False, "reason": reason}
