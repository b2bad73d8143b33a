"""An estimate of a policy's value, with what its gradient needs."""

from typing import NamedTuple

from isac_dist.core.arrays import Array


class Estimate(NamedTuple):
    """`sensitivity[i]` is the derivative of the value with respect to episode i's log-weight.

    Only the weights depend on the policy, so the gradient is Σᵢ sensitivity[i] ∇ log p(xᵢ).
    """

    value: float
    stderr: float
    ess: float
    sensitivity: Array
