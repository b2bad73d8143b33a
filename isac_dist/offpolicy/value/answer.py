"""A value as users are given it: with its interval, and any reason not to believe that."""

import math
from typing import NamedTuple

from scipy.special import stdtrit

from isac_dist.core.formulas import Formula
from isac_dist.core.results import Value

FEWEST_EPISODES = 20  # With fewer, the spread of the returns is itself a guess.
ENOUGH_ESS = 50.0  # Unequal weights need more: their spread is underestimated more often than not.
_IN_A_TAIL = 10  # Episodes that are expected beyond a quantile, below which intervals cover too seldom.


class Answer(NamedTuple):
    """`margin` is half a 95% interval. A number that the episodes cannot give is NaN."""

    value: float
    stderr: float
    margin: float
    ess: float
    tail: float
    reason: str | None

    @classmethod
    def unknown(cls, reason: str) -> Answer:
        return cls(math.nan, math.nan, math.nan, 0.0, 0.0, reason)

    @classmethod
    def from_stderr(cls, value: float, stderr: float, ess: float, episodes: int) -> Answer:
        """For a learner that keeps running sums, and so has no episodes to hand to `Evaluator`."""
        margin = math.nan
        if ess >= 2:
            margin = float(stdtrit(ess - 1, 0.975)) * stderr * math.sqrt(ess / (ess - 1))
        return cls(value, stderr, margin, ess, 0.0, too_few(ess, episodes))

    def doubted(self, reason: str | None) -> Answer:
        """The same, unreliable for this reason unless it already has one."""
        return self._replace(reason=self.reason or reason)

    def as_json(self) -> Value:
        """A number that is not finite becomes None."""
        return {
            "value": _finite(self.value),
            "stderr": _finite(self.stderr),
            "interval": [_finite(self.value - self.margin), _finite(self.value + self.margin)],
            "ess": self.ess,
            "tail": self.tail,
            "reliable": self.reason is None,
            "reason": self.reason,
        }


def too_few(ess: float, episodes: int) -> str | None:
    """Why so many independent episodes, with this effective sample size, give no interval to believe."""
    if episodes < FEWEST_EPISODES:
        return f"an interval needs {FEWEST_EPISODES} independent episodes, and there are {episodes}"
    # Weights that are nearly equal do no harm, however few the episodes.
    if ess < min(ENOUGH_ESS, max(0.8 * episodes, FEWEST_EPISODES)) - 1e-6:
        return f"poor overlap: the episodes are worth only {ess:.1f} of this policy's own"
    return None


def too_thin(formula: Formula | None, episodes: float) -> str | None:
    """Why so many independent episodes cannot show its tails."""
    for tail in formula.tails if formula else ():
        if episodes < (needed := round(_IN_A_TAIL / tail.rarity)):
            return f"{tail.kind} at {tail.level:g} needs {needed:,} independent episodes, not {episodes:,.0f}"
    return None


def _finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None
