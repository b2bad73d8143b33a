"""The loop of a run: hand out episodes, and have the learner update whenever a batch is whole."""

import itertools
import logging
import math
from collections import Counter, deque
from collections.abc import Iterable

from isac_dist.actors.loop.backlog import Backlog
from isac_dist.actors.loop.failures import FailureHandler
from isac_dist.actors.loop.progress import Progress
from isac_dist.actors.loop.time_budget import TimeBudget
from isac_dist.actors.placement.pool import LEARNER, WorkerPool
from isac_dist.actors.workers.messages import (
    Learn,
    Learned,
    Probe,
    Probed,
    Reply,
    Request,
    Simulate,
    WorkerLost,
)
from isac_dist.actors.workers.probe import first_probe, probe_without
from isac_dist.core.batches import Batch
from isac_dist.core.episodes import ATTEMPT_STRIDE, FIRST_CHECK, FIRST_SPARE_RESET
from isac_dist.core.errors import EpisodeError, IsacError
from isac_dist.learners.base import Task
from isac_dist.options.settings import Budget
from isac_dist.storage.store import failures
from isac_dist.storage.store.ownership import LeaseHolder
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Iteration
from isac_dist.storage.store.writer import RunWriter

MAX_TRIES = 3

_SPLIT = 16  # Each death costs a new process, so pieces shrink quickly to the one episode that kills it.
_PROBE_EPISODES = 3  # A probe makes at least three resets and a step, which take no longer than these.

_log = logging.getLogger(__name__)


