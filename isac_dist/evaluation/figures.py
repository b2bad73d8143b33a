"""The metrics and the constraints of a policy, by whatever estimates their values."""

from collections.abc import Callable, Iterable
from typing import cast

from isac_dist.core.formulas import Constraint, Formula
from isac_dist.core.measures import Totals
from isac_dist.core.results import ConstraintValue, Figures
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.own import own_value

_UNSEEN = 3  # The rule of three: what n episodes never met may still befall 3 in n.

type Estimate = Callable[[Formula | str], Answer]
"""From a formula, or a metric's name."""


def figures(
    estimate: Estimate, names: Iterable[str], conditions: list[Constraint], doubt: str | None
) -> Figures:
    def judged(constraint: Constraint) -> ConstraintValue:
        slack, quantity = estimate(constraint.slack), estimate(constraint.quantity)
        margin = slack.margin
        if constraint.quantity.is_linear and quantity.ess and _never_varied(quantity):
            margin = max(margin, _UNSEEN / quantity.ess)
        holds = True if slack.value >= margin else False if slack.value < -margin else None
        shown = quantity.doubted(doubt).as_json()
        return cast(ConstraintValue, {"constraint": constraint.text, **shown, "holds": holds})

    metrics = {name: estimate(name).doubted(doubt).as_json() for name in names}
    return {"metrics": metrics, "constraints": list(map(judged, conditions))}


def _never_varied(event: Answer) -> bool:
    """Whether it looks like an event that never or always happened."""
    return event.stderr < 1e-12 and round(event.value, 12) in (0, 1)


def from_own(totals: Totals) -> Estimate:
    return lambda subject: own_value(totals.measure(subject))


def from_nothing(reason: str) -> Estimate:
    return lambda _: Answer.unknown(reason)
