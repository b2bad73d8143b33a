"""The buffers that episodes are played into, and the checks that they pass on their way out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from isac_dist.arrays import Array
from isac_dist.episodes import MAX_EPISODE_STEPS, Decisions, Episodes
from isac_dist.errors import EpisodeError
from isac_dist.problems.loading import Problem

MAX_EPISODES_AT_ONCE = 4096
MAX_STEPS_AT_ONCE = 65_536
_MAX_EPISODE_BYTES = 2**29


class Buffers:
    """Room for MAX_STEPS_AT_ONCE steps and one whole episode more. Pages never written cost no memory."""

    def __init__(self, problem: Problem) -> None:
        seen, done = problem.observation_space, problem.action_space
        self.longest = min(MAX_EPISODE_STEPS, _MAX_EPISODE_BYTES // (seen.width * seen.dtype.itemsize))
        rows = min(MAX_STEPS_AT_ONCE, self.longest) + self.longest + 1
        self.observations = np.empty((rows, seen.width), seen.dtype)
        self.actions = np.empty((rows, done.width), done.dtype)
        self.rewards = np.empty(rows)
        self.last_observations = np.empty((MAX_EPISODES_AT_ONCE, seen.width), seen.dtype)
        self.lengths = np.empty(MAX_EPISODES_AT_ONCE, np.int64)
        self.ends = np.empty((MAX_EPISODES_AT_ONCE, 2), bool)  # terminated, truncated
        self.masks: list[Array] = []
        self.progress = np.zeros(2, np.int64)
        """Episodes finished in this call, and a count that moves while the simulator does."""
        self._problem = problem

    def take(
        self, first: int, policy: int, log_probs: Callable[[Decisions], Array]
    ) -> tuple[Episodes, EpisodeError | None]:
        """Copies of the finished episodes up to the first faulty one, and that one's fault."""
        count = int(self.progress[0])
        steps = int(self.lengths[:count].sum())
        episodes = Episodes(
            numbers=np.arange(first, first + count),
            policies=np.full(count, policy),
            lengths=self.lengths[:count].copy(),
            terminated=self.ends[:count, 0].copy(),
            truncated=self.ends[:count, 1].copy(),
            last_observations=self.last_observations[:count].copy(),
            observations=self.observations[:steps].copy(),
            actions=self.actions[:steps].copy(),
            rewards=self.rewards[:steps].copy(),
            log_probs=np.empty(0),
            masks=np.array(self.masks[:steps]) if self.masks and steps else np.empty((steps, 0), bool),
        )
        episodes, fault = _before_fault(episodes, self._simulator_fault(episodes))
        if not len(episodes):
            return episodes, fault
        episodes = replace(episodes, log_probs=log_probs(episodes.decisions))
        impossible = ~np.isfinite(episodes.log_probs)
        episodes, earlier = _before_fault(episodes, _first(episodes, impossible, "log_probs"))
        return episodes, earlier or fault

    def _simulator_fault(self, episodes: Episodes) -> EpisodeError | None:
        seen, done = self._problem.observation_space, self._problem.action_space
        faults = [
            _first(episodes, seen.outside(episodes.observations), "observations"),
            _first(episodes, done.outside(episodes.actions), "actions"),
            _first(episodes, ~np.isfinite(episodes.rewards), "rewards"),
        ]
        for bad, cause in (
            (
                seen.outside(episodes.last_observations),
                "its last observation is not finite or not in its space",
            ),
            (
                ~(episodes.terminated | episodes.truncated),
                f"it had not ended after {self.longest:,} steps. Give the simulator a time limit",
            ),
        ):
            if bad.any():
                faults.append(EpisodeError(int(episodes.numbers[bad.argmax()]), cause))
        return min(filter(None, faults), key=lambda fault: fault.episode, default=None)


_CAUSES = {
    "observations": "the observation at step {} is {}, which is not finite or not in its space",
    "actions": "the policy's action at step {} is {}, which is not finite or not in its space",
    "rewards": "the reward at step {} is {}",
    "log_probs": "the policy gives the action that it took at step {} a log-probability of {}",
}


def _first(episodes: Episodes, bad: Array, column: str) -> EpisodeError | None:
    if not bad.any():
        return None
    step = int(bad.argmax())
    number = episodes.numbers[np.searchsorted(episodes.offsets, step, "right") - 1]
    value = np.squeeze(getattr(episodes, column)[step])
    return EpisodeError(int(number), _CAUSES[column].format(episodes.times[step], value))


def _before_fault(episodes: Episodes, fault: EpisodeError | None) -> tuple[Episodes, EpisodeError | None]:
    return (episodes.part(0, fault.episode - int(episodes.numbers[0])) if fault else episodes), fault
