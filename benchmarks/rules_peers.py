"""Remakes the tuners' results, which `rules_…` and `service_…` read. They are kept for `ISAC_RUNS=5`."""

from benchmarks.common import ask_peer
from benchmarks.rules import trials
from benchmarks.rules.cases import CASES


def measure():
    ask_peer(trials.python(), "tuners", *CASES)
    return []
