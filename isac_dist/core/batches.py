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


class Batch(NamedTuple):
    """The episodes of one iteration, shared in equal stretches among consecutive policy versions.

    Iteration 0 stands for none: such a batch only checks a result.
    """

    iteration: int
    first_episode: int
    episodes: int
    first_policy: int
    policies: int

    @property
    def numbers(self) -> range:
        return range(self.first_episode, self.first_episode + self.episodes)

    def followed_by(self, plan: Plan) -> Batch:
        first_policy, policies = self.first_policy, self.policies
        if plan.policies is not None:
            first_policy, policies = first_policy + policies, len(plan.policies)
        return Batch(self.iteration + 1, self.numbers.stop, plan.episodes, first_policy, policies)

    def shares(self, numbers: range) -> Iterator[tuple[int, range]]:
        """Each policy that plays some of these episodes, with those that it plays."""
        start = numbers.start
        while start < numbers.stop:
            place = (start - self.first_episode) * self.policies // self.episodes
            stop = min(self.first_episode - (-(place + 1) * self.episodes // self.policies), numbers.stop)
            yield self.first_policy + place, range(start, stop)
            start = stop


NO_BATCH = Batch(0, 0, 0, 0, 0)
"""What the first batch follows."""
