"""Finding a simulator that reseeds a generator with a constant, so that all its episodes share one luck.

Its episodes alone cannot tell it from one that is simply deterministic, so this looks at its generators.
"""

import contextlib
import gc
import inspect
import pickle
import random
import re
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import Episodes
from isac_dist.core.errors import is_library
from isac_dist.problems.loading import Problem
from isac_dist.problems.models.env import ModelEnv
from isac_dist.rollout.player import Player

FIXED_SEED = (
    "reset gives a random generator the same seed in every episode, so all episodes have the same luck "
    "and say nothing of how it varies"
)
ADVICE = "Draw all randomness from `rng` or `seed`, or from self.np_random after super().reset(seed=seed)"

_MOST_OBJECTS = 100_000  # Nearest first. This many are searched in about a tenth of a second.
_TWISTER_WORDS = 624  # A Mersenne Twister that has just been seeded stands at the end of its state.


class SeedSpy:
    """Replay some steps through `retrace`, then ask `finds_fixed_seed`, which costs one more reset."""

    def __init__(self, player: Player, problem: Problem) -> None:
        self._player = player
        self._problem = problem
        self._first: list[_Sighting] | None = None

    def retrace(self, episode: int, actions: Array, parameters: Array | None) -> Iterator[Array]:
        outcomes = self._player.retrace(episode, actions, parameters)
        if self._first is None:
            start, self._first = self._reset(outcomes)
            yield start
        yield from outcomes

    def finds_fixed_seed(self, episodes: Episodes) -> bool:
        """`episodes` are those that were replayed."""
        first = self._first or []
        stepped = [seen for seen in first if seen.has_moved()]
        try:
            with _disturbed(first):  # After this, only reseeding brings a state back.
                _, second = self._reset(
                    self._player.retrace(int(episodes.numbers[0]) + 1, episodes.actions[:0])
                )
        except Exception:
            return False
        states = {seen.state for seen in second}
        if any(seen.state in states for seen in stepped):
            return True
        # A reset may draw the whole episode's luck in advance. Beside other luck, that is a fixed layout.
        kept = {id(seen.generator) for seen in second}
        drawn = [seen for seen in first if seen.was_drawn_from]
        other_luck = (
            bool(stepped)
            or any(seen.state not in states and id(seen.generator) not in kept for seen in drawn)
            or bool((episodes.first_observations != episodes.first_observations[0]).any())
        )
        return not other_luck and any(seen.state in states for seen in drawn)

    def _reset(self, outcomes: Iterator[Array]) -> tuple[Array, list[_Sighting]]:
        problem = self._problem
        with _frames_of(
            problem.functions.reset if problem.functions else problem.env.unwrapped.reset
        ) as frames:
            start = next(outcomes)
        if isinstance(problem.env.unwrapped, ModelEnv):
            frames += problem.env.unwrapped.frames()
        roots = [*(dict(frame.f_locals) for frame in frames), problem.env, *problem.code]
        return start, [_Sighting(generator) for generator in (np.random, random, *_generators(roots))]


class _Sighting:
    """A generator, or a module that acts as one, as a reset left it."""

    def __init__(self, generator: Any) -> None:
        self.generator = generator
        self.state = _state(generator)
        self.was_drawn_from = not _is_just_seeded(generator)

    def has_moved(self) -> bool:
        return _state(self.generator) != self.state


def _state(generator: Any) -> bytes:
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps(
        generator.getstate() if hasattr(generator, "getstate") else generator.get_state(False)
    )


def _restore(generator: Any, state: bytes) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = pickle.loads(state)
    else:
        (generator.setstate if hasattr(generator, "setstate") else generator.set_state)(pickle.loads(state))


def _is_just_seeded(generator: Any) -> bool:
    if isinstance(generator, np.random.Generator):
        bits: Any = generator.bit_generator
        return _state(generator) == _state(np.random.Generator(type(bits)(bits.seed_seq)))
    if hasattr(generator, "getstate"):
        return bool(generator.getstate()[1][-1] == _TWISTER_WORDS)
    return bool(generator.get_state(False)["state"].get("pos") == _TWISTER_WORDS)


@contextlib.contextmanager
def _disturbed(sightings: list[_Sighting]) -> Iterator[None]:
    """A number is drawn from each generator, and afterwards all is as it was."""
    states = [_state(seen.generator) for seen in sightings]
    for seen in sightings:
        seen.generator.random()
    try:
        yield
    finally:
        for seen, state in zip(sightings, states, strict=True):
            _restore(seen.generator, state)


@contextlib.contextmanager
def _frames_of(function: Any) -> Iterator[list[types.FrameType]]:
    """Keeps the frame of the function's first call, and so its local variables. It yields to a profiler."""
    frames: list[types.FrameType] = []
    code = getattr(inspect.unwrap(function), "__code__", None)

    def notice(frame: types.FrameType, *_: object) -> None:
        if frame.f_code is code:
            frames.append(frame)
            sys.setprofile(None)

    if code and sys.getprofile() is None:
        sys.setprofile(notice)
    try:
        yield frames
    finally:
        if sys.getprofile() is notice:
            sys.setprofile(None)


def _generators(roots: Iterable[Any]) -> Iterator[Any]:
    """Those that these objects hold, directly or not, and those in the globals of the user's code."""
    waiting = deque(roots)
    met: dict[int, Any] = {}
    while waiting and len(met) < _MOST_OBJECTS:
        item = waiting.popleft()
        if id(item) in met:
            continue
        met[id(item)] = item
        kind = type(item)  # `isinstance` would run the code of a lazy proxy.
        if issubclass(kind, np.random.Generator | np.random.RandomState | random.Random):
            if not issubclass(kind, random.SystemRandom):
                yield item
        elif not _belongs_to_a_library(item):
            held = _held_by(item)[: _MOST_OBJECTS // 10]
            waiting.extend(part for part in held if not issubclass(type(part), int | float | str))


def _held_by(item: Any) -> list[Any]:
    """Of a module's globals, not Python's own: its loader may lead to everything in the process."""
    if type(item) is dict and "__loader__" in item:
        return [value for name, value in list(item.items()) if not re.fullmatch("__.*__", str(name))]
    return gc.get_referents(item)


def _belongs_to_a_library(item: Any) -> bool:
    """Such code leads through its globals to everything in the process."""
    if type(item) is types.FunctionType:
        return is_library(item.__code__.co_filename)
    if issubclass(type(item), type):
        item = sys.modules.get(item.__module__)
    if not issubclass(type(item), types.ModuleType):
        return False
    file = vars(item).get("__file__")
    return is_library(file) if file else item.__name__ != "__main__"
