"""The default learner on some cases, beside the best of the tuners in benchmarks/peers/tuners.json."""

import json
import math

import numpy as np

from benchmarks.common import ROOT, Row, ask_peer, peer_python

REQUIREMENTS = str(ROOT), "optuna", "torch", "cma", "Py-BOBYQA", "simoptlib", "simpy", "ciw"


def python():
    return peer_python("tuners", *REQUIREMENTS)


def medians(verdicts):
    """Of the arrivals and of the last regrets. A result that is infeasible counts as the worst."""
    return tuple(
        np.median([(arrival, regret if is_met else math.inf) for arrival, regret, is_met in verdicts], axis=0)
    )


def describe(verdicts):
    infeasible = sum(not is_met for _, _, is_met in verdicts)
    return f"regret {medians(verdicts)[1]:.1%}" + f", {infeasible} of {len(verdicts)} infeasible" * bool(
        infeasible
    )


def rows(cases):
    stored = json.loads((ROOT / "benchmarks/peers/tuners.json").read_text())
    for case, own in zip(
        cases, ask_peer(python(), "own_search", *(case.name for case in cases)), strict=True
    ):
        peers = stored[case.name]
        best, tpe = (
            min(names, key=lambda name: medians(peers[name])) for names in (peers, _named("TPE", peers))
        )
        theirs = medians(peers[best])[0]
        others = (
            f"{name}: {medians(peers[name])[0]:g}, {describe(peers[name])}"
            for name in dict.fromkeys([best, tpe])
        )
        target = theirs / 2 if math.isfinite(theirs) else None
        yield Row(
            f"{case.name}: median replications",
            medians(own)[0],
            at_most=target,
            source="; ".join([describe(own), *others]),
        )


def _named(prefix, peers):
    return [name for name in peers if name.startswith(prefix)]
