"""Models with service levels or risk. Four have closed forms, which are the functions named `exact_…`."""

import bisect
import collections
import heapq

import numpy as np
from scipy import stats

from benchmarks.rules.case import Constrained
from benchmarks.rules.loops import reorder


def cvar(values, level):
    worst = np.sort(values)[::-1]
    weights = np.clip((1 - level) * len(worst) - np.arange(len(worst)), 0, 1)
    return weights @ worst / weights.sum()


def store(rng, decide, record, shelves=2, demand=20):
    stock = 50
    for wanted in rng.poisson(demand, 100).tolist():
        order = decide(stock)
        stock = min(stock + order, 100 * shelves)
        sold = min(stock, wanted)
        stock -= sold
        record(held=stock, orders=order > 0, rent=15 * shelves, sold=sold, demand=wanted)


FILL_RATE = Constrained(
    store,
    reorder,
    "held + 64 * orders + rent",
    ["sold / demand >= 0.95"],
    lambda t: ((t["held"] + 64 * t["orders"] + t["rent"]).mean(), 0.95 - t["sold"].sum() / t["demand"].sum()),
    s=(0, 150),
    S=(0, 300),
    shelves=(1, 3),
)


def hedge(rng, fixed=10.0, reserve=10.0):
    """Fuel for a week: some at a fixed price, an option on some more, and the rest at the day's price."""
    price = rng.normal(50, 12)
    return {"bill": 56 * fixed + reserve * (7 + min(price, 52)) + (100 - fixed - reserve) * price}


def exact_hedge(fixed, reserve):
    prices = 50 + 12 * stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    bills = 56 * fixed + reserve * (7 + np.minimum(prices, 52)) + (100 - fixed - reserve) * prices
    return cvar(bills, 0.9), bills.mean() - 5300


WORST_WEEKS = Constrained(
    hedge,
    None,
    "cvar(bill, 0.9)",
    ["bill <= 5300"],
    lambda t: (cvar(t["bill"], 0.9), t["bill"].mean() - 5300),
    exact_hedge,
    fixed=(0.0, 50.0),
    reserve=(0.0, 50.0),
)

_WEIGHTS = np.array([1.0, 2.0, 3.0, 5.0])


def line(rng, speeds=(3.0,) * 4):
    """Twenty jobs pass four stations. Speed costs more at the later ones."""
    return {"spent": _WEIGHTS @ speeds, "delay": np.sum(rng.gamma(20, 1 / 20, 4) / speeds)}


LEAD_TIME = Constrained(
    line,
    None,
    "spent",
    ["delay <= 2"],
    lambda t: (t["spent"].mean(), t["delay"].mean() - 2),
    lambda speeds: (_WEIGHTS @ speeds, np.sum(1 / np.array(speeds)) - 2),
    speeds=(0.5, 6.0),
)


def ward(rng, beds=70.0, agency=10.0):
    """Agency beds are paid only when they are used."""
    patients = rng.normal(50, 8)
    called = np.clip(patients - beds, 0, agency)
    return {"cost": 10 * beds + 2 * agency + 30 * called, "over": patients - beds - agency}


def exact_ward(beds, agency):
    def excess(level):
        z = (level - 50) / 8
        return 8 * (stats.norm.pdf(z) - z * stats.norm.sf(z))

    cost = 10 * beds + 2 * agency + 30 * (excess(beds) - excess(beds + agency))
    return cost, stats.norm.ppf(0.9, 50, 8) - beds - agency


NINE_NIGHTS_IN_TEN = Constrained(
    ward,
    None,
    "cost",
    ["quantile(over, 0.9) <= 0"],
    lambda t: (t["cost"].mean(), np.quantile(t["over"], 0.9)),
    exact_ward,
    beds=(20.0, 90.0),
    agency=(0.0, 30.0),
)


