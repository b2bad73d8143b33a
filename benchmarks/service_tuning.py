"""`rules_tuning` on the models with constraints."""

from benchmarks.rules import trials
from benchmarks.rules.cases import SERVICE_FOR_TUNING


def measure():
    return trials.rows(SERVICE_FOR_TUNING)
