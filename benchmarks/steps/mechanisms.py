"""The default learner with one mechanism switched off, for the ablation and the tests."""

import math
from dataclasses import replace

from isac_dist.learners.auto.settings import DEFAULTS

WITHOUT = {
    "trend": replace(DEFAULTS, trend=False),
    "shocks": replace(DEFAULTS, shocks=0),
    "correction": replace(DEFAULTS, correcting=False),
    "counting": replace(DEFAULTS, counting=False),
    "sharpening": replace(DEFAULTS, sharpness=1.0),
    "curiosity": replace(DEFAULTS, curiosity=(0.0, 0.0)),
    "straying": replace(DEFAULTS, straying=0.0),
    "decay": replace(DEFAULTS, decay=0.0),
    "barrier": replace(DEFAULTS, barrier=0.0),
    "saturation": replace(DEFAULTS, saturation=math.inf),
    "levelling": replace(DEFAULTS, levelling=math.inf),
    "softening": replace(DEFAULTS, brittle=0.0),
    "certainty": replace(DEFAULTS, certainty=False),
    "guidance": replace(DEFAULTS, guidance=0.0),
    "runaway": replace(DEFAULTS, runaway=0.0),
    "trials": replace(DEFAULTS, rejection=math.inf),
    "climbing": replace(DEFAULTS, climbs=0),
}
