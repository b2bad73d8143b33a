"""Storage and maintenance."""

import numpy as np
from scipy import stats

from benchmarks.suite.finite import tabulate


def reservoir(inflow, seasonality):
    """Five years of monthly releases, in hm³. Rain falls in winter, and water is worth most in summer."""
    unit = 5.0
    capacity = 80
    winter = np.cos(2 * np.pi * np.arange(12) / 12)

    def odds(state, release):
        mean = inflow / unit * (1 + seasonality * winter[state[1]])
        return stats.gamma.pdf(np.arange(40) + 0.5, 4, scale=mean / 4)

    def move(state, release, rain):
        level, month = state
        released = np.minimum(release, level)
        level = level - released + rain
        income = 1000 * (1 - 0.5 * winter[month]) * np.sqrt(unit * released)
        return (level, (month + 1) % 12), income - 200 * unit * np.maximum(level - capacity, 0), False

    return tabulate(
        move,
        sizes=(capacity + 1, 12),
        actions=41,
        quantities=unit * np.arange(41),
        odds=odds,
        start=(capacity // 2, 0),
        observe=lambda level, month: (unit * level, 1.0 + month),
        steps=60,
    )


def engine(replacement, upkeep):
    """After Rust (1987): each month a bus runs 0, 5,000 or 10,000 miles, and action 1 replaces its engine."""

    def move(state, replace, run):
        mileage = state[0] * (1 - replace)
        return (mileage + run,), -replacement * replace - upkeep * mileage, False

    return tabulate(
        move,
        sizes=(90,),
        actions=2,
        odds=[0.35, 0.64, 0.01],
        start=np.arange(90) < 30,
        observe=lambda mileage: (5000.0 * mileage,),
        steps=120,
    )


def pump(flood, overhaul):
    """Run, service or overhaul it each week. The more it vibrates, the likelier is a costly flood."""

    def after(state, action):
        return np.choose(action, [state[0], np.maximum(state[0] - 2, 0), 0 * state[0]])

    def odds(state, action):
        risk = 0.0002 * 1.7 ** after(state, action)
        return np.concatenate([0.7 * (1 - risk), 0.3 * (1 - risk), risk], axis=-1)

    def move(state, action, event):
        floods = event == 2
        cost = np.array([0, 0.4 * overhaul, overhaul])[action] + flood * floods
        return (np.where(floods, 0, after(state, action) + event),), -cost, False

    return tabulate(
        move,
        sizes=(10,),
        actions=3,
        odds=odds,
        start=(0,),
        observe=lambda wear: (2.0 + 0.9 * wear,),
        steps=52,
    )
