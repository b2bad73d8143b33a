"""The peers' results on the suite, which `suite_peers` remakes."""

import json
import math
import statistics
from typing import NamedTuple

from benchmarks.common import ROOT

RESULTS = ROOT / "benchmarks/peers/suite/results.json"


class Peer(NamedTuple):
    """Medians over its seeds."""

    arrival: float
    regret: float
    steps: float
    name: str

    def describe(self):
        if math.isfinite(self.arrival):
            return f"{self.name} {self.arrival:,.0f}"
        return f"no peer arrives; {self.name} has {self.regret:.1%} after {self.steps:,.0f}"


def best(family):
    """The first to get there, or else the one that ends with the least regret. None if none was run."""
    peers = [
        Peer(
            statistics.median(math.inf if count is None else count for count in found["arrivals"]),
            statistics.median(found["regrets"]),
            statistics.median(found["steps"]),
            name,
        )
        for name, found in json.loads(RESULTS.read_text()).get(family, {}).items()
    ]
    return min(peers, default=None)
