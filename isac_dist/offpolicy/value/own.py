"""A figure of a policy from its own episodes, and its gain over another that played on the same luck."""

import math

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.measures import Measure
from isac_dist.offpolicy.value import doubt
from isac_dist.offpolicy.value.answer import Answer, too_few, too_thin
from isac_dist.offpolicy.value.background import rare_variance


def own_value(measure: Measure, nearby: Measure | None = None) -> Answer:
    """From independent episodes. Those `nearby` may show rare values that these lack."""
    tangent = measure.tangent()
    samples = measure.samples(tangent)
    others = samples if nearby is None else np.append(samples, nearby.samples(tangent))
    if not np.isfinite(samples).all():
        return Answer.unknown("it is not a number in these episodes")
    others = others[np.isfinite(others)]
    missed = max(rare_variance(others) - rare_variance(samples), 0.0) / len(samples)
    return _mean(samples, missed).doubted(
        too_thin(measure.formula, len(samples)) or doubt.sameness_doubt(others)
    )


def paired_gain(first: Measure, second: Measure) -> Answer:
    """Row by row, the two had the same random numbers."""
    with np.errstate(invalid="ignore"):
        differences = first.samples(first.tangent()) - second.samples(second.tangent())
    if not np.isfinite(differences).all():
        return Answer.unknown("it is not a number in these episodes")
    answer = _mean(differences, 0.0).doubted(too_thin(first.formula, len(differences)))
    return answer if differences.any() else answer.doubted("the two did the same in every episode")


def _mean(samples: Array, missed: float) -> Answer:
    count = len(samples)
    influence = (samples - samples.mean()) / count
    margin = doubt.margin(influence, missed, count, float(samples.std()) or abs(samples[0]))
    error = math.sqrt(influence @ influence + missed)
    return Answer(float(samples.mean()), error, margin, count, 0.0, too_few(count, count))
