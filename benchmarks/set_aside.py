"""`families` on the half that is set aside. It is for the record: count each run in docs/benchmarks.md."""

from benchmarks.suite import peers, trials
from benchmarks.suite.catalogue import SET_ASIDE


def measure():
    for family, row in zip(SET_ASIDE, trials.rows(SET_ASIDE), strict=True):
        best = peers.best(family.name)
        yield row._replace(source=f"{row.source}; {best.describe() if best else 'no peer was run'}")
