"""Problems with few enough states to be judged exactly, by dynamic programming."""

from dataclasses import dataclass
from functools import cached_property

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from scipy import optimize, sparse

from benchmarks.suite.judging import Instance

_DRAWS = 32  # Of a continuous action in each state. Their errors average out over the states.
_IMPATIENCE = 0.9999  # Of two actions that both reach a goal, it prefers the quicker.
_MOST_ASCENTS = 50
_NEGLIGIBLE = 1e-5  # A gain, as a share of the way from a random policy.


@dataclass
class Finite(Instance):
    """The first three arrays are [states, actions, events]. The state after the last one ends an episode."""

    following: np.ndarray
    rewards: np.ndarray
    chances: np.ndarray
    starts: np.ndarray
    """The chance of each first state."""
    observations: np.ndarray
    """[states, width]. A single column of an integer type is a Discrete space."""
    steps: int
    allowed: np.ndarray | None = None
    """[states, actions], if there are masks."""
    quantities: np.ndarray | None = None
    """Evenly spaced. If given, an action is a real number, and the nearest of these is played."""

    def simulator(self):
        return gymnasium.wrappers.TimeLimit(_TableEnv(self), self.steps)

    def value(self, actor):
        states, actions = self._mean_rewards.shape
        if self.quantities is None:
            masks = np.empty((states, 0), bool) if self.allowed is None else self.allowed
            return self.value_of(actor.chances(self.observations, masks))
        drawn = actor.draws(np.repeat(self.observations, _DRAWS, axis=0), np.random.default_rng(0))
        cells = np.repeat(np.arange(states), _DRAWS) * actions + self.nearest(drawn[:, 0])
        return self.value_of(np.bincount(cells, minlength=states * actions).reshape(states, actions) / _DRAWS)

    def value_of(self, table):
        """`table` has the chance of each action in each state."""
        return float(self.starts @ self._values(table)[0])

    def nearest(self, quantity):
        places = np.arange(len(self.quantities))
        return np.rint(np.interp(quantity, self.quantities, places)).astype(int)

    @cached_property
    def at_random(self):
        return self.value_of(self._legal / self._legal.sum(axis=1, keepdims=True))

    @cached_property
    def optimum(self):
        return self.value_of(self.best_table)

    @cached_property
    def best_table(self):
        """The best policy found that sees only the observation: no hidden state, and not the time limit.

        It starts from value iteration, and climbs the exact gradient by the method of Frank and Wolfe.
        """
        values = np.zeros(len(self.starts))
        for _ in range(self.steps):
            worth = self._mean_rewards + _IMPATIENCE * (self._moves @ values).reshape(self._legal.shape)
            values = np.where(self._legal, worth, -np.inf).max(axis=1)
        votes = self._pooled(self._greedy(worth))
        table = votes / votes.sum(axis=1, keepdims=True)
        for _ in range(_MOST_ASCENTS):
            before = self.value_of(table)
            table = self._ascended(table)
            if self.value_of(table) - before < _NEGLIGIBLE * (before - self.at_random):
                break
        return table

    def _ascended(self, table):
        gradient = self._pooled(self._gradient(table))
        direction = (self._greedy(gradient) - table) * gradient.any(axis=1, keepdims=True)

        def loss(length):
            return -self.value_of(table + length * direction)

        inner = optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-3}).x
        return table + min((0, 1, inner), key=loss) * direction

    def _gradient(self, table):
        """Σₜ P(sₜ = s) Qₜ(s, a), by the policy gradient theorem."""
        moves = self._moves_under(table)
        gradient = np.zeros(table.shape)
        present = self.starts
        for later in self._values(table)[1:]:
            gradient += present[:, None] * (self._mean_rewards + (self._moves @ later).reshape(table.shape))
            present = present @ moves
        return gradient

    def _values(self, table):
        """[steps + 1, states]: what is still to be earned at each time."""
        moves = self._moves_under(table)
        rewards = (table * self._mean_rewards).sum(axis=1)
        values = np.zeros((self.steps + 1, len(table)))
        for time in reversed(range(self.steps)):
            values[time] = rewards + moves @ values[time + 1]
        return values

    def _moves_under(self, table):
        states, actions = np.nonzero(table)
        pairs = states * table.shape[1] + actions
        return (
            sparse.csr_array((table[states, actions], (states, pairs)), (len(table), table.size))
            @ self._moves
        )

    def _greedy(self, worth):
        return np.eye(worth.shape[1])[np.where(self._legal, worth, -np.inf).argmax(axis=1)]

    def _pooled(self, rows):
        """Each state's row becomes the sum over the states that look the same."""
        _, looks = np.unique(self.observations, axis=0, return_inverse=True)
        sums = np.zeros_like(rows)
        np.add.at(sums, looks, rows)
        return sums[looks]

    @cached_property
    def _legal(self):
        return np.ones(self.chances.shape[:2], bool) if self.allowed is None else self.allowed

    @cached_property
    def _mean_rewards(self):
        return (self.chances * self.rewards).sum(axis=2)

    @cached_property
    def _moves(self):
        """[states × actions, states]. A row lacks the chance of ending."""
        states, actions, events = self.chances.shape
        pairs = np.repeat(np.arange(states * actions), events)
        entries = self.chances.ravel(), (pairs, self.following.ravel())
        return sparse.csr_array(entries, (states * actions, states + 1))[:, :states]


