"""The families, in two halves. The split was made before any learner was run on them, and does not change."""

import zlib

import numpy as np

from benchmarks.suite import borrowed, dials, inventories, mazes, plants, queues, selling

_ANY = (0, 2**31)


class Family:
    """A maker, and the range of each of its arguments. Two whole numbers mean whole numbers."""

    def __init__(self, make, **ranges):
        self.name = make.__name__
        self.make = make
        self._ranges = ranges

    def instance(self, seed):
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), seed])
        return self.make(**{name: _drawn(*ends, rng) for name, ends in self._ranges.items()})


def _drawn(low, high, rng):
    return int(rng.integers(low, high + 1)) if isinstance(low, int) else rng.uniform(low, high)


FOR_TUNING = (
    Family(inventories.lost_sales, demand=(4.0, 6.0), penalty=(4.0, 19.0)),
    Family(inventories.newsvendor, demand=(70.0, 120.0), penalty=(4.0, 12.0)),
    Family(inventories.supply_chain, demand=(15.0, 30.0), penalty=(8.0, 20.0)),
    Family(queues.servers, load=(3.0, 6.0), wage=(0.3, 0.6)),
    Family(selling.put, price=(36.0, 42.0), volatility=(0.2, 0.4)),
    Family(plants.engine, replacement=(8000.0, 20_000.0), upkeep=(20.0, 50.0)),
    Family(mazes.corridor, length=(3, 5)),
    Family(mazes.recipe, tastes=_ANY),
    Family(dials.follow, slope=(0.3, 0.9)),
    Family(dials.settings, layout=_ANY),
    Family(borrowed.taxi),
    Family(borrowed.mountain_car),
    Family(borrowed.deep_sea_treasure, fuel=(0.3, 1.0)),
)

SET_ASIDE = (
    Family(inventories.perishables, demand=(4.0, 7.0), shortage=(600.0, 1500.0), waste=(50.0, 300.0)),
    Family(queues.routing, utilisation=(0.7, 0.9), slow_share=(0.15, 0.35)),
    Family(selling.pricing, shoppers=(6.0, 12.0), willingness=(50.0, 90.0)),
    Family(selling.booking, seats=(12, 25), top_fare=(400.0, 1200.0)),
    Family(selling.house, worth=(250_000.0, 600_000.0), upkeep=(500.0, 2000.0)),
    Family(plants.reservoir, inflow=(40.0, 65.0), seasonality=(0.4, 0.8)),
    Family(plants.pump, flood=(30_000.0, 100_000.0), overhaul=(800.0, 2000.0)),
    Family(mazes.inspection, noise=(1.0, 2.0), repair=(50.0, 200.0)),
    Family(mazes.key_and_door, key_row=(0, 3), door_column=(0, 3), slip=(0.05, 0.25)),
    Family(dials.dosing, per_kilogram=(3.0, 4.5), ageing=(0.004, 0.012)),
    Family(dials.heating, layout=_ANY),
    Family(borrowed.fruit_tree, tastes=_ANY),
)
"""Never choose a design or a constant by these. docs/benchmarks.md counts the runs on them."""
