"""The queue of Williams, Fisher and Willsky (Eq. 20 to 23): empty it cheaply, slowly or at a price."""

import numpy as np
from gymnasium.spaces import Discrete

from isac_dist.problems.exact import TabularModel
from isac_dist.problems.simulator import Simulator

_PAPER = {"batch": 100, "window": 10_000, "step_size": 0.05, "lambda_": 1.0, "features": "powers:3"}


def queue(
    capacity: int = 100, slow: float = 0.2, fast: float = 0.5, price: float = 35.0, omega: float = 0.03
) -> Simulator:
    """The observation is the queue's length. Action 1 serves at the `fast` rate, for `price` a step."""
    if not (isinstance(capacity, int) and 1 <= capacity <= 2000):
        raise ValueError("capacity must be a whole number from 1 to 2000")
    if not all(0 < probability <= 1 for probability in (slow, fast, omega)):
        raise ValueError("slow, fast and omega must be above 0 and at most 1")
    rates = (float(slow), float(fast))

    def reset(rng: np.random.Generator) -> int:
        return min(rng.geometric(omega), capacity)

    def step(length: int, action: int, rng: np.random.Generator) -> tuple[int, float, bool]:
        cost = length + price * action
        length -= rng.random() < rates[action]
        return length, -cost, length == 0

    lengths = np.arange(capacity + 1)
    starts = np.concatenate([[0.0], omega * (1 - omega) ** lengths[:-1]])
    starts[-1] /= omega
    transitions = np.zeros((capacity + 1, 2, capacity + 1))
    transitions[lengths[1:], :, lengths[1:]] = 1 - np.array(rates)
    transitions[lengths[2:], :, lengths[1:-1]] = rates
    rewards = -(lengths[:, None] + price * np.arange(2.0)) * (lengths[:, None] > 0)
    return Simulator(
        reset,
        step,
        observation_space=Discrete(capacity + 1),
        action_space=Discrete(2),
        costs=True,
        starts=starts,
        defaults={"policy": "threshold", "isac": _PAPER, "is": _PAPER},
        exact=TabularModel(transitions, rewards, starts),
        compiled=True,
    )
