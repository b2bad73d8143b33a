"""The one way in which episodes are played, whatever the simulator and the policy."""

import functools
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np

from isac_dist.arrays import Array
from isac_dist.compiling import COMPILE_ERRORS
from isac_dist.episodes import FIRST_SPARE_RESET, Episodes
from isac_dist.errors import EpisodeError, InputError, describe
from isac_dist.policies.base import Policy, Sampler
from isac_dist.problems.loading import Problem
from isac_dist.rollout.compiled import CompiledPlayer
from isac_dist.rollout.record import MAX_EPISODES_AT_ONCE, MAX_STEPS_AT_ONCE, Buffers
from isac_dist.rollout.stepped import SteppedPlayer
from isac_dist.streams import Streams

_STINT_SECONDS = 0.005


class Player:
    def __init__(self, problem: Problem, policy: Policy, seed: int) -> None:
        self.streams = Streams(seed)
        self._problem, self._policy, self._buffers = problem, policy, Buffers(problem)
        opening = None if policy.first_action is None else policy.table_sampler(policy.first_action[None])
        self._stepped = SteppedPlayer(problem, self.streams, self._buffers, opening)
        self._compiled = None
        if problem.functions and problem.observation_space.flat and problem.action_space.flat:
            self._compiled = CompiledPlayer(problem.functions, self.streams, self._buffers, opening)
        self.compile_error: Exception | None = None
        self._first = 0
        self._stint_steps = 1
        self._take: Callable[[], tuple[Episodes, EpisodeError | None]] | None = None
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
        bound = functools.cache(functools.partial(self._policy.bind, parameters))
        buffers, first = self._buffers, numbers.start

        def take(crash: EpisodeError | None = None) -> tuple[Episodes, EpisodeError | None]:
            return buffers.take(self._first, policy, lambda d: bound(d.masks.shape[1] > 0)[1](d), crash)

        while first < numbers.stop:
            with self._lock:
                self._first, self._take = first, take
                buffers.clear()
            crash = None
            try:
                self._stint(lambda masked: bound(masked)[0], min(numbers.stop - first, MAX_EPISODES_AT_ONCE))
            except (Exception, SystemExit) as error:
                crash = _failure(self.position[0], error)
            with self._lock:
                self._take = None
                episodes, fault = take(crash)
            if len(episodes):
                yield episodes
            first += len(episodes)
            if fault:
                raise fault

    def starts(self, count: int) -> Array:
        """The first observations of `count` resets that take no step."""
        space = self._problem.observation_space
        rows = np.empty((count, space.width), space.dtype)
        for i in range(count):
            self._first, self._take, self._buffers.progress[0] = FIRST_SPARE_RESET + i, None, 0
            try:
                rows[i] = space.flatten(self._stepped.reset(self._first)[0])
            except (Exception, SystemExit) as error:
                raise _failure(self._first, error)  # noqa: B904 (it has its cause)
        return np.asarray(rows[~space.outside(rows)])

    def retrace(self, episode: int, actions: Array, raw: bool = False) -> Iterator[Array]:
        """What the reset and then each action gives: the observation, reward, terminated and truncated.

        Unless `raw`, observations are rounded as they would be stored.
        """
        seen, done = self._problem.observation_space, self._problem.action_space
        dtype = np.dtype(float) if raw else seen.dtype
        self._first, self._take, self._buffers.progress[0] = episode, None, 0
        yield np.append(seen.flatten(self._stepped.reset(episode)[0]).astype(dtype), [0.0, 0.0, 0.0])
        for action in actions:
            self._buffers.progress[1] += 1
            observation, *outcome, _ = self._problem.env.step(done.restore(action))
            yield np.append(seen.flatten(observation).astype(dtype), np.array(outcome, float))

    def _stint(self, sampler_for: Callable[[bool], Sampler], count: int) -> None:
        buffers, began = self._buffers, time.perf_counter()
        most = min(MAX_STEPS_AT_ONCE, buffers.longest)
        if self._compiled and sampler_for(False).compilable:
            try:
                self._compiled.play(sampler_for(False), self._first, count, self._stint_steps)
            except COMPILE_ERRORS as error:
                self._compiled, self.compile_error = None, error
            else:
                rate = buffers.lengths[: buffers.progress[0]].sum() / (time.perf_counter() - began)
                self._stint_steps = int(np.clip(rate * _STINT_SECONDS, 1, most))
                return
        row = 0
        for episode in range(self._first, self._first + count):
            row = self._stepped.play(sampler_for, episode, row)
            if row >= most or time.perf_counter() - began > _STINT_SECONDS:
                break


def _failure(episode: int, error: BaseException) -> EpisodeError:
    """What was raised while an episode was played, as that episode's failure."""
    if hasattr(error, "ray_terminate_msg"):  # This exit is Ray's, which is ending the worker.
        raise error
    if isinstance(error, EpisodeError):
        error.episode = episode
        return error
    if isinstance(error, InputError):
        return EpisodeError(episode, str(error))
    failure = EpisodeError(episode, describe(error), transient=True)
    failure.__cause__ = error
    return failure