def bakery(rng, bread=40.0, cake=40.0):
    """For twenty days."""
    demands = rng.gamma(9, [5, 3], (20, 2))
    sold = np.minimum(demands, [bread, cake]).mean(axis=0)
    loss = 2 * bread + 6 * cake - sold @ [5, 12]
    return {"loss": loss, "stale": bread + cake - sold.sum(), "oven": bread + 2 * cake}


def exact_bakery(bread, cake):
    baked, scales = np.array([bread, cake]), np.array([5, 3])
    sold = 9 * scales * stats.gamma.cdf(baked / scales, 10) + baked * stats.gamma.sf(baked / scales, 9)
    return baked @ [2, 6] - sold @ [5, 12], np.sum(baked - sold) - 6, bread + 2 * cake - 85


TWO_LIMITS = Constrained(
    bakery,
    None,
    "loss",
    ["stale <= 6", "oven <= 85"],
    lambda t: (t["loss"].mean(), t["stale"].mean() - 6, t["oven"].mean() - 85),
    exact_bakery,
    bread=(0.0, 100.0),
    cake=(0.0, 60.0),
)


def admit(waiting, limit=15):
    return int(waiting < limit)


def counter(rng, decide, record, speed=0.6):
    """In each minute a customer may come, and one may be served."""
    waiting = 0
    for comes, luck in zip((rng.random(200) < 0.4).tolist(), rng.random(200).tolist(), strict=True):
        joins = comes and decide(waiting, actions=2)
        waiting = max(waiting + joins - (luck < speed), 0)
        record(came=comes, joined=joins, waited=waiting, wage=speed)


def _best_counter():
    """By a grid, since a search from the start does not reach the low limits."""
    grid = [(limit, speed) for limit in (1, 2, 3) for speed in np.linspace(0.5, 0.75, 41).tolist()]
    return min(grid, key=lambda point: (not SHORT_WAITS.is_feasible(point), SHORT_WAITS.judged(point)[0]))


SHORT_WAITS = Constrained(
    counter,
    admit,
    "10 * wage + 8 * (came - joined)",
    ["waited / joined <= 0.8"],
    lambda t: (
        (10 * t["wage"] + 8 * (t["came"] - t["joined"])).mean(),
        t["waited"].sum() / t["joined"].sum() - 0.8,
    ),
    exact=_best_counter,
    limit=(1, 20),
    speed=(0.3, 0.9),
)


def helpline(rng, decide, record, agents=9, speed=1.0):
    """Callers who are not admitted go to an outside centre. With too few agents, waits explode."""
    free = [0.0] * agents
    answers = collections.deque()
    for now, length in zip(rng.exponential(0.2, 150).cumsum(), rng.exponential(1, 150), strict=True):
        while answers and answers[0] <= now:
            answers.popleft()
        if decide(len(answers), actions=2):
            answers.append(max(free[0], now))
            heapq.heapreplace(free, answers[-1] + length / speed)
            record(waited=answers[-1] - now, passed_on=0)
        else:
            record(passed_on=1)
    record(wages=75 * agents * (1 + speed**2) / 2)


def _best_helpline():
    """Each low limit at its slowest feasible speed. A search from the start does not reach them."""
    speeds = np.linspace(0.5, 1.5, 256).tolist()

    def slowest(*own):
        place = bisect.bisect(speeds, False, key=lambda speed: WORST_WAITS.is_feasible((*own, speed)))
        return *own, speeds[min(place, len(speeds) - 1)]

    points = [slowest(limit, agents) for limit in (2, 3, 4) for agents in (5, 6, 7)]
    return min(filter(WORST_WAITS.is_feasible, points), key=lambda point: WORST_WAITS.judged(point)[0])


WORST_WAITS = Constrained(
    helpline,
    admit,
    "wages + 6 * passed_on",
    ["cvar(waited, 0.8) <= 20"],
    lambda t: ((t["wages"] + 6 * t["passed_on"]).mean(), cvar(t["waited"], 0.8) - 20),
    exact=_best_helpline,
    limit=(1, 30),
    agents=(1, 15),
    speed=(0.5, 1.5),
)
