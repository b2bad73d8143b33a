"""Holding compiled episodes to what Python gives for the same seed and the same actions."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import TOLERANCE, Allowance, differs
from isac_dist.core.episodes import Episodes
from isac_dist.core.errors import describe
from isac_dist.core.references import is_users_fault

# In a chaotic system, rounding grows from step to step, while a real difference is a jump. Once gradual
# drift is large, the rest of the episode proves nothing.
_GROWTH = 100.0
_DRIFTED = 1e-4
_NEGLIGIBLE = 1e-6  # A floor for the scale of a column, so that 1e-17 passes for 0.


class Comparison:
    """Which episodes it compares depends on the clock, but it changes none, and draws from no live stream."""

    def __init__(self, retrace: Callable[[int, Array], Iterator[Array]]) -> None:
        self._retrace = retrace
        self._allowance = Allowance()
        self._records = np.full(3, -np.inf)

    def check(self, episodes: Episodes) -> None:
        """Compare as many as there is time for. Raises a CompilingError at a difference."""
        allowance = self._allowance
        extremes = self._extremes(episodes)
        others = (place for place in range(len(episodes)) if place not in extremes)
        for place in itertools.chain(extremes, others):
            if allowance.seconds <= (-Allowance.AT_ONCE if place in extremes else 0):
                return
            with allowance.spending():
                self._compare(episodes.part(place, place + 1))

    def _extremes(self, episodes: Episodes) -> list[int]:
        """Episodes with the highest reward, the lowest, or the most steps so far: overflow shows in those."""
        rewards = episodes.rewards
        rows = np.array([rewards.argmax(), rewards.argmin()])
        places = np.append(np.searchsorted(episodes.offsets, rows, "right") - 1, episodes.lengths.argmax())
        values = np.array([rewards[rows[0]], -rewards[rows[1]], episodes.lengths[places[2]]])
        broken = values > self._records
        self._records = np.maximum(values, self._records)
        return sorted(set(places[broken].tolist()))

    def _compare(self, one: Episodes) -> None:
        number = int(one.numbers[0])
        outcomes = []
        failure = None
        try:
            for outcome in self._retrace(number, one.actions):
                outcomes.append(outcome)
                if outcome[-2]:  # It has terminated.
                    break
        except (Exception, SystemExit) as error:
            if not is_users_fault(error):
                raise
            failure = describe(error)
        seen = np.vstack([one.observations, one.last_observations])
        terminated = np.append(np.zeros(one.steps), one.terminated)
        compiled = np.column_stack([seen, np.append(0.0, one.rewards), terminated])
        python = np.reshape(outcomes, (-1, compiled.shape[1] + 1))[:, :-1]
        scale = np.abs(compiled) + np.median(np.abs(compiled), axis=0) + _NEGLIGIBLE
        with np.errstate(all="ignore"):
            errors = np.nan_to_num(
                np.abs(python - compiled[: len(python)]) / scale[: len(python)], nan=np.inf
            )
            worst = errors.max(axis=1)
            drift = np.maximum.accumulate(np.append(0.0, worst))
            jumps = np.flatnonzero((worst > TOLERANCE + _GROWTH * drift[:-1]) & (drift[:-1] < _DRIFTED))
        if len(jumps):
            row = jumps[0]
            column = errors[row].argmax()
            what = [*["the observation"] * seen.shape[1], "the reward", "terminated"][column]
            values = f"{compiled[row, column]:.9g}, but in Python {python[row, column]:.9g}"
            raise differs("the simulator", f"{_when(row, number)}, {what} is {values}")
        if failure and drift[-1] < _DRIFTED:
            raise differs("the simulator", f"{_when(len(python), number)}, only Python raises {failure}")


def _when(row: int, episode: int) -> str:
    return f"at step {row - 1} of episode {episode}" if row else f"at the reset of episode {episode}"
