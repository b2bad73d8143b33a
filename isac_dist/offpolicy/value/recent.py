"""The estimate in a row of a run's history: of the policy that an update starts from."""

import math

import numpy as np
from scipy.special import chdtri

from isac_dist.core.arrays import Array
from isac_dist.core.description import ProblemFacts
from isac_dist.core.episodes import Episodes
from isac_dist.offpolicy.sample import Sample, Source
from isac_dist.offpolicy.step_mixture import Behaviours
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.evaluator import Evaluator
from isac_dist.offpolicy.window import Window

# These bound what a row costs, however long the run grows.
_BATCHES = 10
_STEPS = 100_000
_FEW_PARAMETERS = 3  # For more, the allowance for fitting takes back most of what earlier batches give.


def recent_value(
    window: Window, new: int, parameters: Array, description: ProblemFacts, gamma: float
) -> Answer:
    """The policy was fitted to all but the window's `new` last episodes, which alone can judge it fairly.

    A policy of very few parameters can hardly fit its episodes' luck. It is judged on the earlier ones too,
    with Scheffé's wider interval, which holds at all parameters at once and so also at the fitted ones.
    """
    episodes = window.episodes
    size = window.policy.size
    first_new = max(len(episodes) - new, 0)
    affordable = int(np.searchsorted(episodes.offsets, episodes.steps - _STEPS))
    first = min(max(len(episodes) - _BATCHES * new, affordable), first_new)
    first_judged = first if size <= _FEW_PARAMETERS else first_new
    behaviours = Behaviours()

    def source(part: Episodes) -> Source:
        played = {version: window.parameters[version] for version in np.unique(part.policies).tolist()}
        return Source(part, 0, behaviours.of(window.policy, played), window.starts)

    sample = Sample([source(episodes.part(first_judged, len(episodes)))], description, gamma)
    background = [source(episodes.part(first, first_judged))] if first < first_judged else []
    answer = Evaluator(sample, window.policy, background=background).answer(parameters)
    if first_judged == first_new:
        return answer
    return answer._replace(margin=answer.margin * math.sqrt(chdtri(size + 1, 0.05) / chdtri(1, 0.05)))
