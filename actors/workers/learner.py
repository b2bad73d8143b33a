"""The worker that reads a window from the store, updates, and commits the result."""

import functools
import time

from isac_dist.actors.workers.messages import Learn, Learned, Setup
from isac_dist.actors.workers.store_client import open_store
from isac_dist.core.arrays import Array
from isac_dist.core.batches import Batch
from isac_dist.core.episodes import Episodes
from isac_dist.evaluation.evidence import caveat
from isac_dist.learners.base import Diagnostics
from isac_dist.learners.loop import LearningLoop
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.recent import recent_value
from isac_dist.policies.base import Policy
from isac_dist.policies.catalogue import make_policy
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Iteration, RunRecord
from isac_dist.storage.store.writer import RunWriter


class LearnerWorker:
    """All that it holds is rebuilt from the store when it is made."""

    def __init__(self, setup: Setup) -> None:
        run = setup.access.lease.run
        self._options = setup.options
        self._facts = setup.facts
        self._database = open_store(setup.access)
        self._reader = RunReader(self._database, run)
        self._source = RunReader(self._database, setup.options.source or run)
        self._writer = RunWriter(self._database, setup.access.lease)
        task = setup.task()._replace(inheritance=self._reader.inheritance())
        self._loop = LearningLoop(task, self._other_family())
        self._read_up_to = 0
        self._last: Iteration | None = None

    def handle(self, request: Learn) -> Learned:
        batch, stop, seconds = request
        loop = self._loop
        began = time.perf_counter()
        if not self._read_up_to:
            self._restore()
        if self._last and self._last.iteration == batch.iteration:  # A predecessor committed, then died.
            return Learned(self._last, self._reader.batches_after(batch.iteration)[-1])
        new, policies = self._read(stop)
        read = time.perf_counter()
        before = loop.state["parameters"]
        diagnostics = loop.update(new, policies)
        judged = before if diagnostics.judged is None else diagnostics.judged
        answer = diagnostics.estimate or self._judge(judged, stop - batch.first_episode)
        timing = {"read_seconds": read - began, "update_seconds": time.perf_counter() - read}
        answer = answer.doubted(diagnostics.doubt or caveat(self._source, self._record, stop))
        row = self._row(batch, stop, seconds + time.perf_counter() - began, diagnostics, answer)
        row.details.update(timing)
        next_batch = self._writer.commit(row, loop.state, loop.learner.plan(loop.state))
        self._last = row
        return Learned(row, next_batch)

    def close(self) -> None:
        self._database.close()

    def _other_family(self) -> Policy | None:
        """A mixture of a source's policies needs their family, if it is not the run's own."""
        if not (self._options.source and self._options.ratios == "mixture"):
            return None
        family = self._reader.record().description["source"]["policy"]
        return None if family == self._options.policy else make_policy(family, self._facts)

    def _judge(self, parameters: Array, new: int) -> Answer:
        """A policy that was not fitted to the `new` last episodes."""
        with self._loop.threads.limit(limits=1):
            return recent_value(self._loop.window, new, parameters, self._facts, self._options.gamma)

    @functools.cached_property
    def _record(self) -> RunRecord:
        """Of the run that plays. It is read at the first update, when the simulator has been probed."""
        return self._source.record()

    def _restore(self) -> None:
        """A predecessor that was given up for lost may yet commit, between the reading of row and state."""
        while True:
            self._last = self._reader.latest_whole()
            state = self._reader.arrays("state")
            if self._last == self._reader.latest_whole():
                break
        assert state
        self._loop.state = state
        if self._options.starts and (starts := self._reader.arrays("starts")):
            self._loop.window.starts = starts["observations"]

    def _read(self, stop: int) -> tuple[Episodes, dict[int, Array]]:
        """The episodes that the window lacks, and the parameters of those of their policies that it lacks."""
        window = self._loop.window
        new = self._source.episodes(range(max(self._read_up_to, stop - window.capacity), stop))
        self._read_up_to = stop
        unknown = set(new.policies.tolist()) - window.parameters.keys()
        return new, self._source.policies(range(min(unknown), max(unknown) + 1)) if unknown else {}

    def _row(
        self, batch: Batch, stop: int, seconds: float, diagnostics: Diagnostics, answer: Answer
    ) -> Iteration:
        estimate = answer.as_json()
        new_steps = int(self._loop.window.episodes.lengths[batch.first_episode - stop :].sum())
        return Iteration(
            iteration=batch.iteration,
            episodes=stop,
            steps=new_steps + (self._last.steps if self._last else 0),
            estimate=estimate["value"],
            stderr=estimate["stderr"],
            low=estimate["interval"][0],
            high=estimate["interval"][1],
            ess=estimate["ess"],
            seconds=seconds,
            doubt=answer.reason,
            finished=diagnostics.finished,
            partial=stop < batch.numbers.stop,
            details=dict(diagnostics.details),
            parameters=self._loop.state["parameters"].tolist(),
        )
