"""The one table of algorithms. Code elsewhere asks it what a run is like, and never tests a name.

A learner's class is imported only to be run, so that reading a store stays quick.
"""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

from isac_dist.core.errors import InputError, nearest

if TYPE_CHECKING:
    from isac_dist.learners.base import Learner, Task


class Algorithm(NamedTuple):
    learner: str | None = None
    """Its class, as module:name within this folder."""
    optimises: bool = False
    """Whether it fits a policy to its episodes, so that only others can judge that policy."""
    learns_values: bool = False
    """Whether its parameters are a critic's weights, and its own estimate is the run's value."""
    fixed_policies: str | None = None
    """The option that holds the parameters of its policies, if it changes none."""
    has_isac_critic: bool = False
    """Whether the estimator isac takes this run's features and λ, so that the two agree."""
    varies: bool = False
    """Whether it takes `--vary`."""


DEFAULT_ALGORITHM = "auto"
ALGORITHMS = {
    "auto": Algorithm("auto.dispatch:Auto", optimises=True, varies=True),
    "isac": Algorithm("gradient.learner:IsacLearner", optimises=True, has_isac_critic=True),
    "is": Algorithm("gradient.learner:GradientLearner", optimises=True),
    "td": Algorithm("td.learner:TdLearner", learns_values=True, fixed_policies="target"),
    "collect": Algorithm("collect:Collector", fixed_policies="behaviour", varies=True),
}


def algorithm(name: str | None) -> Algorithm:
    """An imported log has none, and is like an algorithm that does nothing."""
    return ALGORITHMS.get(name or DEFAULT_ALGORITHM, Algorithm())


def learner_class(name: str | None) -> type[Learner]:
    if not (place := algorithm(name).learner):
        raise InputError(f"unknown algorithm {name!r}.{nearest(str(name), ALGORITHMS)}")
    found: type[Learner] = pkgutil.resolve_name(f"{__package__}.{place}")
    return found


def make_learner(task: Task) -> Learner:
    return learner_class(task.options.algorithm).for_task(task)
