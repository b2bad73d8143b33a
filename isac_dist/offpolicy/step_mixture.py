"""The probability of each stored action under the mixture of the policies that played."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isac_dist.core.arrays import Array, distinct, offsets_of, stretches
from isac_dist.core.compiling import kernel
from isac_dist.core.episodes import Episodes
from isac_dist.offpolicy.decisions import DistinctDecisions
from isac_dist.policies.base import Policy

_WORK = 2 * 10**9  # Multiplications, roughly, that a whole mixture may cost.
_EVALUATION = 12  # What each number that a policy computes for a decision costs, in the same unit.
_FEWEST = 8
_NUMBERS_AT_ONCE = 2**22
_SINGLE_PRECISION = 1e-5  # What float32 leaves of a sum of probabilities.


@dataclass(frozen=True, eq=False)
class Behaviour:
    policy: Policy
    parameters: Array


class Behaviours:
    """Gives equal policies one Behaviour, whichever versions and runs they played as."""

    def __init__(self) -> None:
        self._known: dict[tuple[Policy, bytes], Behaviour] = {}

    def of(self, family: Policy, versions: Mapping[int, Array]) -> dict[int, Behaviour]:
        return {
            version: self._known.setdefault((family, parameters.tobytes()), Behaviour(family, parameters))
            for version, parameters in versions.items()
        }


class StepMixture:
    """`played` has the behaviour of each episode, or None where it is unknown.

    A mixture costs policies × steps. Past a budget, the policies are split into groups, and each
    group is a mixture of its own, which keeps every weight's expectation. With `whole` they never are.
    """

    def __init__(
        self,
        episodes: Episodes,
        choices: DistinctDecisions,
        played: Sequence[Behaviour | None],
        whole: bool = False,
    ) -> None:
        self._episodes = episodes
        self._choices = choices
        self.behaviours = [behaviour for behaviour in dict.fromkeys(played) if behaviour]
        places = {None: -1} | {behaviour: place for place, behaviour in enumerate(self.behaviours)}
        self._played = np.array([places[behaviour] for behaviour in played])
        footprint = max((getattr(b.policy, "footprint", 4) for b in self.behaviours), default=1)
        cost = episodes.steps + _EVALUATION * len(choices) * min(footprint + 4, 64)
        self._groups = 1 if whole else math.ceil(len(self.behaviours) / max(_WORK // cost, _FEWEST))

    @cached_property
    def log_probs(self) -> Array:
        """For each step, log q(prefix through aₜ) / q(prefix before aₜ), or the logged value.

        The average of the policies' own probabilities of aₜ would be wrong: earlier actions tell which plays.
        """
        results = self._episodes.log_probs.copy()
        known = self._played >= 0
        for group in range(self._groups if len(self.behaviours) > 1 else 0):
            members = np.flatnonzero(known & (self._played % self._groups == group))
            behaviours = self.behaviours[group :: self._groups]
            counts = np.bincount(self._played[members] // self._groups)
            for steps, offsets in self._pieces(members, len(behaviours)):
                index = self._choices.index[steps]
                examples, local = distinct(index)
                rows = index[examples]
                table = np.array([self._choices.log_probs(b.policy, b.parameters, rows) for b in behaviours])
                peaks = table.max(axis=0)
                scaled = np.ascontiguousarray(np.exp(table - peaks).T)
                results[steps] = (
                    np.log(_predict(scaled, local, offsets, counts / counts.sum())) + peaks[local]
                )
        return results

    @cached_property
    def probabilities(self) -> Array:
        return np.asarray(np.exp(self.log_probs))

    @cached_property
    def untaken(self) -> Array:
        """For each situation, the most probability that a behaviour had for actions never taken there."""
        choices = self._choices
        logged = np.repeat(self._played < 0, self._episodes.lengths)
        most = self._untaken_in_logs(logged) if logged.any() else np.zeros(choices.situation_count)
        for behaviour in self.behaviours[:: max(self._groups, 1)]:
            probabilities = np.exp(choices.log_probs(behaviour.policy, behaviour.parameters))
            most = np.maximum(most, choices.remainder(probabilities))
        return most

    def _untaken_in_logs(self, logged: Array) -> Array:
        """A log tells this only if it is of one policy, and not rounded. Otherwise any action might come."""
        choices = self._choices
        chances = np.exp(self._episodes.log_probs[logged])
        of_decision = np.zeros(len(choices))
        of_decision[choices.index[logged]] = chances
        is_one_policy = np.allclose(
            of_decision[choices.index[logged]], chances, rtol=_SINGLE_PRECISION, atol=0
        )
        if is_one_policy and np.bincount(choices.situations, of_decision).max() <= 1 + _SINGLE_PRECISION:
            return choices.remainder(of_decision)
        return np.ones(choices.situation_count)

    def _pieces(self, members: Array, policies: int) -> Iterator[tuple[Array, Array]]:
        """The steps of some of these episodes, and their offsets, so that a table of them fits in memory."""
        rows = _NUMBERS_AT_ONCE // policies
        before = offsets_of(self._episodes.lengths[members])[:-1]
        for start, stop in stretches(before // max(rows, 1) * (len(self._choices) > rows)):
            yield self._episodes.steps_of(members[start:stop])


@kernel
def _predict(table: Array, index: Array, offsets: Array, prior: Array) -> Array:
    """Each action's probability, averaged over which policy the episode's earlier actions suggest."""
    predicted = np.empty(len(index))
    belief = np.empty(len(prior))
    for episode in range(len(offsets) - 1):
        belief[:] = prior
        scale = 1.0
        for step in range(offsets[episode], offsets[episode + 1]):
            row = table[index[step]]
            for j in range(len(belief)):
                belief[j] = max(belief[j] * scale, 1e-200) * row[j]  # Subnormal numbers are slow.
            even, odd = belief[-1] * (len(belief) % 2), 0.0
            for j in range(0, len(belief) - 1, 2):
                even += belief[j]
                odd += belief[j + 1]
            predicted[step] = even + odd
            scale = 1 / predicted[step]
    return predicted
