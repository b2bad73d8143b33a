"""The worker that reads a window from the store, updates, and commits the result."""

import functools
import time

from threadpoolctl import ThreadpoolController

from isac_dist.actors.workers.messages import Learned, Setup
from isac_dist.actors.workers.store_client import open_store
from isac_dist.evaluation.evidence import caveat
from isac_dist.experiment import make_learner
from isac_dist.learners.base import Diagnostics, State
from isac_dist.offpolicy.value.answer import Answer
from isac_dist.offpolicy.value.recent import recent_value
from isac_dist.offpolicy.window import Window
from isac_dist.policies.catalogue import make_policy
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Batch, Iteration, RunRecord
from isac_dist.storage.store.writer import RunWriter


class LearnerWorker:
    """All that it holds is rebuilt from the store when it is made."""

    def __init__(self, setup: Setup) -> None:
        self._task, options = setup.task(), setup.options
        self._description = setup.description
        self._learner = make_learner(self._task)
        self._database = open_store(setup.access)
        self._reader = RunReader(self._database, setup.access.lease.run)
        self._source = RunReader(self._database, options.source or setup.access.lease.run)
        self._writer = RunWriter(self._database, setup.access.lease)
        behaving = self._task.policy
        if (
            options.source
            and options.ratios == "mixture"
            and setup.description["source"]["policy"] != options.policy
        ):
            behaving = make_policy(setup.description["source"]["policy"], setup.description)
        assert options.window
        self._window = Window(behaving, options.window)
        self._read_up_to = 0
        self._last: Iteration | None = None
        self._state: State | None = None
        self._threads = ThreadpoolController()

    def learn(self, batch: Batch, stop: int, seconds: float) -> Learned:
        """Update from the episodes before `stop`, which ends the batch unless an episode budget cuts it."""
        began = time.perf_counter()
        if self._state is None:
            self._last, self._state = self._checkpoint()
        if self._last and self._last.iteration == batch.iteration:  # A predecessor committed, then died.
            return Learned(self._last, self._reader.batches_after(batch.iteration)[-1])
        self._slide(stop)
        read = time.perf_counter()
        with self._threads.limit(limits=1):  # The number of threads changes how BLAS rounds.
            state, diagnostics = self._learner.step(self._state, self._window)
            answer = diagnostics.estimate or self._judge(self._state, stop - batch.first_episode)
        timing = {"read_seconds": read - began, "update_seconds": time.perf_counter() - read}
        answer = answer.doubted(diagnostics.doubt or caveat(self._source, self._record, stop))
        row = self._row(batch, stop, seconds + time.perf_counter() - began, state, diagnostics, answer)
        row.details.update(timing)
        next_batch = self._writer.commit(row, state, self._learner.plan(state))
        self._last, self._state = row, state
        return Learned(row, next_batch)

    def close(self) -> None:
        self._database.close()

    def _judge(self, state: State, new: int) -> Answer:
        """The policy that would have been handed over before the newest episodes came."""
        return recent_value(
            self._window, new, state["parameters"], self._description, self._task.options.gamma
        )

    @functools.cached_property
    def _record(self) -> RunRecord:
        """Of the run that plays. It is read at the first update, when the simulator has been probed."""
        return self._source.record()

    def _checkpoint(self) -> tuple[Iteration | None, State]:
        """A predecessor that was given up for lost may yet commit, between the reading of the two."""
        while True:
            last, state = self._reader.latest_whole(), self._reader.arrays("state")
            assert state
            if last == self._reader.latest_whole():
                return last, state

    def _slide(self, stop: int) -> None:
        new = self._source.episodes(range(max(self._read_up_to, stop - self._window.capacity), stop))
        unknown = set(new.policies.tolist()) - self._window.parameters.keys()
        self._window.extend(
            new, self._source.policies(range(min(unknown), max(unknown) + 1)) if unknown else {}
        )
        self._read_up_to = stop
        if self._task.options.starts and self._window.starts is None:
            starts = self._reader.arrays("starts")
            assert starts
            self._window.starts = starts["observations"]

    def _row(
        self, batch: Batch, stop: int, seconds: float, state: State, diagnostics: Diagnostics, answer: Answer
    ) -> Iteration:
        estimate = answer.as_json()
        new_steps = int(self._window.episodes.lengths[batch.first_episode - stop :].sum())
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
            parameters=state["parameters"].tolist(),
        )