class Driver:
    def __init__(
        self, writer: RunWriter, holder: LeaseHolder, task: Task, budget: Budget, handler: FailureHandler
    ) -> None:
        self._reader = reader = RunReader(writer.database, writer.lease.run)
        self._writer = writer
        self._holder = holder
        self._options = options = task.options
        self._variables = task.policy.variables
        self._budget = budget
        self._handler = handler
        description = reader.record().description
        self._costs = description["costs"]
        available = description["source"]["episodes"] if options.source else FIRST_CHECK
        self._last_episode = available if budget.episodes is None else min(budget.episodes, available)
        whole = reader.latest_whole()
        updates = whole.iteration if whole else 0
        self._played = whole.episodes if whole else 0
        self._latest = next(iter(reader.latest()), None)
        self._backlog = Backlog(self._latest.seconds / max(self._latest.episodes, 1) if self._latest else 0.0)
        self._batches = deque[Batch]()
        self._time = TimeBudget(lambda: holder.seconds, options, budget, reader.latest(2))
        probed = "repeatable" in description or options.source is not None
        self._probe = None if probed else first_probe(reader, task)
        self._checking = self._spent = self._has_had_enough = False
        self._busy: dict[int, Request] = {}
        self._tries: Counter[int] = Counter()
        planners = {
            row.iteration + 1 + options.lag: row for row in reader.history(updates - options.lag, updates)
        }
        for batch in reader.batches_after(updates):
            self._open(batch, planners.get(batch.iteration), resumed=True)

    @property
    def has_work(self) -> bool:
        return (self._can_update or self._can_play) and (self._checking or not self._has_had_enough)

    def stop_learning(self) -> None:
        """As if the budget were spent. The result is still checked."""
        self._has_had_enough = True

    def check(self, parts: Iterable[tuple[Batch, range]]) -> None:
        """Turn from learning to playing these episodes, of batches that only check the result."""
        self._checking = True
        self._backlog.clear()
        self._batches.clear()
        for batch, numbers in parts:
            self._queue_missing(batch, numbers)

    def step(self, pool: WorkerPool, hand_out: bool = True) -> None:
        """Give every idle worker something to do, then wait a moment for an answer."""
        if hand_out and self.has_work:
            self._hand_out(pool)
        for worker, reply in pool.wait(0.2):
            self._receive(self._busy.pop(worker), reply)

    @property
    def is_waiting(self) -> bool:
        return bool(self._busy)

    @property
    def episode_seconds(self) -> float:
        return self._backlog.episode_seconds

    def progress(self) -> Progress:
        name = self._reader.name
        seconds = self._holder.seconds
        progress = Progress.of(name, self._costs, self._budget, self._latest, self._played, seconds)
        doing = "playing the final check" if self._checking else None
        if self._is_busy_with(Probe):
            doing = "trying the simulator's seeds and resets"
        best = self._variables.named(self._latest.parameters) if self._latest else {}
        return progress._replace(doing=doing, failures=self._handler.count, best=best)

    @property
    def _seconds_left(self) -> float:
        return self._time.left_for_checking() if self._checking else self._time.left_for_learning()

    @property
    def _can_play(self) -> bool:
        return bool(self._backlog) and self._backlog.episode_seconds < self._seconds_left

    @property
    def _can_update(self) -> bool:
        whole = bool(self._batches) and self._backlog.is_finished(self._batches[0])
        return whole and self._time.allows_update()

    def _open(self, batch: Batch, planner: Iteration | None, resumed: bool = False) -> None:
        """Queue the batch's episodes, as far as the budget reaches.

        Only the update that planned it is asked, so that with a lag the end does not depend on timing.
        """
        budget = self._budget
        numbers = self._within_budget(batch)
        self._spent = bool(
            self._spent
            or batch.iteration > (budget.iterations or math.inf)
            or (planner and planner.finished and not budget)
            or (planner and _steps_before(batch, planner) >= (budget.max_steps or math.inf))
            or numbers.stop <= max(numbers.start, self._latest.episodes if self._latest else 0)
        )
        if self._spent:
            return
        self._batches.append(batch)
        if self._options.source:
            self._played += len(numbers)
        elif resumed:
            self._played += self._queue_missing(batch, numbers)
        else:
            self._backlog.add(Simulate(batch, numbers))

    def _queue_missing(self, batch: Batch, numbers: range, largest: float = math.inf) -> int:
        """Queue those that are not stored, each skipped one by itself. Returns how many are stored."""
        gaps = self._reader.missing(numbers)
        attempts = failures.attempts(failures.listed(self._reader, numbers))
        for gap in gaps:
            skipped = [episode for episode in attempts if episode in gap]
            edges = sorted({gap.start, gap.stop, *skipped, *(episode + 1 for episode in skipped)})
            for start, stop in itertools.pairwise(edges):
                self._backlog.add(Simulate(batch, range(start, stop), largest, attempts.get(start, 0)))
        return len(numbers) - sum(map(len, gaps))

    def _within_budget(self, batch: Batch) -> range:
        return range(batch.first_episode, min(batch.numbers.stop, self._last_episode))

    def _is_busy_with(self, *kinds: type) -> bool:
        return any(type(request) in kinds for request in self._busy.values())

    def _hand_out(self, pool: WorkerPool) -> None:
        def submit(worker: int, request: Request) -> None:
            self._busy[worker] = request
            pool.submit(worker, request)

        simulators = pool.simulators()
        idle = [worker for worker in simulators if worker not in self._busy]
        if self._can_update and not self._is_busy_with(Learn, Probe):
            stop = self._within_budget(self._batches[0]).stop
            if not self._probe:
                submit(LEARNER, Learn(self._batches[0], stop, self._holder.seconds))
            elif idle:
                has_time = self._time.allows_update(after=_PROBE_EPISODES * self._backlog.episode_seconds)
                episodes = min(self._probe.episodes, stop) if has_time else 0
                submit(idle.pop(0), self._probe._replace(episodes=episodes, seconds=self._holder.seconds))
        for worker in idle:
            if self._can_play:
                submit(worker, self._backlog.take(len(simulators), self._seconds_left))

    def _receive(self, request: Request, reply: Reply) -> None:
        """The request says what its result is."""
        if reply.error:
            self._recover(request, reply.error)
            return
        match request:
            case Simulate():
                self._backlog.settle(request, reply.result)
                self._played += len(request.numbers)
            case Probe():
                self._probed(reply.result)
            case Learn():
                self._learned(reply.result)

    def _probed(self, probed: Probed) -> None:
        self._probe = None
        self._writer.describe(probed.findings)
        for warning in probed.warnings:
            _log.warning("%s", warning)

    def _learned(self, learned: Learned) -> None:
        self._batches.popleft()
        self._tries.pop(LEARNER, None)
        self._latest = learned.row
        self._time.note_update(learned.row)
        if learned.next_batch:
            self._open(learned.next_batch, learned.row)

    def _recover(self, request: Request, fault: IsacError) -> None:
        """To find the episode that kills a process, its episodes are retried in ever smaller pieces."""
        piece = request if isinstance(request, Simulate) else None
        largest = piece.largest if piece else math.inf
        if isinstance(fault, EpisodeError):
            self._fail(piece, fault, self._tries_for(fault))
        elif not isinstance(fault, WorkerLost):
            raise fault
        elif fault.with_node:
            _log.warning("a worker was lost with its node; its unstored work is done again")
        elif isinstance(request, Learn):
            error = IsacError(f"the learner's process died ({fault})")
            if not self._may_try_again(LEARNER, error, MAX_TRIES):
                raise error
        elif piece is None or (len(piece.numbers) == 1 and self._reader.missing(piece.numbers)):
            episode = piece.numbers[0] if piece else FIRST_SPARE_RESET
            death = EpisodeError(episode, self._handler.cause_of_death)
            death.stream = piece.batch.stream(episode) + piece.attempt * ATTEMPT_STRIDE if piece else None
            self._fail(piece, death, MAX_TRIES)
        else:
            largest = len(piece.numbers) // _SPLIT
            _log.warning("a simulator's process died; playing its unstored episodes again")
        if piece:
            self._played += self._queue_missing(piece.batch, piece.numbers, largest)
            self._backlog.settle(piece)

    def _tries_for(self, error: EpisodeError) -> int:
        """Where failures are expected, one more try tells a passing fault from the episode's own."""
        return 1 if not error.transient else 2 if self._handler.passes else MAX_TRIES

    def _fail(self, piece: Simulate | None, error: EpisodeError, tries: int) -> None:
        if self._may_try_again(error.episode, error, tries):
            return
        if piece:
            self._handler.handle(error, piece.attempt, piece.batch.iteration or None)
        elif self._probe and self._handler.passes:
            _log.warning("a trial of the simulator's seeds and resets is cut short: %s", error.cause)
            self._probe = probe_without(self._probe, error.episode)
        else:
            raise self._handler.stop_probe(error)

    def _may_try_again(self, subject: int, error: IsacError, tries: int) -> bool:
        self._tries[subject] += 1
        if self._tries[subject] >= tries:
            del self._tries[subject]
            return False
        if subject == LEARNER or not self._handler.passes:
            _log.warning("%s. Trying again.", str(error).rstrip("."))
        return True


def _steps_before(batch: Batch, planner: Iteration) -> float:
    """Under a lag, the episodes that the planner has not seen count as being of the usual length."""
    return planner.steps * batch.first_episode / max(planner.episodes, 1)
