"""Whole episodes as machine code, for simulators with `compiled=True`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.compiling import compile_function, refusal_explained
from isac_dist.core.spaces import Space
from isac_dist.core.streams import Streams, begin_episode
from isac_dist.policies.base import Sampler, sample_from_table
from isac_dist.problems.simulator import Simulator
from isac_dist.rollout.record import Buffers


class CompiledPlayer:
    """Raises a CompilingError on first use if the functions cannot be compiled."""

    def __init__(
        self, simulator: Simulator, streams: Streams, buffers: Buffers, opening: Sampler | None
    ) -> None:
        self._opening = opening.arguments if opening else (np.ones((1, 1)), 0, 0)
        self._simulator = simulator
        self._streams = streams
        self._buffers = buffers
        self._loops: dict[Callable[..., None], Callable[..., None]] = {}

    def play(self, sampler: Sampler, first: int, count: int, steps: int) -> None:
        """Play up to `count` episodes, starting none once `steps` steps are done."""
        if sampler.function not in self._loops:
            self._loops[sampler.function] = compile_function(_loop(self._simulator, sampler.function))
        streams = self._streams
        buffers = self._buffers
        with refusal_explained("the simulator"):
            self._loops[sampler.function](
                streams.rng,
                (sampler.arguments, self._opening),
                (first, count, steps, buffers.longest),
                (streams.key, streams.state, streams.policy),
                (buffers.observations, buffers.actions, buffers.rewards),
                (buffers.last_observations, buffers.lengths, buffers.ends, buffers.progress),
            )


def _loop(simulator: Simulator, sample: Callable[..., None]) -> Callable[..., None]:
    reset = simulator.reset
    step = simulator.step
    observe = simulator.observe or _itself
    given_first = simulator.first_action is not None
    time_limit = simulator.max_steps or -1
    action_at = Space.of(simulator.action_space).compilable_reader()
    whole = bool(Space.of(simulator.observation_space).whole.any())

    def play(rng: Any, arguments: Any, job: Any, streams: Any, per_step: Any, per_episode: Any) -> None:
        first, count, steps, longest = job
        key, rng_state, stream = streams
        observations, actions, rewards = per_step
        last_observations, lengths, ends, progress = per_episode
        no_mask = np.empty(0, np.bool_)
        i = 0
        for episode in range(count):
            begin_episode(key, first + episode, rng_state, stream)
            state = reset(rng)
            length = 0
            terminated = False
            while not terminated and length != time_limit and length < longest:
                _put(observations, i, observe(state), whole)
                if given_first and length == 0:
                    sample_from_table(arguments[1], observations, actions, i, no_mask, stream)
                else:
                    sample(arguments[0], observations, actions, i, no_mask, stream)
                progress[1] = i + 1
                state, rewards[i], terminated = step(state, action_at(actions, i), rng)
                i = i + 1
                length = length + 1
            _put(last_observations, episode, observe(state), whole)
            lengths[episode] = length
            ends[episode, 0], ends[episode, 1] = terminated, length == time_limit and not terminated
            progress[0] = episode + 1
            if i >= steps:
                break

    return play


def _itself(state: Any) -> Any:
    return state


def _put(rows: Array, i: int, value: Any, whole: bool) -> None:
    if isinstance(value, (int, float, bool)):
        if rows.shape[1] != 1:
            raise ValueError("the observation is one number, but its space holds more")
        _put_number(rows, i, 0, value, whole)
    else:
        if rows.shape[1] != len(value):
            raise ValueError("the observation's length differs from its space's")
        for j in range(len(value)):
            _put_number(rows, i, j, value[j], whole)


def _put_number(rows: Array, i: int, j: int, number: Any, whole: bool) -> None:
    rows[i, j] = number
    if whole and rows[i, j] != number:
        raise ValueError("the observation has a fraction where its space has whole numbers")
