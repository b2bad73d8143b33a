"""Pricing, booking, and when to stop."""

import math

import numpy as np
from scipy import stats

from benchmarks.suite.finite import tabulate


def pricing(shoppers, willingness):
    """Gallego and van Ryzin (1994): sell 25 coats in 12 weeks, at a weekly price of 20 to 300."""
    prices = np.linspace(20, 300, 141)

    def odds(state, price):
        return stats.poisson.pmf(np.arange(26), shoppers * np.exp(-prices[price] / willingness))

    def move(state, price, buyers):
        stock, week = state
        sold = np.minimum(stock, buyers)
        return (stock - sold, week + 1), prices[price] * sold, (week == 11) | (sold == stock)

    return tabulate(
        move,
        sizes=(26, 12),
        actions=len(prices),
        quantities=prices,
        odds=odds,
        start=(25, 0),
        observe=lambda stock, week: (1.0 * stock, 12.0 - week),
        steps=12,
    )


def booking(seats, top_fare):
    """Accept or refuse 60 requests for a flight. Cheap fares ask early, and a full flight must refuse."""
    fares = top_fare * np.array([0.2, 0.35, 0.6, 1.0])

    def odds(state, accept):
        lateness = state[1] / 60
        return (1 - lateness) * np.array([6, 3, 1, 0.2]) + lateness * np.array([2, 3, 3, 2])

    def move(state, accept, next_fare):
        free, period, fare = state
        return (free - accept, period + 1, next_fare), accept * fares[fare], period == 59

    return tabulate(
        move,
        sizes=(seats + 1, 60, 4),
        actions=2,
        allow=lambda state, accept: accept <= state[0],
        odds=odds,
        start=(seats, 0, 0),
        observe=lambda free, period, fare: (1.0 * free, 60.0 - period, fares[fare]),
        steps=60,
    )


def put(price, volatility):
    """Longstaff and Schwartz (2001): a strike of 40, interest of 6%, and 50 dates in a year.

    The price takes four binomial moves between dates. Action 1 exercises.
    """
    tick = volatility / math.sqrt(200)
    rise = (math.exp(0.06 / 200) - math.exp(-tick)) / (math.exp(tick) - math.exp(-tick))
    prices = price * np.exp(2 * tick * np.arange(-35, 36))  # Five standard deviations each way.

    def move(state, exercise, rises):
        level, date = state
        ends = (exercise == 1) | (date == 50)
        payoff = np.exp(-0.06 * date / 50) * np.maximum(40 - prices[level], 0)
        return (level + rises - 2, date + 1), ends * payoff, ends

    return tabulate(
        move,
        sizes=(len(prices), 51),
        actions=2,
        odds=stats.binom.pmf(range(5), 4, rise),
        start=(35, 0),
        observe=lambda level, date: (prices[level], 50.0 - date),
        steps=51,
    )


def house(worth, upkeep):
    """One lognormal offer a week, for 26 weeks. Waiting costs `upkeep`, and the last offer must be taken."""
    scores = np.linspace(-3, 3, 41)
    offers = worth * np.exp(0.08 * scores)
    odds = stats.norm.pdf(scores)

    def move(state, sell, next_offer):
        offer, week = state
        ends = (sell == 1) | (week == 25)
        return (next_offer, week + 1), np.where(ends, offers[offer], -upkeep), ends

    return tabulate(
        move,
        sizes=(len(offers), 26),
        actions=2,
        odds=odds,
        start=np.outer(odds, np.arange(26) == 0),
        observe=lambda offer, week: (offers[offer], 1.0 * week),
        steps=26,
    )
