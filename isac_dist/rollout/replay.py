"""Checking recorded episodes against a simulator and a policy, by taking the recorded actions again."""

from typing import NamedTuple

import numpy as np

from isac_dist.arrays import Array
from isac_dist.episodes import Episodes
from isac_dist.errors import describe
from isac_dist.policies.base import Policy
from isac_dist.rollout.player import Player

_TOLERANCE = 1e-6
# Rounding that differs between libraries may grow from step to step in a chaotic system. A changed
# simulator shows as a jump instead; once gradual drift is large, the rest of the episode proves nothing.
_GROWTH, _DRIFTED = 100.0, 1e-4


class Replay(NamedTuple):
    """`trace` is all that the simulator gave, by which two replays can be compared."""

    difference: str | None
    steps: int
    trace: list[bytes]


def replay(player: Player, episodes: Episodes, steps: int) -> Replay:
    """Up to `steps` steps, stopping at the first that differs from the record."""
    taken, trace = 0, []
    for i in range(len(episodes)):
        if taken >= steps:
            break
        one, drift = episodes.part(i, i + 1), 0.0
        seen = np.vstack([one.observations, one.last_observations]).astype(float)
        ends = np.zeros((len(seen), 2))
        ends[-1] = one.terminated[0], one.truncated[0]
        recorded = np.column_stack([seen, np.append(0.0, one.rewards), ends])
        scale = np.abs(recorded).max(axis=0) + 1e-12
        try:
            for t, outcome in enumerate(player.retrace(int(one.numbers[0]), one.actions[: steps - taken])):
                taken += t > 0
                trace.append(outcome.tobytes())
                errors = np.nan_to_num(np.abs(outcome - recorded[t]) / scale, nan=np.inf)
                if errors.max() > _TOLERANCE + _GROWTH * drift:
                    return Replay(
                        _explain(int(one.numbers[0]), t, outcome, recorded[t], errors), taken, trace
                    )
                if (drift := max(drift, errors.max())) > _DRIFTED:
                    break
        except Exception as error:
            return Replay(f"replaying episode {one.numbers[0]} raises {describe(error)}", taken, trace)
    return Replay(None, taken, trace)


def policy_difference(policy: Policy, parameters: Array, episodes: Episodes) -> str | None:
    """For episodes that were all played at these parameters."""
    now = policy.log_probs(parameters, episodes.decisions)
    wrong = ~np.isclose(now, episodes.log_probs, rtol=_TOLERANCE, atol=_TOLERANCE)
    if not wrong.any():
        return None
    step = int(wrong.argmax())
    episode = np.repeat(episodes.numbers, episodes.lengths)[step]
    return (
        f"the action at step {episodes.times[step]} of episode {episode} "
        f"had the log-probability {episodes.log_probs[step]:.7g}, and now has {now[step]:.7g}"
    )


def _explain(episode: int, t: int, outcome: Array, recorded: Array, errors: Array) -> str:
    column = int(errors.argmax())
    what = ["the observation"] * (len(outcome) - 3) + ["the reward", "terminated", "truncated"]
    when = f"after step {t - 1}" if t else "at the reset"
    change = f"was {recorded[column]:.7g}, and is now {outcome[column]:.7g}"
    return f"{when} of episode {episode}, {what[column]} {change}"
