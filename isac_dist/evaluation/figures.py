"""The metrics and the constraints of a policy, by whatever estimates their values."""

from collections.abc import Callable, Iterable
from typing import cast

from isac_dist.core.formulas import Constraint, Formula
from isac_dist.core.measures import Totals
from isac_dist.core.results import ConstraintValue, Figures
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.own import own_value

type Estimate = Callable[[Formula | str], Answer]
"""From a formula, or a metric's name."""


def figures(
    estimate: Estimate, names: Iterable[str], conditions: list[Constraint], doubt: str | None
) -> Figures:
    def judged(constraint: Constraint) -> ConstraintValue:
        slack = estimate(constraint.slack)
        holds = True if slack.value >= slack.margin else False if slack.value < -slack.margin else None
        shown = estimate(constraint.quantity).doubted(doubt).as_json()
        return cast(ConstraintValue, {"constraint": constraint.text, **shown, "holds": holds})

    metrics = {name: estimate(name).doubted(doubt).as_json() for name in names}
    return {"metrics": metrics, "constraints": list(map(judged, conditions))}


def from_own(totals: Totals) -> Estimate:
    return lambda subject: own_value(totals.measure(subject))


def from_nothing(reason: str) -> Estimate:
    return lambda _: Answer.unknown(reason)
