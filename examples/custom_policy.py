"""A policy of your own: serve the queue fast above a threshold, with a sharpness that is learned too.

    isac check queue --policy examples/custom_policy.py:soft_threshold
    isac run queue --policy examples/custom_policy.py:soft_threshold --max-steps 50000

It needs only to sample and to give log-probabilities. A `gradient=` would replace finite differences.
"""

import math

import isac_dist as isac


def advantage_of_fast(parameters, length):
    threshold, log_sharpness = parameters[0], parameters[1]
    return math.exp(log_sharpness) * (length - threshold)


def sample(parameters, length, rng):
    return int(rng.logistic() < advantage_of_fast(parameters, length))


def log_prob(parameters, length, action):
    x = advantage_of_fast(parameters, length) * (1 if action else -1)
    return min(x, 0.0) - math.log1p(math.exp(-abs(x)))


soft_threshold = isac.CustomPolicy(sample, log_prob, initial=[50.0, math.log(0.1)])
