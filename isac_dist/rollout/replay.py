"""Checking recorded episodes against a simulator and a policy, by taking the recorded actions again."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import working_seconds
from isac_dist.core.episodes import ATTEMPT_STRIDE, Episodes, Recording
from isac_dist.core.errors import describe
from isac_dist.policies.base import Policy
from isac_dist.rollout.pacing import Stalled

_TOLERANCE = 1e-4  # Too little to mislead a learner, and above what float32 in place of float64 changes.
_POLICY_TOLERANCE = 1e-6
# Rounding that differs between libraries may grow from step to step in a chaotic system. A changed
# simulator shows as a jump instead; once gradual drift is large, the rest of the episode proves nothing.
_GROWTH, _DRIFTED = 100.0, 1e-3


class Replay(NamedTuple):
    """`trace` is all that the simulator gave, by which two replays can be compared."""

    difference: str | None
    steps: int
    trace: list[bytes]


def replay(
    retrace: Callable[[int, Array, Array | None], Iterator[Array]],
    recording: Recording,
    steps: int,
    seconds: float = math.inf,
) -> Replay:
    """Up to `steps` steps through a player's `retrace`, stopping at the first that differs from the record.

    After one step, no other is begun that is not expected to end within the `seconds`.
    """
    taken = 0
    trace = []
    deadline = _Deadline(seconds)
    for i in range(len(recording.episodes)):
        one = recording.episodes.part(i, i + 1)
        drift = 0.0
        number = int(one.numbers[0])
        recorded = _outcomes(one)
        actions = one.actions[:-1] if number in recording.cut else one.actions
        scale = np.abs(recorded).max(axis=0) + 1e-12
        try:
            for t, outcome in enumerate(
                retrace(number, actions, recording.policies.get(int(one.policies[0])))
            ):
                taken += t > 0
                trace.append(outcome.tobytes())
                errors = np.nan_to_num(np.abs(outcome - recorded[t]) / scale, nan=np.inf)
                if errors.max() > _TOLERANCE + _GROWTH * drift:
                    return Replay(_explain(number, t, outcome, recorded[t], errors), taken, trace)
                owes_a_step = not taken and t < len(actions)
                if taken >= steps or not (deadline.allows_another() or owes_a_step):
                    return Replay(None, taken, trace)
                if (drift := max(drift, errors.max())) > _DRIFTED:
                    break
        except Stalled:
            raise
        except (Exception, SystemExit) as error:
            return Replay(
                f"replaying episode {number % ATTEMPT_STRIDE} raises {describe(error)}", taken, trace
            )
    return Replay(None, taken, trace)


class _Deadline:
    """Each call of the simulator is expected to take as long as the last."""

    def __init__(self, seconds: float) -> None:
        self._last = working_seconds()
        self._end = self._last + seconds

    def allows_another(self) -> bool:
        before = self._last
        self._last = working_seconds()
        return self._last + (self._last - before) < self._end


def _outcomes(episode: Episodes) -> Array:
    """What `retrace` should give."""
    seen = np.vstack([episode.observations, episode.last_observations]).astype(float)
    ends = np.zeros((len(seen), 2))
    ends[-1] = episode.terminated[0], episode.truncated[0]
    return np.column_stack([seen, np.append(0.0, episode.rewards), ends])


def policy_difference(policy: Policy, parameters: Array, episodes: Episodes) -> str | None:
    """For episodes that were all played at these parameters. A rule's changes show in a replay instead."""
    if policy.rule(parameters):
        return None
    now = policy.log_probs(parameters, episodes.decisions)
    wrong = ~np.isclose(now, episodes.log_probs, rtol=_POLICY_TOLERANCE, atol=_POLICY_TOLERANCE)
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
    return f"{when} of episode {episode % ATTEMPT_STRIDE}, {what[column]} {change}"
