"""Replications until a rule's numbers are right, on the half of the models that may be used for tuning."""

from benchmarks.rules import trials
from benchmarks.rules.cases import FOR_TUNING, SIMOPT_FOR_TUNING


def measure():
    return trials.rows(FOR_TUNING + SIMOPT_FOR_TUNING)
