"""The worker that plays episodes and writes them to the store."""

import functools
import threading
import time

from isac_dist.actors.clerk import Clerk
from isac_dist.actors.messages import Setup, Simulated
from isac_dist.actors.watchdog import Watchdog
from isac_dist.episodes import Episodes
from isac_dist.problems.loading import Problem, load_problem
from isac_dist.rollout.player import Player
from isac_dist.rollout.replay import replay
from isac_dist.storage.records import Batch

_FLUSH_SECONDS = 0.4
_FLUSH_BYTES = 2**23
_PROBE_STEPS = 32


class SimulatorWorker:
    """A second thread writes what has finished, so a slow episode holds back none before it."""

    def __init__(self, setup: Setup, problem: Problem | None = None, clerk: Clerk | None = None) -> None:
        self._clerk, options = clerk or Clerk(setup.access), setup.options
        self._policies = functools.lru_cache(1)(self._clerk.policies)
        problem = problem or load_problem(setup.objects.get("problem", options.problem), options.arg)
        self._player = Player(problem, setup.task().policy, options.seed)
        self.watchdog = Watchdog(lambda: self._player.position, setup.step_timeout)
        self._pending: list[Episodes] = []
        self._iteration: int | None = None
        self._failure: Exception | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_flushing, name="isac flush", daemon=True)
        self._thread.start()

    def simulate(self, batch: Batch, numbers: range) -> Simulated:
        """Play and store these episodes of the batch. Those before one that fails are stored too."""
        shares = list(batch.shares(numbers))
        parameters = self._policies(range(shares[0][0], shares[-1][0] + 1))
        self._iteration, began, size = batch.iteration or None, time.perf_counter(), 0
        try:
            with self.watchdog.watching():
                for policy, share in shares:
                    for episodes in self._player.stints(parameters[policy], share, policy):
                        self._pending.append(episodes)
                        size += episodes.nbytes
                        if size > _FLUSH_BYTES or self._failure:
                            self._flush()
                            size = 0
            return Simulated(len(numbers), time.perf_counter() - began)
        finally:
            self._flush()

    def probe(self, starts: int, episodes: int) -> bool:
        """Once, after the first batch: draw spare starts, and find whether a seed repeats its episode."""
        played = self._clerk.episodes(range(min(episodes, _PROBE_STEPS)))
        with self.watchdog.watching():
            replayed = replay(self._player, played, _PROBE_STEPS)
            observations = self._player.starts(starts)
        self._clerk.add_probe(
            observations, {"repeatable": replayed.difference is None, "replayed_steps": replayed.steps}
        )
        return replayed.difference is None

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._clerk.close()

    def _flush(self) -> None:
        with self._lock:
            failure, self._failure = self._failure, None
            if failure:
                self._pending.clear()
                raise failure
            self._write_pending()

    def _write_pending(self) -> None:
        parts = [self._pending.pop(0) for _ in range(len(self._pending))]
        if parts:
            self._clerk.add_episodes(Episodes.join(parts), self._iteration)

    def _keep_flushing(self) -> None:
        saved, previous = None, None
        while not self._closed.wait(_FLUSH_SECONDS):
            episode = self._player.position[0]
            with self._lock:
                try:
                    self._write_pending()
                    if saved != episode == previous and (held := self._player.held_up()):
                        self._clerk.add_episodes(held, self._iteration)
                        saved = episode
                except Exception as error:
                    self._failure = error
            previous = episode
            self.watchdog.check()
