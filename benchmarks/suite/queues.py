"""Whom to admit, and where to send them. A step is one event of the uniformised chain."""

import numpy as np

from benchmarks.suite.finite import tabulate


def servers(load, wage):
    """Hire 1 to 12 servers at the first step. After that, actions 0 and 1 refuse or admit the next arrival.

    Event 0 is an arrival, worth 20, and event k the end of server k's work. Each customer costs 0.1 a step.
    """

    def move(state, action, event):
        hired, present = state
        admitted = (hired > 0) & (event == 0) & (action == 1) & (present < 24)
        served = (event > 0) & (event <= np.minimum(hired, present))
        reward = 20.0 * served - wage * hired - 0.1 * present
        return (np.where(hired == 0, action + 1, hired), present + admitted - served), reward, False

    return tabulate(
        move,
        sizes=(13, 25),
        actions=12,
        allow=lambda state, action: (state[0] == 0) | (action < 2),
        odds=[load, *[1] * 12],
        start=(0, 0),
        observe=lambda hired, present: (1.0 * hired, 1.0 * present),
        steps=150,
    )


def routing(utilisation, slow_share):
    """Send each arrival to the fast queue or the slow one. Waiting costs 1 a step, and an overflow 100."""
    places = 15

    def move(state, to_slow, event):
        fast, slow = state
        fast = fast + (event == 0) * (1 - to_slow) - (event == 1)
        slow = slow + (event == 0) * to_slow - (event == 2)
        return (fast, slow), -1.0 * sum(state) - 100 * (np.maximum(fast, slow) > places), False

    return tabulate(
        move,
        sizes=(places + 1, places + 1),
        actions=2,
        odds=[utilisation, 1 - slow_share, slow_share],
        start=(0, 0),
        observe=lambda fast, slow: (1.0 * fast, 1.0 * slow),
        steps=200,
    )
