"""The most that the driver, the learner and PostgreSQL can each take, and a model of clusters from that.

`python -m benchmarks.ceilings` measures them and rewrites the section "Sizing" of docs/clusters.md.
"""

import contextlib
import heapq
import re
import time
from collections import deque
from typing import NamedTuple

import psutil

import isac_dist as isac
from benchmarks.common import ROOT, Row
from benchmarks.scale import PROBLEM
from isac_dist.actors.loop.backlog import Backlog
from isac_dist.actors.workers.messages import Simulate, Simulated
from isac_dist.core.batches import NO_BATCH, Plan
from isac_dist.storage.store.ownership import take_over
from isac_dist.storage.store.writer import RunWriter
from tests.postgres import Postgres, find_binaries

_EPISODE_STEPS = 114.5
_WRITES = 1000
_BATCH = 10


class Ceilings(NamedTuple):
    calls: float
    learned_steps: float
    writes: float
    writes_a_connection: float
    bytes_a_step: float


LABELS = Ceilings(
    "driver: calls to actors per second of its CPU time",
    "learner: new steps read and learned from a second",
    "PostgreSQL: writes of one episode per second of the server's CPU time",
    "PostgreSQL: such writes a second through one connection",
    "PostgreSQL: bytes a step, written so",
)


def driver_calls(store):
    """Batches as small as the actors are few, so that each call is one episode or one update."""
    clocks = {}

    def note(progress):
        clocks.setdefault(progress.latest and progress.latest.iteration, time.process_time())

    options = {"algorithm": "is", "batch": 2, "window": 2, "iterations": 160, "arg": {"sleep": 0.0002}}
    isac.optimize(PROBLEM, store=store, workers=2, progress=note, **options)
    return 3 * (160 - 40) / (clocks[160] - clocks[40])


def handed_out(calls, actors, episode_seconds):
    """Episodes a second, if the real backlog serves imagined actors and the driver makes so many calls.

    A batch has `_BATCH` episodes for each actor, and the lag is 1.
    """
    backlog = Backlog()
    batches = deque()
    latest = NO_BATCH
    answers = []
    clock = played = 0
    while latest.iteration <= 8:
        while len(batches) < 2:
            batches.append(latest := latest.followed_by(Plan(_BATCH * actors, None)))
            backlog.add(Simulate(latest, latest.numbers))
        while backlog and len(answers) < actors:
            piece = backlog.take(actors)
            clock += 1 / calls
            heapq.heappush(answers, (clock + len(piece.numbers) * episode_seconds, piece.numbers[0], piece))
        ready, _, piece = heapq.heappop(answers)
        clock = max(clock, ready)
        played += len(piece.numbers)
        backlog.settle(piece, Simulated(len(piece.numbers), len(piece.numbers) * episode_seconds))
        if backlog.is_finished(batches[0]):
            batches.popleft()
    return played / clock


def learned_steps(store):
    """The paper's ISAC on the queue, from a full window."""
    options = {"algorithm": "isac", "initial": 36, "batch": 1000, "window": 10_000, "iterations": 25}
    run = isac.optimize("queue", name="source", store=store, workers=0, **options)
    with run.reader() as reader:
        before, *rows = reader.latest(11)
    seconds = sum(row.details["read_seconds"] + row.details["update_seconds"] for row in rows)
    return (rows[-1].steps - before.steps) / seconds, run


def single_writes(postgres, source, store):
    with source.reader() as reader:
        episodes = reader.episodes(range(1, _WRITES + 1))
    target = isac.collect("queue", store=store, episodes=1, workers=0)
    with target.reader() as reader:
        writer = RunWriter(reader.database, take_over(reader.database, target.name, {}))
        backend = writer.write(
            lambda connection: connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        )
        server, size = psutil.Process(backend), f"SELECT pg_database_size('{target.location.url.database}')"
        began, busy, held = time.perf_counter(), sum(server.cpu_times()[:2]), postgres.execute(size)[0][0]
        for number in range(_WRITES):
            writer.add_episodes(episodes.part(number, number + 1), 2)
        seconds, busy = time.perf_counter() - began, sum(server.cpu_times()[:2]) - busy
    return _WRITES / busy, _WRITES / seconds, (postgres.execute(size)[0][0] - held) / episodes.steps


def measured():
    with contextlib.closing(Postgres(find_binaries())) as postgres:
        store = postgres.new_database()
        calls, (steps, run) = driver_calls(store), learned_steps(store)
        return Ceilings(calls, steps, *single_writes(postgres, run, postgres.new_database()))


def measure():
    yield from map(Row, LABELS, ceilings := measured(), strict=True)
    episodes = handed_out(ceilings.calls, 1000, _EPISODE_STEPS / 1000)
    yield Row("driver: episodes a second for 1,000 actors at 1 ms a step (model)", episodes, at_least=2400)


def sizing(ceilings):
    """Markdown. Each episode is taken to cost a write, which is the worst case."""
    shared = {
        "the learner": ceilings.learned_steps,
        "PostgreSQL": ceilings.writes * _EPISODE_STEPS,
    }
    lines = ["| measured | |", "| --- | --- |"]
    lines += [f"| {label} | {_rounded(value)} |" for label, value in zip(LABELS, ceilings, strict=True)]
    lines += ["", "| a step takes | actors | steps a second (model) | limited by | 10⁶ steps | 10⁸ | 10¹⁰ |"]
    lines += ["| --- " * 7 + "|"]
    for cost, seconds in (("1 ms", 0.001), ("10 ms", 0.01), ("1 s", 1)):
        for actors in (16, 100, 1000):
            served = handed_out(ceilings.calls, actors, seconds * _EPISODE_STEPS) * _EPISODE_STEPS
            limits = shared | {"the actors" if served > 0.9 * actors / seconds else "the driver": served}
            limit = min(limits, key=limits.get)
            times = " | ".join(_duration(10**power / limits[limit]) for power in (6, 8, 10))
            lines.append(f"| {cost} | {actors:,} | {_rounded(limits[limit])} | {limit} | {times} |")
    sizes = " | ".join(f"{_rounded(ceilings.bytes_a_step * 10**power / 1e9)} GB" for power in (6, 8, 10))
    return "\n".join([*lines, f"| the store | | | | {sizes} |"])


def _rounded(value):
    return f"{float(f'{value:.2g}'):,.10g}"


def _duration(seconds):
    units = (("years", 31_557_600), ("days", 86_400), ("h", 3600), ("min", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("s", 1))
    return f"{_rounded(seconds / size)} {unit}"


if __name__ == "__main__":
    page, tables = ROOT / "docs/clusters.md", sizing(measured())
    page.write_text(re.sub(r"(?s)(?<=<!-- sizing -->\n).*(?=<!-- end -->)", f"{tables}\n", page.read_text()))
    print(tables)
