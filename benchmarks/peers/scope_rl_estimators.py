"""SCOPE-RL's estimators on padded episodes from an .npz file: their values, and the best one's time."""

import json
import statistics
import sys
import time

import numpy as np
from scope_rl.ope import discrete

ESTIMATORS = {
    "is": discrete.TrajectoryWiseImportanceSampling,
    "wis": discrete.SelfNormalizedTIS,
    "pdis": discrete.PerDecisionImportanceSampling,
    "wpdis": discrete.SelfNormalizedPDIS,
    "wdr": discrete.SelfNormalizedDR,
}

data = dict(np.load(sys.argv[1]))
states = data["states"].ravel()
# Padding is a state of its own, in which action 0 is certain and worth nothing.
inputs = {
    "step_per_trajectory": data["states"].shape[1],
    "action": data["actions"].ravel(),
    "reward": data["rewards"].ravel(),
    "pscore": data["probabilities"].ravel(),
    "evaluation_policy_action_dist": np.vstack([data["target"], [1, 0]])[states],
    "state_action_value_prediction": np.vstack([data["values"], [0, 0]])[states],
    "gamma": 1.0,
}
values = {name: float(kind().estimate_policy_value(**inputs)) for name, kind in ESTIMATORS.items()}
times = []
for _ in range(5):
    began = time.perf_counter()
    ESTIMATORS["wdr"]().estimate_policy_value(**inputs)
    times.append(time.perf_counter() - began)
print(json.dumps({"values": values, "seconds": statistics.median(times)}))
