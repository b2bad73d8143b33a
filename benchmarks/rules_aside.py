"""`rules_tuning` on the half that is set aside. Count each run of it in docs/benchmarks.md."""

from benchmarks.rules import trials
from benchmarks.rules.cases import SET_ASIDE, SIMOPT_SET_ASIDE


def measure():
    return trials.rows(SET_ASIDE + SIMOPT_SET_ASIDE)
