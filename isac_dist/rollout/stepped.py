"""Episodes played a step at a time through Gymnasium's interface."""

from collections.abc import Callable
from typing import Any

import numpy as np

from isac_dist.arrays import Array
from isac_dist.errors import InputError
from isac_dist.policies.base import Sampler
from isac_dist.problems.loading import Problem
from isac_dist.rollout.record import Buffers
from isac_dist.streams import Streams

_NO_MASK = np.empty(0, bool)


class SteppedPlayer:
    def __init__(self, problem: Problem, streams: Streams, buffers: Buffers, opening: Sampler | None) -> None:
        """`opening` chooses the first action, if the policy does not."""
        self._problem, self._streams, self._buffers, self._opening = problem, streams, buffers, opening
        self._flatten = None if problem.observation_space.flat else problem.observation_space.flatten

    def reset(self, episode: int) -> tuple[Any, dict[str, Any]]:
        self._streams.begin(episode)
        if self._problem.functions is None:
            return self._problem.env.reset(seed=self._streams.reset_seed(episode))
        # The same draws as the compiled form of these functions would get.
        self._problem.env.np_random = self._streams.rng
        return self._problem.env.reset()

    def play(self, sampler_for: Callable[[bool], Sampler], episode: int, i: int) -> int:
        """Play one episode into the buffers from row i on, and return the next free row."""
        buffers, flatten, space = self._buffers, self._flatten, self._problem.action_space
        observations, actions, rewards = buffers.observations, buffers.actions, buffers.rewards
        step, stream, progress = self._problem.env.step, self._streams.policy, buffers.progress
        observation, info = self.reset(episode)
        if not isinstance(info, dict):
            raise InputError("reset must return an observation and a dict")
        self._require_width(observation)
        masked, mask = "action_mask" in info, _NO_MASK
        sampler = sampler_for(masked)
        sample, arguments, scalar = sampler.callable(), sampler.arguments, space.scalar
        start, stop, opening = i, i + buffers.longest, self._opening
        terminated = truncated = False
        while not (terminated or truncated) and i < stop:
            observations[i] = observation if flatten is None else flatten(observation)
            if masked or "action_mask" in info:
                mask = self._mask(info, masked)
            if opening and i == start:
                opening.callable()(opening.arguments, observations, actions, i, mask, stream)
            else:
                sample(arguments, observations, actions, i, mask, stream)
            action = actions.item(i) if scalar else space.restore(actions[i])
            progress[1] = i + 1
            observation, rewards[i], terminated, truncated, info = step(action)
            i += 1
        place = progress[0]
        buffers.last_observations[place] = observation if flatten is None else flatten(observation)
        buffers.lengths[place] = i - start
        buffers.ends[place] = terminated, truncated
        progress[0] += 1
        return i

    def _require_width(self, observation: Any) -> None:
        """NumPy would silently repeat one number across the row."""
        space = self._problem.observation_space
        if space.flat and np.size(observation) != space.width:
            raise InputError(
                f"an observation has {np.size(observation)} numbers, but its space {space.width}"
            )

    def _mask(self, info: dict[str, Any], masked: bool) -> Array:
        if not masked or "action_mask" not in info:
            raise InputError("an action_mask must be in the info of reset and of every step, or of none")
        self._buffers.masks.append(self._problem.action_space.mask(info["action_mask"]))
        return self._buffers.masks[-1]