class _TableEnv(gymnasium.Env):
    """Each step draws one uniform number, so that a peer's common random numbers stay in step."""

    def __init__(self, problem):
        self._problem = problem
        self._cumulative = problem.chances.cumsum(axis=2)
        seen = problem.observations
        if seen.dtype.kind == "i":
            self.observation_space = Discrete(seen.max() + 1)
        else:
            self.observation_space = Box(seen.min(axis=0), seen.max(axis=0), dtype=float)
        if problem.quantities is None:
            self.action_space = Discrete(problem.chances.shape[1])
        else:
            self.action_space = Box(problem.quantities[:1], problem.quantities[-1:], dtype=float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._state = self._drawn(self._problem.starts.cumsum())
        return self._seen()

    def step(self, action):
        problem = self._problem
        choice = int(action) if problem.quantities is None else problem.nearest(action[0])
        outcome = self._state, choice, self._drawn(self._cumulative[self._state, choice])
        ended = bool(problem.following[outcome] == len(problem.starts))
        if not ended:
            self._state = problem.following[outcome]
        observation, info = self._seen()
        return observation, float(problem.rewards[outcome]), ended, False, info

    def _drawn(self, cumulative):
        return cumulative.searchsorted(self.np_random.random() * cumulative[-1], side="right")

    def _seen(self):
        row = self._problem.observations[self._state]
        allowed = self._problem.allowed
        info = {} if allowed is None else {"action_mask": allowed[self._state].astype(np.int8)}
        return int(row[0]) if row.dtype.kind == "i" else row.copy(), info


def tabulate(move, *, sizes, actions, odds, start, observe, steps, allow=None, quantities=None):
    """A problem whose state is a tuple of whole numbers, each from 0 up to its size, and clipped to that.

    `move(state, action, event)` gives the next state, the reward, and whether the episode has ended.
    `odds` are those of the events: an array, or a function of the state and the action with a last axis
    of events. `start` is a state, or the odds of each. Functions are called once, on arrays that broadcast.
    """
    parts = np.indices(sizes).reshape(len(sizes), -1)
    state = tuple(parts[:, :, None, None])
    action = np.arange(actions)[:, None]
    odds = np.asarray(odds(state, action) if callable(odds) else odds, float)
    shape = parts.shape[1], actions, odds.shape[-1]
    following, rewards, ended = move(state, action, np.arange(shape[2]))
    following = np.ravel_multi_index(np.broadcast_arrays(*following), sizes, mode="clip")
    if isinstance(start, tuple):
        start = np.equal(parts.T, start).all(axis=1)
    return Finite(
        following=np.broadcast_to(np.where(ended, shape[0], following), shape),
        rewards=np.broadcast_to(rewards, shape),
        chances=np.broadcast_to(odds / odds.sum(axis=-1, keepdims=True), shape),
        starts=start.ravel() / start.sum(),
        observations=np.column_stack(observe(*parts)),
        steps=steps,
        allowed=None
        if allow is None
        else np.broadcast_to(allow(state, action), (*shape[:2], 1))[:, :, 0].copy(),
        quantities=quantities,
    )
