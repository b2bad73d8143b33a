"""What a store is worth for a new question, and whether the intervals of gains and of such answers cover."""

import functools
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy import stats

import isac_dist as isac
from benchmarks.common import Row
from benchmarks.rules import service
from benchmarks.rules.case import CLOSE_ENOUGH, SEEDS

EPISODES = 200
DAYS, SPACE, LOTS = 30, 30, 8
JUDGED = range(10**6, 10**6 + 400)
RULE = {key: service.FILL_RATE.options[key] for key in ("problem", "policy", "vary")}


def stockroom(rng, decide, record):
    """For a learned policy, which orders lots of three."""
    stock = 5
    for demand in rng.poisson(4, DAYS).tolist():
        lots = decide(stock, actions=LOTS)
        stock = min(stock + 3 * lots, SPACE)
        sold = min(stock, demand)
        stock -= sold
        record(held=stock, orders=lots > 0, rent=0, sold=sold, demand=demand)


def objective(price):
    return f"held + {price} * orders + rent + 10 * (demand - sold)"


def policy_cost(run, price):
    """Exactly, by following the distribution of the stock."""
    stocks, demands = np.arange(SPACE + 1), np.arange(40)
    chances = run.policy.probabilities(stocks[:, None])[:, :, None] * stats.poisson.pmf(demands, 4)
    left = np.minimum(stocks[:, None] + 3 * np.arange(LOTS), SPACE)[:, :, None] - demands
    costs = left.clip(0) + 10 * (-left).clip(0) + price * (np.arange(LOTS) > 0)[:, None]
    present, total = np.eye(SPACE + 1)[5], 0.0
    for _ in range(DAYS):
        odds = present[:, None, None] * chances
        total += np.sum(odds * costs)
        present = np.bincount(left.clip(0).ravel(), odds.ravel(), SPACE + 1)
    return total


@functools.cache
def settings_cost(parameters, price, demand=20):
    t = service.FILL_RATE.totals(parameters, JUDGED, demand=demand)
    return np.mean(t["held"] + price * t["orders"] + t["rent"] + 10 * (t["demand"] - t["sold"]))


def rule_cost(run, price):
    return settings_cost(tuple(run.parameters), price)


def covered(value, truth):
    """NaN if it is not called reliable."""
    return float(value["interval"][0] <= truth <= value["interval"][1]) if value["reliable"] else np.nan


def repriced(options, cost, price, seed):
    """At the doubled price: the costs of the source, its heir and a new run; and whether the value covers."""
    with tempfile.TemporaryDirectory() as folder:
        shared = {
            "store": Path(folder, "isac.db"),
            "seed": seed,
            "episodes": EPISODES,
            "fresh": 0,
            "workers": 0,
        }
        source, anew = (isac.optimize(**options, minimize=objective(p), **shared) for p in (price, 2 * price))
        heir = isac.optimize(source=source, minimize=objective(2 * price), episodes=0)
        costs = [cost(run, 2 * price) for run in (source, heir, anew)]
        return *costs, covered(heir.summary()["value"], -costs[1])


def busier(seed):
    """After demand rises by a tenth: the courses of a warm start and of a cold one."""
    with tempfile.TemporaryDirectory() as folder:
        shared = {"store": Path(folder, "isac.db"), "minimize": objective(64), "fresh": 0, "workers": 0}
        source = isac.optimize(**RULE, seed=seed, episodes=EPISODES // 4, **shared)
        shared |= {"arg": {"demand": 22}, "seed": seed + 1000, "episodes": EPISODES // 4}
        runs = isac.optimize(source=source, **shared), isac.optimize(**RULE, **shared)
        return [
            [(row["episodes"], settings_cost(tuple(row["parameters"]), 64, 22)) for row in run.history()]
            for run in runs
        ]


def gain_covers(seed):
    """On a black box whose noise is skewed, and differs with the settings."""
    with tempfile.TemporaryDirectory() as folder:
        options = {key: service.TWO_LIMITS.options[key] for key in ("problem", "vary", "minimize")}
        run = isac.optimize(
            **options, seed=seed, episodes=8, fresh=20, workers=0, store=Path(folder, "isac.db")
        )
        gain = service.exact_bakery(40.0, 40.0)[0] - service.exact_bakery(**run.best)[0]
        return covered(run.summary()["gain"], gain)


def coverage_row(work, flags):
    reliable = [flag for flag in flags if not np.isnan(flag)]
    return Row(
        work, np.mean(reliable or np.nan), at_least=0.9, source=f"{len(reliable)} of {len(flags)} reliable"
    )


def measure():
    with ProcessPoolExecutor() as pool:
        for kind, *case in (
            ("a rule", RULE, rule_cost, 100),
            ("a policy", {"problem": stockroom}, policy_cost, 12),
        ):
            source, heir, anew, flags = np.transpose(
                list(pool.map(functools.partial(repriced, *case), SEEDS))
            )
            share = np.sum(source - heir) / np.sum(source - anew)
            gained = f"a new run gains {np.mean(source - anew) / np.mean(source):.1%}"
            yield Row(f"{kind}, price doubled: share of a new run's gain", share, at_least=0.8, source=gained)
            yield Row(f"{kind}: seeds no worse than the source", np.mean(heir <= source), at_least=0.95)
            yield coverage_row(f"{kind}: coverage without simulation", flags)

        courses = list(pool.map(busier, SEEDS))
        best = min(cost for pair in courses for course in pair for _, cost in course)
        enough = best + CLOSE_ENOUGH * (settings_cost(tuple(service.FILL_RATE.start), 64, 22) - best)

        def arrival(course):
            late = [place for place, (_, cost) in enumerate(course) if cost > enough]
            return [*(count for count, _ in course), np.inf][max(late, default=-1) + 1]

        warm, cold = np.median([list(map(arrival, pair)) for pair in courses], axis=0)
        yield Row(
            "demand up a tenth: replications from a source", warm, at_most=cold / 2, source=f"cold: {cold:g}"
        )
        yield coverage_row("coverage of paired gains", list(pool.map(gain_covers, range(5 * len(SEEDS)))))
