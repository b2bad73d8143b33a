"""A stored run as evidence on a policy: the episodes that may judge it, and those that it was fitted to."""

import logging
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import FIRST_CHECK, Episodes
from isac_dist.core.errors import InputError
from isac_dist.core.formulas import Formula
from isac_dist.core.measures import rescored
from isac_dist.learners.catalogue import algorithm
from isac_dist.offpolicy.sample import Source
from isac_dist.offpolicy.step_mixture import Behaviour, Behaviours
from isac_dist.offpolicy.value.doubt import LEFT_OUT
from isac_dist.options.settings import Options
from isac_dist.policies.base import Policy
from isac_dist.rollout.replay import policy_difference
from isac_dist.storage.store import failures
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import ALL_EPISODES, Iteration, RunRecord

MAX_SAMPLE_BYTES = 2**32
BACKGROUND_STEPS = 500_000  # More would add to the time, and little to a critic.
FITTED = "the policy was fitted to these episodes, which flatter it; --fresh plays new ones"
UNPLAYED = "no stored episode can vouch for this policy; `isac evaluate --fresh 30` plays some"
_VERIFIED_EPISODES = 32

_log = logging.getLogger(__name__)


class Evidence(NamedTuple):
    """`family` is that of the policies that played. Without it, the logged probabilities stand for them."""

    reader: RunReader
    record: RunRecord
    family: Policy | None
    behaviours: Behaviours
    objective: Formula | None = None
    """If it is not the run's own."""

    def source(self, chunks: Iterable[Episodes], beside: Sequence[Source] = ()) -> list[Source]:
        """These episodes as one source, if there are any. They must fit in memory `beside` others."""
        if not (parts := list(within_memory(chunks, sum(other.episodes.nbytes for other in beside)))):
            return []
        episodes = self._scored(Episodes.join(parts))
        if self.record.is_log:  # It has no seed, but two imports of one log are one log.
            digest = zlib.crc32(episodes.rewards.tobytes() + episodes.actions.tobytes())
            return [Source(episodes, -1 - digest, {})]
        played = self._played(self.family, episodes) if self.family else {}
        behaviours = self.behaviours.of(self.family, played) if self.family else {}
        if self._knows_luck(set(behaviours.values()), len(episodes)):
            behaviours = {}
        spare = (self.reader.arrays("starts") or {}).get("observations")
        return [Source(episodes, self.record.options["seed"], behaviours, spare)]

    def held_out(self) -> list[Source]:
        """The inherited episodes that the first update did not see, with their logged probabilities."""
        inheritance = self.reader.inheritance()
        if not (inheritance and inheritance.is_held_out.any()):
            return []
        return [Source(self._scored(inheritance.chosen(inheritance.is_held_out).episodes), -1, {})]

    def _scored(self, episodes: Episodes) -> Episodes:
        own = Options.from_json(self.record.options).objective
        return rescored(episodes, own, self.objective or own)

    def recent(self, update: Iteration) -> range:
        """The newest episodes that this update had seen. They lie in its window, which pruning keeps."""
        affordable = max(BACKGROUND_STEPS * update.episodes // max(update.steps, 1), 1)
        count = min(affordable, self.record.options["window"])
        return range(max(update.episodes - count, 0), update.episodes)

    def _knows_luck(self, behaviours: set[Behaviour], episodes: int) -> bool:
        """Whether a mixture of a learner's policies would be biased, as the later ones favour lucky episodes.

        The bias goes as parameters / episodes, so it passes the standard error at √episodes parameters.
        """
        size = self.family.size if self.family else 0
        return algorithm(self.record.algorithm).optimises and len(behaviours) > 1 and size**2 > episodes

    def _played(self, family: Policy, episodes: Episodes) -> dict[int, Array]:
        """Each version's parameters. None at all if the family no longer gives the stored probabilities."""
        numbers = np.unique(episodes.policies)
        stored: dict[int, Array] = {}
        for group in filter(len, np.split(numbers, [np.searchsorted(numbers, FIRST_CHECK)])):
            stored |= self.reader.policies(range(int(group[0]), int(group[-1]) + 1))
        try:
            for place in np.unique(np.linspace(0, len(episodes) - 1, _VERIFIED_EPISODES, dtype=int)):
                parameters = family.checked(stored[int(episodes.policies[place])], "the stored policy")
                if difference := policy_difference(family, parameters, episodes.part(place, place + 1)):
                    raise InputError(f"its policy has changed: {difference}")
        except InputError as error:
            warn_of_logged_probabilities(self.record.name, error)
            return {}
        return stored


def warn_of_logged_probabilities(run: str, cause: InputError) -> None:
    _log.warning("using the logged probabilities of %r, not mixture weights: %s", run, cause)


def within_memory(chunks: Iterable[Episodes], held: int = 0) -> Iterator[Episodes]:
    """`held` counts the bytes of other episodes in the same sample."""
    for chunk in chunks:
        held += chunk.nbytes
        if held > MAX_SAMPLE_BYTES:
            raise InputError(f"the episodes take over {MAX_SAMPLE_BYTES >> 30} GiB; use fewer, with --window")
        yield chunk


def caveat(reader: RunReader, record: RunRecord, episodes: int | None = None) -> str | None:
    """Why no value from this run's episodes, or from the first few, can be believed."""
    if record.description.get("fixed_seed"):
        return "the simulator seeds itself with a constant, so all episodes have the same luck"
    skipped = failures.counts(reader, ALL_EPISODES[:episodes]).skipped
    share = skipped and skipped / (skipped + (episodes or reader.totals(ALL_EPISODES)[0]))
    if share > LEFT_OUT:
        return f"{share:.0%} of the episodes failed and were skipped, so this is the value of the others"
    return None
