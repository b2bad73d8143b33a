"""The one way in which episodes are played, whatever the simulator and the policy."""

import functools
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import CompilingError, differs, is_ours
from isac_dist.core.episodes import FIRST_SPARE_RESET, Decisions, Episodes
from isac_dist.core.errors import EpisodeError, InputError, describe
from isac_dist.core.references import is_rays_exit, is_users_fault
from isac_dist.core.streams import Streams
from isac_dist.policies.base import Policy, Sampler
from isac_dist.problems.loading import Problem
from isac_dist.rollout.comparison import Comparison
from isac_dist.rollout.compiled import CompiledPlayer
from isac_dist.rollout.record import MAX_EPISODES_AT_ONCE, Buffers, LogProbs
from isac_dist.rollout.stepped import NO_MASK, Follow, SteppedPlayer

_STINT_SECONDS = 0.005


class _Bound(NamedTuple):
    """A policy at some parameters."""

    sampling: Callable[[bool], tuple[Sampler, LogProbs]]
    """`Policy.bind`, for masked or for unmasked actions."""
    follow: Follow | None


_Taken = tuple[Episodes, EpisodeError | None]
_Take = Callable[[], _Taken]


class Player:
    def __init__(self, problem: Problem, policy: Policy, seed: int) -> None:
        self.streams = Streams(seed)
        self._problem = problem
        self._policy = policy
        self._buffers = Buffers(problem)
        opening = None if policy.first_action is None else policy.table_sampler(policy.first_action[None])
        self._stepped = SteppedPlayer(problem, self.streams, self._buffers, opening)
        self._compiled = self._comparison = None
        if (simulator := problem.functions) and simulator.compiled is True:
            self._compiled = CompiledPlayer(simulator, self.streams, self._buffers, opening)
            if not all(map(is_ours, filter(None, (simulator.reset, simulator.step, simulator.observe)))):
                self._comparison = Comparison(self.retrace)
        self._first = 0
        self._stint_steps = 1
        self._take: _Take | None = None
        self._lock = threading.Lock()

    @property
    def position(self) -> tuple[int, int]:
        """The episode being played, and a count that moves with its steps. Any thread may ask."""
        return self._first + int(self._buffers.progress[0]), int(self._buffers.progress[1])

    def held_up(self) -> Episodes | None:
        """The finished episodes of a stint that is still going, which it will yield again. For any thread."""
        with self._lock:
            return self._take()[0] if self._take and self._buffers.progress[0] else None

    def play(self, parameters: Array, numbers: range, policy: int = 0) -> Episodes:
        return Episodes.join(list(self.stints(parameters, numbers, policy)))

    def stints(self, parameters: Array, numbers: range, policy: int = 0) -> Iterator[Episodes]:
        """The episodes in order, a few milliseconds' worth at a time.

        Raises EpisodeError at a fault, with what was played of that episode. Others can be played after it.
        """
        sampling = functools.cache(functools.partial(self._policy.bind, parameters))
        bound = _Bound(sampling, self._adopt(parameters, self._buffers.actions))
        while numbers:
            episodes, fault = self._stint(bound, numbers[:MAX_EPISODES_AT_ONCE], policy, self._compiled)
            if len(episodes):
                yield episodes
            if fault:
                raise fault
            numbers = numbers[len(episodes) :]

    def starts(self, count: int) -> Array:
        """The first observations of `count` resets that take no step."""
        space = self._problem.observation_space
        rows = np.empty((count, space.width), space.dtype)
        write = space.writer(rows)
        for i in range(count):
            self._begin(FIRST_SPARE_RESET + i)
            try:
                write(i, self._stepped.reset(self._first)[0])
            except (Exception, SystemExit) as error:
                raise self._failure(error)  # noqa: B904 (it has its cause)
        return np.asarray(rows[~space.outside(rows)])

    def retrace(self, episode: int, actions: Array, parameters: Array | None = None) -> Iterator[Array]:
        """What the reset and then each action gives: the observation, reward, terminated and truncated.

        It runs in Python, and observations are rounded as they would be stored. A rule among the
        `parameters` is asked again, since its actions were stored without their types.
        """
        follow = None if parameters is None else self._adopt(parameters, np.empty_like(actions))
        space = self._problem.observation_space
        stepped = self._stepped
        row = np.empty((1, space.width), space.dtype)
        write = space.writer(row)
        self._begin(episode)
        observation, _ = stepped.reset(episode)
        write(0, observation)
        yield np.concatenate([row[0], (0.0, 0.0, 0.0)])
        for i in range(len(actions)):
            self._buffers.progress[1] = i + 1
            action = follow(i, observation, NO_MASK) if follow else stepped.action_at(actions, i)
            observation, reward, terminated, truncated, _ = stepped.step(action)
            write(0, observation)
            yield np.concatenate([row[0], np.array((reward, bool(terminated), bool(truncated)), float)])

    def _adopt(self, parameters: Array, actions: Array) -> Follow | None:
        """Give the simulator its keywords among these parameters. Any rule writes into `actions`."""
        if self._problem.configure:
            self._problem.configure(self._policy.variables.keywords(parameters, "simulator"))
        rule = self._policy.rule(parameters)
        return self._stepped.following(rule, actions) if rule else None

    def _begin(self, episode: int, take: _Take | None = None) -> None:
        with self._lock:
            self._first = episode
            self._take = take
            self._buffers.clear()

    def _stint(self, bound: _Bound, numbers: range, policy: int, compiled: CompiledPlayer | None) -> _Taken:
        """The first few of these episodes, up to any that fails."""

        def log_probs(decisions: Decisions) -> Array:
            return bound.sampling(decisions.masks.shape[1] > 0)[1](decisions)

        take = functools.partial(self._buffers.take, numbers.start, policy, log_probs)
        self._begin(numbers.start, take)
        crash, comparison = None, None
        try:
            if compiled and bound.sampling(False)[0].compilable:
                comparison = self._comparison
                self._play_compiled(compiled, bound.sampling(False)[0], numbers)
            else:
                self._play_stepped(bound, numbers)
        except CompilingError:
            raise
        except (Exception, SystemExit) as error:
            crash = self._failure(error)
            if not is_users_fault(error):  # A timeout, say, which Python would not repeat.
                comparison = None
        finally:
            with self._lock:
                self._take = None
        episodes, fault = take(crash)
        if comparison and len(episodes):
            try:
                comparison.check(episodes)
            except (EpisodeError, SystemExit) as error:
                fault = self._failure(error)
                return episodes.part(0, fault.episode - numbers.start), fault
        return episodes, self._in_python(fault, bound, policy) if comparison and fault else fault

    def _in_python(self, fault: EpisodeError, bound: _Bound, policy: int) -> EpisodeError:
        """How Python fails in an episode that failed as machine code."""
        again = self._stint(bound, range(fault.episode, fault.episode + 1), policy, None)[1]
        if again is None:
            raise differs("the simulator", f"episode {fault.episode} fails only if compiled: {fault.cause}")
        return again

    def _play_compiled(self, compiled: CompiledPlayer, sampler: Sampler, numbers: range) -> None:
        buffers = self._buffers
        began = time.perf_counter()
        compiled.play(sampler, numbers.start, len(numbers), self._stint_steps)
        rate = buffers.progress[1] / (time.perf_counter() - began)
        self._stint_steps = int(np.clip(rate * _STINT_SECONDS, 1, buffers.stint_rows))

    def _play_stepped(self, bound: _Bound, numbers: range) -> None:
        row = 0
        deadline = time.perf_counter() + _STINT_SECONDS
        for episode in numbers:
            row = self._stepped.play(lambda masked: bound.sampling(masked)[0], bound.follow, episode, row)
            if row >= self._buffers.stint_rows or time.perf_counter() > deadline:
                break

    def _failure(self, error: BaseException) -> EpisodeError:
        """What was raised while an episode was played, as that episode's failure."""
        episode = self.position[0]
        if is_rays_exit(error):
            raise error
        if isinstance(error, EpisodeError):
            # Machine code cannot be interrupted, so a timeout may name an episode that has since ended.
            if not (self._compiled and self._first <= error.episode <= episode):
                error.episode = episode
            return error
        if isinstance(error, InputError):
            return EpisodeError(episode, str(error))
        failure = EpisodeError(episode, describe(error), transient=True)
        failure.__cause__ = error
        return failure
