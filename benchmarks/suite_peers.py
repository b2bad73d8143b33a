"""Remakes benchmarks/peers/suite/results.json, in over an hour, and shows each family's best peer."""

from benchmarks.common import ROOT, Row, ask_peer, peer_python
from benchmarks.suite import peers
from benchmarks.suite.catalogue import SET_ASIDE

REQUIREMENTS = str(ROOT), "stable-baselines3", "cma", "noisyopt", "mo-gymnasium"


def measure():
    ask_peer(peer_python("suite", *REQUIREMENTS), "suite")
    for family in SET_ASIDE:
        best = peers.best(family.name)
        yield Row(f"{family.name}: median steps", best.arrival, source=best.describe())
