"""`rules_aside` on the models with constraints."""

from benchmarks.rules import trials
from benchmarks.rules.cases import SERVICE_SET_ASIDE


def measure():
    return trials.rows(SERVICE_SET_ASIDE)
