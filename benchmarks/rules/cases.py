"""The cases, in halves that were fixed before any tuning.

`python -m benchmarks.rules.cases NAME...` finds their optima again.
"""

import json
import sys

import numpy as np
from scipy.stats import norm

from benchmarks.rules import events, loops, service
from benchmarks.rules.case import OPTIMA, Case
from benchmarks.rules.simopt import black_box


def _best_prices():
    """By relative value iteration. The best price is 30 more than what the unit is worth if it is kept."""
    stocks = np.arange(21)
    values = np.zeros(21)
    for _ in range(2000):
        later = 0.7 * values + 0.3 * values[np.minimum(stocks + 1, 20)]
        prices = np.clip(30 + np.diff(later), 5, 100)
        values = later - 0.15 * stocks + np.append(0, np.exp(-prices / 30) * (prices - np.diff(later)))
        values -= values[0]
    return prices


FOR_TUNING = (
    Case(loops.shop, loops.reorder, s=(0, 150), S=(0, 300), shelves=(1, 3)),
    Case(loops.lost_sales, loops.capped_base_stock, level=(0, 60), cap=(1, 30)),
    Case(loops.ore, loops.trade, buy_below=(50.0, 110.0), sell_above=(80.0, 150.0), lot=(1.0, 30.0)),
    Case(events.call_centre, events.overflow, limit=(1, 30), agents=(1, 15)),
    Case(loops.showroom, loops.price_list, _best_prices, prices=(5.0, 100.0)),
)
SET_ASIDE = (
    Case(loops.two_suppliers, loops.dual_index, fast_level=(0, 40), slow_level=(10, 80)),
    Case(loops.gearbox, loops.service_at, limit=(5.0, 120.0)),
    Case(events.clinic, events.turn_away, limit=(1, 40), doctors=(1, 10)),
    Case(events.workshop, events.send_out, limit=(1, 12), fitters=(1, 8)),
    Case(loops.bakeries, loops.bake, lambda: loops.BAKERS * (1 + norm.ppf(0.75) / 5), loaves=(0.0, 120.0)),
)
SIMOPT_FOR_TUNING = (
    black_box("CNTNEWS-1", (0.0,), (0.0, 1.0)),
    black_box("PARAMESTI-1", (1.0, 1.0), (0.1, 10.0)),
    black_box("SSCONT-1", (600.0, 600.0), (0.0, 2000.0)),
    black_box("SAN-1", (8.0,) * 13, (0.01, 10.0)),
)
SIMOPT_SET_ASIDE = (
    black_box("DUALSOURCING-1", (50, 80), (0, 150)),
    black_box("IRONORECONT-1", (80.0, 40.0, 100.0), (0.0, 200.0)),
    black_box("DYNAMNEWS-1", (3.0,) * 10, (0.0, 10.0)),
    black_box("FIXEDSAN-1", (10.0,) * 13, (0.01, 20.0)),
)
SERVICE_FOR_TUNING = service.FILL_RATE, service.WORST_WEEKS, service.LEAD_TIME, service.WORST_WAITS
SERVICE_SET_ASIDE = service.NINE_NIGHTS_IN_TEN, service.TWO_LIMITS, service.SHORT_WAITS

ALL_FOR_TUNING = FOR_TUNING + SIMOPT_FOR_TUNING + SERVICE_FOR_TUNING
ALL_SET_ASIDE = SET_ASIDE + SIMOPT_SET_ASIDE + SERVICE_SET_ASIDE
"""Never choose a design or a constant by these. docs/benchmarks.md counts the runs on them."""
CASES = {case.name: case for case in ALL_FOR_TUNING + ALL_SET_ASIDE}

if __name__ == "__main__":
    for name in sys.argv[1:]:
        found = {name: CASES[name].optimum()}
        OPTIMA.write_text(json.dumps(json.loads(OPTIMA.read_text()) | found, indent=1) + "\n")
