"""How a learner's plans become numbered episodes and policy versions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from isac_dist.core.arrays import Array


class Plan(NamedTuple):
    """The next batch: its episodes are shared among `policies` [count, parameters], in equal stretches.

    Without `policies`, those of the previous batch play again.
    """

    episodes: int
    policies: Array | None
    scenario: int | None = None
    """For common random numbers: each policy plays on the streams from this number on."""


class Batch(NamedTuple):
    """The episodes of one iteration, shared in equal stretches among consecutive policy versions.

    Iteration 0 stands for none: such a batch only checks a result.
    """

    iteration: int
    first_episode: int
    episodes: int
    first_policy: int
    policies: int
    scenario: int | None = None

    @property
    def numbers(self) -> range:
        return range(self.first_episode, self.first_episode + self.episodes)

    def followed_by(self, plan: Plan) -> Batch:
        first_policy, policies = self.first_policy, self.policies
        if plan.policies is not None:
            first_policy, policies = first_policy + policies, len(plan.policies)
        return Batch(
            self.iteration + 1, self.numbers.stop, plan.episodes, first_policy, policies, plan.scenario
        )

    def shares(self, numbers: range) -> Iterator[tuple[int, range]]:
        """Each policy that plays some of these episodes, with those that it plays."""
        start = numbers.start
        while start < numbers.stop:
            place = self._place_of(start)
            stop = min(self._first_of(place + 1), numbers.stop)
            yield self.first_policy + place, range(start, stop)
            start = stop

    def stream(self, episode: int) -> int:
        """The number of the random streams that it plays on."""
        if self.scenario is None:
            return episode
        return self.scenario + episode - self._first_of(self._place_of(episode))

    def _place_of(self, episode: int) -> int:
        return (episode - self.first_episode) * self.policies // self.episodes

    def _first_of(self, place: int) -> int:
        return self.first_episode - (-place * self.episodes // self.policies)


NO_BATCH = Batch(0, 0, 0, 0, 0)
"""What the first batch follows."""
