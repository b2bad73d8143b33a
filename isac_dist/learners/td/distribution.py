"""`--method distribution`: count every transition, whatever policy took it, and solve the target's chain."""

import math

import numpy as np
from scipy import sparse

from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError, IsacError
from isac_dist.features import Matrix
from isac_dist.learners.base import State, Task
from isac_dist.learners.td.data import Check, TdData, Update
from isac_dist.offpolicy.counting import Chain, Counts, Tally, share
from isac_dist.offpolicy.estimators import td_batch
from isac_dist.offpolicy.lstd import least_norm
from isac_dist.policies.base import MAX_PAIRS

_LEAK = 1e-9  # It ends any closed loop in the counts.
_NEGLIGIBLE = 1e-4  # A time limit that ends a smaller share of the target's episodes is ignored.
_TIMED_NUMBERS = 2**26
_VISITS, _REWARDS, _SQUARES, _FIRSTS = range(4)


class DistributionMethod:
    """The state holds only counts, so it does not grow with the episodes."""

    def __init__(self, task: Task, target: Array) -> None:
        policy = task.policy
        options = task.options
        if policy.pairs is None:
            raise InputError(f"the method distribution needs at most {MAX_PAIRS:,} observation-action pairs")
        if options.end_correction:
            raise InputError("the method distribution has no product of ratios for --end-correction to bound")
        self._task = task
        self._target = target
        self._table = policy.table(target)
        self._states, self._actions = self._table.shape
        self._size = self._table.size
        self._every = policy.pairs.part(slice(self._table.size))
        self._horizon = min(filter(None, (task.time_limit, options.end_after)), default=None)
        self._features: Matrix = None

    def __call__(self, state: State, data: TdData) -> Update:
        options = self._task.options
        counts = self._counted(state, data)
        assert options.lambda_ is not None
        totals = counts["totals"]
        choices = counts["choices"]
        # An action never tried in a state is left out; the target's others there share its probability.
        tried = choices * (totals[_VISITS] > 0).reshape(choices.shape)
        covered = tried.sum(axis=1)
        to_pairs = sparse.csr_array(
            (
                share(tried, covered[:, None]).ravel(),
                np.arange(self._size),
                np.arange(0, self._size + 1, self._actions),
            )
        )
        moves = _tally_in(counts, "arrivals").matrix(self._size, self._states)
        rewards, arrivals = Counts(totals[_VISITS], totals[_REWARDS], totals[_VISITS], moves).model(1 - _LEAK)
        starts = _tally_in(counts, "starts").matrix(self._horizon or 1, self._size)
        chain = self._chain(arrivals @ to_pairs, rewards, starts)
        features = self._timeless_features(data)
        weights = least_norm(td_batch.chain_system(chain, features, options.gamma, options.lambda_))
        check, visits = self._check(chain, totals, arrivals, to_pairs, features @ weights)
        untried = visits @ (arrivals @ (1 - covered)) + _first_states(totals, self._states) @ (1 - covered)
        return Update(
            {**counts, "parameters": weights}, check, _doubt(untried, counts["cut"] / totals[_FIRSTS].sum())
        )

    def _counted(self, state: State, data: TdData) -> State:
        policy = self._task.policy
        episodes = data.episodes
        seen = policy.observation_space.index(episodes.observations)
        pairs = seen * self._actions + policy.action_space.index(episodes.actions)
        lasts = episodes.offsets[1:] - 1
        summed = None, episodes.rewards, episodes.rewards**2, episodes.decisions.first
        totals = state.get("totals", 0) + np.stack([np.bincount(pairs, each, self._size) for each in summed])
        # A step that only met the time limit led somewhere, like any other.
        timed_out = ~episodes.terminated & (episodes.lengths >= (self._task.time_limit or np.inf))
        following = np.roll(seen, -1)
        goes_on = np.ones(episodes.steps)
        following[lasts] = np.where(timed_out, policy.observation_space.index(episodes.last_observations), 0)
        goes_on[lasts] = timed_out
        begun = np.flatnonzero(data.restarts * (episodes.times < (self._horizon or np.inf)))
        times = episodes.times[begun] * bool(self._horizon)
        choices = np.array(state.get("choices", self._table))
        if episodes.masks.shape[1]:
            visited, at = np.unique(seen, return_index=True)
            choices[visited] = policy.probabilities(
                self._target, episodes.observations[at], episodes.masks[at]
            )
        return {
            "totals": totals,
            "choices": choices,
            "cut": np.array(state.get("cut", 0) + (~episodes.terminated & ~timed_out).sum()),
            **_tally(state, "arrivals", pairs * self._states + following, goes_on),
            **_tally(state, "starts", times * self._size + pairs[begun], data.restarts[begun]),
        }

    def _chain(self, moves: Matrix, rewards: Array, starts: Matrix) -> Chain:
        """With the time limit, if it matters. `starts` has a row for each time."""
        starts = starts / max(starts.sum(), 1e-300)
        chain = Chain(moves, rewards, starts.sum(axis=0))
        if self._horizon is None:
            return chain
        longest = chain._replace(rewards=np.ones(self._size)).values().max()
        begun = starts.tocoo()
        if begun.data @ np.exp((begun.row - self._horizon) / longest) < _NEGLIGIBLE:
            return chain
        if self._horizon * self._size > _TIMED_NUMBERS:
            raise IsacError(
                f"the method distribution can follow this target for {_TIMED_NUMBERS // self._size:,} steps, "
                "and its episodes may last longer. Give --end-after."
            )
        return chain._replace(starts=starts.toarray())

    def _timeless_features(self, data: TdData) -> Matrix:
        if self._features is None:
            rows = self._every.observations, np.arange(self._size) % self._actions
            times = {0, 1, int(data.episodes.lengths.max()) - 1, (self._horizon or 1) - 1}
            features, *later = (data.features.function(*rows, np.full(self._size, t)) for t in sorted(times))
            if any((features != other).nnz for other in later):
                raise InputError(
                    "the method distribution cannot use features of the time; choose --features without it"
                )
            self._features = features
        return self._features

    def _check(
        self, chain: Chain, totals: Array, arrivals: Matrix, to_pairs: Matrix, learned: Array
    ) -> tuple[Check, Array]:
        """The chain's own value at the start, with its variance by the delta method; and its visits."""
        gamma = self._task.options.gamma
        given = self._task.policy.first_action
        counts = totals[_VISITS]
        first = _first_states(totals, self._states)
        starts = np.zeros_like(chain.starts)
        np.atleast_2d(starts)[0] = first @ to_pairs if given is None else np.outer(first, given).ravel()
        visits = np.atleast_2d(chain._replace(starts=starts).visits(gamma)).sum(axis=0)
        values = chain.values(gamma)
        later = gamma * (to_pairs @ values)
        variances = (
            share(totals[_SQUARES], counts) - chain.rewards**2,
            arrivals @ later**2 - (arrivals @ later) ** 2,
        )
        # A reward's covariance with the next value is not counted, so it is taken at its worst.
        spread = np.sqrt(np.maximum(variances, 0)).sum(axis=0)
        leverage = share(visits**2, counts)
        gap = np.atleast_2d(starts)[0] @ (values - learned)
        return Check(gap, leverage @ spread**2, visits.sum() / (leverage.sum() or math.inf)), visits


def _doubt(untried: float, cut: Array) -> str | None:
    if untried > 0.05:
        return f"the target would take an action that was never tried {untried:.2g} times an episode"
    if cut > 0.01:
        return "many episodes are cut short at no stated time limit, which this method takes for chance"
    return None


def _first_states(totals: Array, states: int) -> Array:
    return np.asarray(totals[_FIRSTS].reshape(states, -1).sum(axis=1) / totals[_FIRSTS].sum())


def _tally_in(state: State, name: str) -> Tally:
    return Tally(state.get(f"{name}_cells", np.zeros(0, np.int64)), state.get(name, np.zeros(0)))


def _tally(state: State, name: str, cells: Array, amounts: Array) -> State:
    """The state's tally of this name, with these added."""
    earlier = _tally_in(state, name)
    tally = Tally.of(np.append(earlier.cells, cells), np.append(earlier.amounts, amounts))
    return {f"{name}_cells": tally.cells, name: tally.amounts}
