"""`--algorithm auto` learns a policy, searches settings, or does both, as the run's policy calls for."""

from isac_dist.learners.auto.joint import JointLearner
from isac_dist.learners.auto.learner import AutoLearner
from isac_dist.learners.auto.search.learner import SearchLearner
from isac_dist.learners.auto.settings import DEFAULTS, Settings
from isac_dist.learners.base import Learner, Task
from isac_dist.policies.adaptive import Adaptive
from isac_dist.policies.rules import Rule


class Auto(AutoLearner):
    @classmethod
    def for_task(cls, task: Task, settings: Settings = DEFAULTS) -> Learner:
        if isinstance(task.policy, Rule):
            return SearchLearner(task, settings)
        return (JointLearner if isinstance(task.policy, Adaptive) else AutoLearner)(task, settings)
