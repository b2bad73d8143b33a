"""Random streams that depend on a run's seed and an episode's number, and on nothing else.

Making a NumPy generator costs more than a whole short episode, so one generator is reseeded in place.
The policy draws from a second stream (SplitMix64), so its choices never shift the simulator's noise.
"""

import ctypes
import math
from collections.abc import Iterator

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Streams:
    """A simulator's generator, with a writable view of its state, and a policy's stream."""

    def __init__(self, seed: int) -> None:
        self.key = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
        self.policy = np.zeros(1, np.uint64)
        self.rng = np.random.Generator(np.random.SFC64(0))
        # SFC64's state is four words, then a flag and a spare 32-bit number that share a fifth.
        address = self.rng.bit_generator.ctypes.state_address
        self.state = np.ctypeslib.as_array((ctypes.c_uint64 * 5).from_address(address))

    def begin(self, episode: int) -> None:
        begin_episode(self.key, episode, self.state, self.policy)

    def uniforms(self) -> Iterator[float]:
        """What `uniform` would give in turn. It draws ahead, so nothing else may use the stream meanwhile."""
        block = np.empty(32)  # A call into machine code costs about as much as this many draws.
        while True:
            _fill(block, self.policy)
            yield from block.tolist()

    def reset_seed(self, episode: int) -> int:
        """The seed for Gymnasium's `reset`. It fits a C int, and differs for any 2³¹ episodes in a row."""
        return (int(self.key) + episode * 1_327_217_885) % 2**31


@kernel
def begin_episode(key: np.uint64, episode: int, state: Array, stream: Array) -> None:
    stream[0] = _scramble(key ^ _scramble(np.uint64(episode)))
    reseed(state, stream)


@kernel
def reseed(state: Array, stream: Array) -> None:
    for word in range(3):
        state[word] = _next(stream)
    state[3], state[4] = 1, 0


@kernel
def uniform(stream: Array) -> float:
    """A number in [0, 1)."""
    return float(np.int64(_next(stream) >> np.uint64(11))) * 2.0**-53


@kernel
def _fill(block: Array, stream: Array) -> None:
    for i in range(len(block)):
        block[i] = uniform(stream)


@kernel
def normal(stream: Array) -> float:
    return math.sqrt(-2.0 * math.log(1.0 - uniform(stream))) * math.cos(2.0 * math.pi * uniform(stream))


@kernel
def _next(stream: Array) -> np.uint64:
    stream[0] += _GOLDEN
    return _scramble(stream[0])


@kernel
def _scramble(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))
