"""A critic for finite spaces: the target's exact values in a model counted from episodes.

An action that the fitted episodes never took in a situation does what their average action did there,
and a situation that they never met is like their average step. So the model has a row for each decision,
then one for each situation, then one more; and one situation more than the sample, for any other.
"""

import numpy as np
from scipy import sparse

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import kernel
from isac_dist.offpolicy.counting import Counts, Tally
from isac_dist.offpolicy.critics.base import Values
from isac_dist.offpolicy.sample import Sample
from isac_dist.offpolicy.target import Target

_WORK = 2**27  # Multiplications that solving for one target may cost.
_KEPT = 2**24  # Values that may be kept, over all stages.
_ALWAYS = 1024


def suits(sample: Sample) -> bool:
    """Whether situations recur often enough for counting."""
    choices = sample.choices
    return choices.finite and choices.situation_count <= max(_ALWAYS, sample.episodes.steps // 10)


class CountedModel:
    def __init__(self, sample: Sample, places: Array) -> None:
        self._sample = sample
        choices = sample.choices
        episodes = sample.episodes
        decisions = len(choices)
        situations = choices.situation_count
        steps, offsets = episodes.steps_of(places)
        taken = choices.index[steps]
        pooling = sparse.vstack(
            [
                sparse.eye_array(decisions),
                sparse.coo_array((np.ones(decisions), (choices.situations, np.arange(decisions)))),
                np.ones((1, decisions)),
            ],
            format="csr",
        )
        taken_times = np.bincount(taken, minlength=decisions)
        # A step at the time limit ends its episode wherever it leads, so it says nothing of transitions.
        at_limit = offsets[1:][np.diff(offsets) == sample.time_limit] - 1
        inner = np.delete(np.arange(len(steps)), offsets[1:] - 1)
        moves = taken[inner] * (situations + 1) + choices.situations[taken[inner + 1]]
        counts = Counts(
            visits=taken_times,
            rewards=np.bincount(taken, episodes.rewards[steps], decisions),
            tries=taken_times - np.bincount(taken[at_limit], minlength=decisions),
            arrivals=Tally.of(moves, np.ones(len(moves))).matrix(decisions, situations + 1),
        )
        self._rewards, self._moves = counts.model(sample.gamma, pooling)
        visits = pooling @ taken_times
        usual = np.append(decisions + np.arange(situations), len(visits) - 1)
        self._usual = np.where(visits[usual] > 0, usual, len(visits) - 1)
        self._rows = np.where(visits[:decisions] > 0, np.arange(decisions), self._usual[choices.situations])
        self._starts = (
            choices.situations[choices.index[episodes.offsets[:-1]]],
            choices.locate(sample.starts.others.observations),
        )

    def __call__(self, target: Target) -> Values:
        sample = self._sample
        choices = self._sample.choices
        episodes = self._sample.episodes
        states, actions = self._solve(target)
        limit = sample.time_limit or 0
        first = states[-1] + max(limit + 1 - len(states), 0) * (states[-1] - states[-2])

        def fill(residuals: Array, places: Array) -> None:
            steps = choices.index, episodes.rewards, episodes.offsets, sample.discounts
            _fill(residuals, places, steps, (states, actions, choices.situations, self._rows), limit)

        return Values(first[self._starts[0]], first[self._starts[1]], fill)

    def _solve(self, target: Target) -> tuple[Array, Array]:
        """V [stages, situations] and Q [stages, rows], stage k having k steps left.

        Without a time limit there is only stage 1, which has any number left.
        """
        count = len(self._usual)
        limit = self._sample.time_limit
        chances = np.concatenate([target.probabilities, target.remainder, [1.0]])
        where = (
            np.append(target.sample.choices.situations, np.arange(count)),
            np.append(self._rows, self._usual),
        )
        policy = sparse.csr_array((chances, where), (count, len(self._rewards)))
        chain = policy @ self._moves
        most = max(_WORK // (count + (self._moves if limit else chain).nnz), 2)
        if limit:
            most = min(most, limit, max(_KEPT // len(self._rewards), 2))
        else:
            most = min(most, 100 * len(self._sample.discounts))
        stages = np.zeros((most + 1 if limit else 3, count))
        last = _iterate(stages, chain.data, chain.indices, chain.indptr, policy @ self._rewards, most)
        following = stages[:last] if limit else stages[last % 3][None]
        actions = np.zeros((len(following) + 1, len(self._rewards)))
        actions[1:] = (self._moves @ following.T).T + self._rewards
        return np.ascontiguousarray((policy @ actions.T).T), actions


@kernel
def _iterate(stages: Array, chances: Array, columns: Array, edges: Array, rewards: Array, most: int) -> int:
    """Dynamic programming, until each stage adds what the one before added. Returns the last stage."""
    for stage in range(1, most + 1):
        now = stages[stage % len(stages)]
        before = stages[(stage - 1) % len(stages)]
        earlier = stages[max(stage - 2, 0) % len(stages)]
        bend = 0.0
        scale = 0.0
        for state in range(len(rewards)):
            total = rewards[state]
            for entry in range(edges[state], edges[state + 1]):
                total += chances[entry] * before[columns[entry]]
            bend = max(bend, abs(total - 2 * before[state] + earlier[state]))
            scale = max(scale, abs(total))
            now[state] = total
        if stage > 1 and bend <= 1e-14 * scale:
            return stage
    return most


@kernel
def _fill(
    residuals: Array, places: Array, steps: tuple[Array, ...], model: tuple[Array, ...], limit: int
) -> None:
    """Past the last stage, each further step left adds as much as that stage did. No `limit` is 0."""
    index, rewards, offsets, discounts = steps
    states, actions, situations, rows = model
    for episode in places:
        for step in range(offsets[episode], offsets[episode + 1]):
            t = step - offsets[episode]
            row = rows[index[step]]
            situation = situations[index[step]]
            left = limit - t if limit else 1
            stage = min(left, len(states) - 1)
            action = actions[stage, row]
            state = states[stage, situation]
            if left > stage:
                action += (left - stage) * (action - actions[stage - 1, row])
                state += (left - stage) * (state - states[stage - 1, situation])
            residuals[step] = discounts[t] * (rewards[step] - action)
            if t:
                residuals[step - 1] += discounts[t] * state
