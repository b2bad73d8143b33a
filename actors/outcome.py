"""What a finished run says of the policy that it hands over."""

from typing import Any

import numpy as np

from isac_dist.estimators import importance
from isac_dist.experiment import Experiment
from isac_dist.storage.reader import RunReader


def outcome(reader: RunReader, experiment: Experiment, check: range) -> dict[str, Any]:
    """`check` numbers the stored episodes of the final check, of which there may be none."""
    latest = reader.latest()
    found: dict[str, Any] = {
        "exact": experiment.exact_value(np.array(latest[0].parameters)) if latest else None
    }
    if check:
        gamma = experiment.task.options.gamma
        returns, lengths = np.hstack([(part.returns(gamma), part.lengths) for part in reader.chunks(check)])
        estimate = importance.weighted(np.zeros(len(returns)), returns)
        found["fresh"] = estimate.as_json() | {"episodes": len(returns), "steps": int(lengths.sum())}
    return found
