"""The default learner on the half of the suite that may be used for tuning, with all its defaults.

ISAC_RUNS sets the seeds, and ISAC_STEPS and ISAC_EPISODES the budget.
"""

from benchmarks.suite import trials
from benchmarks.suite.catalogue import FOR_TUNING


def measure():
    return trials.rows(FOR_TUNING)
