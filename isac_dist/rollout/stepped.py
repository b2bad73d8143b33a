"""Episodes played a step at a time through Gymnasium's interface."""

import functools
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.core.spaces import MASK, Space
from isac_dist.core.streams import Streams
from isac_dist.policies.base import Sampler, sample_from_table
from isac_dist.problems.loading import Problem
from isac_dist.rollout.record import Buffers

NO_MASK = np.empty(0, bool)

Choose = Callable[[int, Array, Array], None]
"""`choose(i, mask, stream)` fills row i of the buffers' actions."""
Follow = Callable[[int, Any, Array], Any]
"""`follow(i, observation, mask)` fills that row by a rule, and returns what `step` takes."""


class SteppedPlayer:
    def __init__(self, problem: Problem, streams: Streams, buffers: Buffers, opening: Sampler | None) -> None:
        """`opening` chooses the first action, if the policy does not."""
        self._problem = problem
        self._streams = streams
        self._buffers = buffers
        self._opening = self._calling(opening) if opening else None
        self._action_masks = problem.action_masks
        self._is_masked: bool | None = None
        self._write = problem.observation_space.writer(buffers.observations)
        self._write_last = problem.observation_space.writer(buffers.last_observations)
        self._uniforms: Iterator[float] = iter(())
        self._chosen: tuple[Sampler, Choose] | None = None
        self.step = problem.env.step
        self.action_at = problem.action_space.reader(plain=bool(problem.functions or problem.model))
        """`action_at(actions, i)` is what `step` takes."""

    def following(self, rule: Callable[[Any], Any], actions: Array) -> Follow:
        """A model gets just what the rule returns, and any other simulator the types of its space."""
        space = self._problem.action_space
        write = space.writer(actions, "the rule's action")
        is_model = self._problem.model is not None
        has_choices = bool(space.categorical.any())

        def follow(i: int, observation: Any, mask: Array) -> Any:
            action = rule(observation)
            write(i, action)
            if has_choices:
                _require_allowed(space, actions[i], mask)
            return action if is_model else self.action_at(actions, i)

        return follow

    def reset(self, episode: int) -> tuple[Any, dict[str, Any]]:
        self._streams.begin(episode)
        env = self._problem.env
        if self._problem.functions is None:
            return env.reset(seed=self._streams.reset_seed(episode))
        env.np_random = self._streams.rng  # The same draws as the compiled form of these functions would get.
        return env.reset()

    def play(
        self, sampler_for: Callable[[bool], Sampler], follow: Follow | None, episode: int, i: int
    ) -> int:
        """Play one episode into the buffers from row i on, and return the next free row."""
        buffers = self._buffers
        stream = self._streams.policy
        actions = buffers.actions
        rewards = buffers.rewards
        progress = buffers.progress
        step = self.step
        write = self._write
        action_at = self.action_at
        observation, info = self.reset(episode)
        if not isinstance(info, dict):
            raise InputError("reset must return an observation and a dict")
        write(i, observation)
        mask = self._mask(observation, info)
        # A mask that appears later is an error too, so look wherever one could be.
        may_mask = len(mask) > 0 or isinstance(observation, dict)
        later = self._chooser(sampler_for(len(mask) > 0))
        choose = self._opening or later
        self._uniforms = self._streams.uniforms()
        start, stop = i, i + buffers.longest
        while True:
            if follow:
                action = follow(i, observation, mask)
            else:
                choose(i, mask, stream)
                action = action_at(actions, i)
            progress[1] = i + 1
            observation, rewards[i], terminated, truncated, info = step(action)
            if info:
                buffers.add_metrics(i, info)
            i += 1
            if terminated or truncated or i == stop:
                break
            write(i, observation)
            if may_mask or MASK in info:
                mask = self._mask(observation, info)
            choose = later
        place = progress.item(0)
        self._write_last(place, observation)
        buffers.lengths[place] = i - start
        buffers.ends[place] = bool(terminated), bool(truncated)
        progress[0] = place + 1
        return i

    def _mask(self, observation: Any, info: dict[str, Any]) -> Array:
        """Records what the simulator allows now, by every means that it has of saying so."""
        given = [info[MASK]] if MASK in info else []
        if self._action_masks:
            given.append(self._action_masks())
        mask = self._problem.action_space.joint_mask(observation, given)
        if self._is_masked is None:
            self._is_masked = mask is not None
        if self._is_masked != (mask is not None):
            raise InputError("an action_mask must come with every reset and every step, or with none")
        if mask is None:
            return NO_MASK
        self._buffers.masks.append(mask)
        return mask

    def _chooser(self, sampler: Sampler) -> Choose:
        if self._chosen is None or self._chosen[0] is not sampler:
            is_table = sampler.function is sample_from_table
            self._chosen = (
                sampler,
                self._looking_up(*sampler.arguments) if is_table else self._calling(sampler),
            )
        return self._chosen[1]

    def _calling(self, sampler: Sampler) -> Choose:
        buffers = self._buffers
        return functools.partial(sampler.callable(), sampler.arguments, buffers.observations, buffers.actions)

    def _looking_up(self, cumulative: Array, first_observation: int, first_action: int) -> Choose:
        """`sample_from_table` in Python, which takes less time than a call into machine code does."""
        thresholds = cumulative[:, :-1].tolist()
        by_observation = dict(enumerate(thresholds, first_observation))
        observation_at = self._buffers.observations.item
        actions = self._buffers.actions[:, 0]

        def choose(i: int, mask: Array, stream: Array) -> None:
            row = by_observation.get(observation_at(i), thresholds[0])
            actions[i] = first_action + bisect_right(row, next(self._uniforms))

        return choose


def _require_allowed(space: Space, action: Array, mask: Array) -> None:
    places = (action - space.low)[space.categorical].astype(int)
    if ((places < 0) | (places >= space.levels)).any():
        raise InputError(f"the rule's action {action.squeeze()} is not one of the actions")
    if len(mask) and not mask[places + space.first_choices].all():
        raise InputError(f"the rule's action {action.squeeze()} is one that the mask forbids")
