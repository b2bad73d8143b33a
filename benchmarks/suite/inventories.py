"""How much to order."""

import dataclasses

import numpy as np
from scipy import optimize, stats

from benchmarks.suite.finite import tabulate
from benchmarks.suite.sampled import Sampled, box


def lost_sales(demand, penalty):
    """Zipkin (2008): orders take two periods, demand is Poisson, and a unit held costs 1 a period."""

    def move(state, order, asked):
        stock, due = state
        left = np.maximum(stock - asked, 0)
        return (left + due, order), -left - penalty * np.maximum(asked - stock, 0), False

    return tabulate(
        move,
        sizes=(51, 15),
        actions=15,
        odds=stats.poisson.pmf(range(26), demand),
        start=(5, 5),
        observe=lambda stock, due: (1.0 * stock, 1.0 * due),
        steps=100,
    )


def newsvendor(demand, penalty):
    """A year of weekly orders of 0 to 200, in packs of two. What is left is kept, at 1 a unit."""
    pack = 2.0

    def move(state, order, asked):
        surplus = state[0] + order - asked
        return (surplus,), -pack * np.maximum(surplus, -penalty * surplus), False

    return tabulate(
        move,
        sizes=(201,),
        actions=101,
        quantities=pack * np.arange(101),
        odds=stats.norm.pdf(pack * np.arange(121), demand, demand / 4),
        start=(0,),
        observe=lambda stock: (pack * stock,),
        steps=52,
    )


def perishables(demand, shortage, waste):
    """A blood bank's platelets keep for three days, and the oldest are used first. A unit costs 150."""

    def move(state, fresh, asked):
        oldest, older = state
        after_oldest = np.maximum(asked - oldest, 0)
        after_older = np.maximum(after_oldest - older, 0)
        cost = (
            150 * fresh
            + waste * np.maximum(oldest - asked, 0)
            + shortage * np.maximum(after_older - fresh, 0)
        )
        return (older - after_oldest, fresh - after_older), -cost, False

    return tabulate(
        move,
        sizes=(17, 17),
        actions=17,
        odds=stats.nbinom.pmf(range(31), demand, 0.5),  # The variance is twice the mean.
        start=(0, 0),
        observe=lambda oldest, older: (1.0 * oldest, 1.0 * older),
        steps=60,
    )


def supply_chain(demand, penalty):
    """A factory, a depot and a shop, with backorders. Orders go up to 3,200; good ones are near `demand`."""
    holding = np.array([0.5, 1.0, 2.0])
    room = 5 * demand

    def move(stocks, orders, rng):
        shipped = np.minimum(orders[:, 1:], stocks[:, :2])
        asked = rng.gamma(9.0, demand / 9.0, len(stocks))
        left = stocks - np.column_stack([shipped, asked])
        cost = np.maximum(left, 0) @ holding + penalty * np.maximum(-left[:, 2], 0)
        return np.clip(left + np.column_stack([orders[:, 0], shipped]), -room, room), -cost, False

    def base_stock(levels):
        """Each stage tops up all the stock from itself to the shop: optimal, by Clark and Scarf (1960)."""
        return lambda stocks: levels - stocks[:, ::-1].cumsum(axis=1)[:, ::-1]

    chain = Sampled(lambda count, rng: np.full((count, 3), demand), move, None, box([0] * 3, [3200] * 3), 30)
    found = optimize.minimize(
        lambda levels: -chain.value_of(base_stock(levels)),
        demand * np.array([4.5, 3.5, 2.5]),
        method="Nelder-Mead",
        options={"xatol": 0.1, "fatol": 0.1},
    )
    return dataclasses.replace(chain, best=base_stock(found.x))
