"""`families` on the half that is set aside. It is for the record: count each run in docs/benchmarks.md."""

from benchmarks.suite import trials
from benchmarks.suite.catalogue import SET_ASIDE


def measure():
    return trials.rows(SET_ASIDE)
