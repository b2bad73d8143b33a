"""A number with its doubt."""

import math
from typing import Any, NamedTuple

from scipy.special import stdtrit

from isac_dist.arrays import Array

MIN_ESS = 10.0


class Estimate(NamedTuple):
    """`sensitivity[i]` is the derivative of the value with respect to episode i's log-weight.

    Only the weights depend on the policy, so the gradient is Σᵢ sensitivity[i] ∇ log p(xᵢ).
    """

    value: float
    stderr: float
    ess: float
    sensitivity: Array

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval from Student's t, with the effective sample size for its degrees of freedom."""
        if self.ess < 2:
            return -math.inf, math.inf
        half = float(stdtrit(self.ess - 1, 0.975)) * self.stderr * math.sqrt(self.ess / (self.ess - 1))
        return self.value - half, self.value + half

    def as_json(self) -> dict[str, Any]:
        """A number that is not finite becomes None."""
        value, stderr, low, high = (
            x if math.isfinite(x) else None for x in (self.value, self.stderr, *self.interval)
        )
        return {
            "estimate": value,
            "stderr": stderr,
            "interval": [low, high],
            "ess": self.ess,
            "reliable": not self.doubt,
        }

    @property
    def doubt(self) -> str | None:
        """Why the interval should not be believed, if there is a reason."""
        if self.ess < MIN_ESS - 1e-9:
            return f"the episodes are worth only {self.ess:.1f} of this policy's own"
        return None
