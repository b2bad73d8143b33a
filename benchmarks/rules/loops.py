"""Models that are plain loops. Each records a `cost`, and its rule's defaults are a plausible first guess."""

import math

import numpy as np


def reorder(stock, s=30, S=150):
    return S - stock if stock <= s else 0


def shop(rng, decide, record, shelves=2):
    stock = 50
    for demand in rng.poisson(20, 100).tolist():
        order = decide(stock)
        stock = min(stock + order, 60 * shelves)
        sold = min(stock, demand)
        stock -= sold
        record(cost=stock + 64 * (order > 0) + 15 * shelves + 10 * (demand - sold))


def capped_base_stock(stocks, level=30, cap=15):
    return max(min(level - sum(stocks), cap), 0)


def lost_sales(rng, decide, record):
    """An order arrives after two days."""
    stock, coming = 10, 5
    for demand in rng.poisson(5, 100).tolist():
        order = decide((stock, coming))
        left = max(stock - demand, 0)
        record(cost=left + 9 * max(demand - stock, 0))
        stock, coming = left + coming, order


def trade(seen, buy_below=70.0, sell_above=125.0, lot=4.0):
    price, stock = seen
    return -stock if price >= sell_above else min(lot, 30 - stock) if price <= buy_below else 0.0


def ore(rng, decide, record):
    """A price that reverts to 100. Buying moves it, and stock counts at the mean price."""
    price, stock = 100.0, 0.0
    for shock in rng.normal(0, 8, 100).tolist():
        bought = decide((price, stock))
        stock += bought
        record(cost=bought * (price - 100) + 0.6 * max(bought, 0) ** 2 + 0.8 * stock)
        price += 0.2 * (100 - price) + shock


def price_list(stock, prices=(40.0,) * 20):
    return prices[stock - 1]


def showroom(rng, decide, record):
    """Stock arrives by chance, and each day a shopper may pay the price for this much stock."""
    stock = 10
    for arrival, worth in zip(rng.random(200).tolist(), rng.exponential(30, 200).tolist(), strict=True):
        price = decide(max(stock, 1))
        sells = stock > 0 and worth > price
        record(cost=0.15 * stock - price * sells)
        stock = min(stock - sells + (arrival < 0.3), 20)


def dual_index(seen, fast_level=12, slow_level=45):
    stock, *coming = seen
    fast = max(fast_level - stock - coming[0], 0)
    return fast, max(slow_level - stock - sum(coming) - fast, 0)


def two_suppliers(rng, decide, record):
    """One delivers today at a premium, and the other in two days. Customers wait."""
    stock, soon, later = 10, 8, 8
    for demand in rng.poisson(10, 100).tolist():
        fast, slow = decide((stock, soon, later))
        stock += fast + soon - demand
        soon, later = later, slow
        record(cost=4 * fast + max(stock, 0) + 19 * max(-stock, 0))


def service_at(wear, limit=20.0):
    return int(wear >= limit)


def gearbox(rng, decide, record):
    """The chance of a breakdown grows with the wear."""
    wear = 0.0
    for strain, luck in zip(rng.gamma(2, 2, 150).tolist(), rng.random(150).tolist(), strict=True):
        services = decide(wear, actions=2)
        wear = strain + wear * (not services)
        breaks = luck < 1 / (1 + math.exp((80 - wear) / 7))
        record(cost=100 * services + 900 * breaks)
        wear *= not breaks


BAKERS = np.random.default_rng(1).uniform(20, 80, 50)


def bake(branch, loaves=(50.0,) * 50):
    return loaves[branch]


def bakeries(rng, decide, record):
    """Fifty branches, for two days. A lost sale costs three times what a stale loaf does."""
    for day in rng.normal(BAKERS, BAKERS / 5, (2, 50)).tolist():
        for branch, demand in enumerate(day):
            short = demand - decide(branch)
            record(cost=max(3 * short, -short))
