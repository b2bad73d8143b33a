"""The worker that plays episodes and writes them to the store."""

import contextlib
import functools
import threading
import time
from collections.abc import Iterable
from dataclasses import replace

from isac_dist.actors.workers import probe
from isac_dist.actors.workers.messages import Probe, Probed, Setup, Simulate, Simulated
from isac_dist.actors.workers.store_client import StoreClient
from isac_dist.core.arrays import Array
from isac_dist.core.compiling import working_seconds
from isac_dist.core.episodes import ATTEMPT_STRIDE, Episodes
from isac_dist.core.errors import EpisodeError, IsacError
from isac_dist.experiment.posing import pose
from isac_dist.problems.loading import Problem
from isac_dist.rollout.player import Player
from isac_dist.watchdog.watchdog import Backstop, Watchdog

_FLUSH_SECONDS = 1.0
_FLUSH_BYTES = 2**23
_HELD_UP_SECONDS = 0.4


class SimulatorWorker:
    """While an episode is slow, a second thread writes those that finished before it.

    It writes at no other time, since a step that took the GIL would freeze it with the store locked.
    """

    def __init__(
        self,
        setup: Setup,
        backstop: Backstop,
        problem: Problem | None = None,
        store: StoreClient | None = None,
    ) -> None:
        """If a `problem` is given, the caller closes it."""
        options = setup.options
        self._store = store or StoreClient(setup.access)
        self._policies = functools.lru_cache(1)(self._store.policies)
        self._owns_problem = problem is None
        self._problem = problem or pose(options, setup.objects, setup.facts)
        self._watchdog = Watchdog(setup.step_timeout, backstop)
        policy = setup.task().policy
        self._variables = policy.variables
        self._player = Player(self._watchdog.announcing(self._problem), policy, options.seed)
        self._pending: list[Episodes] = []
        self._iteration: int | None = None
        self._offset = 0
        self._shares_luck = False
        self._size = 0
        self._due = 0.0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_flushing, name="isac flush", daemon=True)
        self._thread.start()

    def handle(self, request: Simulate | Probe) -> Simulated | Probed:
        return self._probe(request) if isinstance(request, Probe) else self._simulate(request)

    def _simulate(self, request: Simulate) -> Simulated:
        """The episodes before one that fails are stored too."""
        batch, numbers, _, attempt = request
        shares = list(batch.shares(numbers))
        parameters = self._policies(range(shares[0][0], shares[-1][0] + 1))
        self._iteration = batch.iteration or None
        self._shares_luck = batch.scenario is not None
        self._due = time.monotonic() + _FLUSH_SECONDS
        began = working_seconds()
        try:
            for policy, share in shares:
                first = batch.stream(share.start) + attempt * ATTEMPT_STRIDE
                self._play(parameters[policy], range(first, first + len(share)), policy, first - share.start)
            return Simulated(len(numbers), working_seconds() - began)
        finally:
            self._flush()

    def _play(self, parameters: Array, streams: range, policy: int, offset: int) -> None:
        """`offset` is what the numbers of the streams exceed the episodes' by."""
        with self._lock:
            self._offset = offset
        try:
            with self._watchdog.watching(self._player, offset):
                self._gather(self._player.stints(parameters, streams, policy))
        except EpisodeError as error:
            error.stream = error.episode
            error.episode -= offset
            error.played = None if error.played is None else self._renumbered(error.played)
            error.settings = self._variables.named(parameters)
            raise

    def _probe(self, request: Probe) -> Probed:
        recording = self._store.recording(range(request.episodes)) if request.episodes else None
        with self._watchdog.watching(self._player):
            findings = probe.seeding(self._player, self._problem, recording, request) if recording else {}
            starts = probe.spare_starts(self._player, request)
        if starts is not None:
            self._store.add_starts(starts)
        return Probed(findings, probe.warnings(findings, starts, request))

    def close(self) -> None:
        self._watchdog.close()
        self._closed.set()
        if self._owns_problem:
            self._problem.close()
        self._thread.join()
        self._store.close()

    def _gather(self, stints: Iterable[Episodes]) -> None:
        for episodes in stints:
            self._pending.append(self._renumbered(episodes))
            self._size += episodes.nbytes
            if self._size > _FLUSH_BYTES or time.monotonic() > self._due:
                with self._watchdog.paused():
                    self._flush()

    def _flush(self) -> None:
        with self._lock:
            try:
                self._write_pending()
            finally:
                self._pending.clear()
                self._size = 0
                self._due = time.monotonic() + _FLUSH_SECONDS

    def _write_pending(self) -> None:
        if parts := self._pending[:]:
            self._write(Episodes.join(parts))
            del self._pending[: len(parts)]

    def _write(self, episodes: Episodes) -> None:
        self._store.add_episodes(episodes, self._iteration)

    def _renumbered(self, episodes: Episodes) -> Episodes:
        """From the numbers of their random streams to their own."""
        scenarios = episodes.numbers if self._shares_luck else None
        return replace(episodes, numbers=episodes.numbers - self._offset, scenarios=scenarios)

    def _keep_flushing(self) -> None:
        saved = previous = None
        while not self._closed.wait(_HELD_UP_SECONDS):
            episode = self._player.position[0] - self._offset
            if saved != episode == previous:
                # What is not written stays pending, and the next flush meets the same fault or gets past it.
                with self._lock, contextlib.suppress(IsacError):
                    self._write_pending()
                    if held := self._player.held_up():
                        self._write(self._renumbered(held))
                    saved = episode
            previous = episode
