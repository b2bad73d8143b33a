"""How the rate of whole runs grows with the actors, in batches of 100 of the queue's episodes."""

import heapq
import tempfile
from pathlib import Path

import isac_dist as isac
from benchmarks.common import Row
from isac_dist.actors.placement.local_ray import local_ray

PROBLEM = f"{Path(__file__).with_name('peers')}/slow_queue.py:SlowQueue"
ACTORS = 16


def rate(folder, workers, iterations, counted, lag=0, **arg):
    """Steps a second over the last `counted` iterations, by when every actor has started; and the run."""
    options = {"algorithm": "isac", "batch": 100, "window": 1000, "starts": 100, "lag": lag, "arg": arg}
    run = isac.optimize(
        PROBLEM, store=Path(folder, "isac.db"), workers=workers, iterations=iterations, **options
    )
    with run.reader() as reader:
        first, *_, last = reader.latest(counted + 1)
    return (last.steps - first.steps) / (last.seconds - first.seconds), run


def ideal_gain(run, counted):
    """With no overhead: each episode goes to the first free actor, and each batch awaits its last."""
    lengths, elapsed = run.episodes()["length"].to_numpy()[-100 * counted :].reshape(counted, 100), 0
    for batch in lengths:
        ends = [0] * ACTORS
        for length in batch:
            heapq.heapreplace(ends, ends[0] + length)
        elapsed += max(ends)
    return lengths.sum() / elapsed


def measure():
    with tempfile.TemporaryDirectory() as folder, local_ray(ACTORS):
        one = rate(folder, 1, 2, 1, sleep=0.001)[0]
        for lag in (0, 1):
            many, run = rate(folder, ACTORS, 24, 12, lag, sleep=0.001)
            source = f"{many:,.0f} against {one:,.0f} steps/s"
            source += (
                "" if lag else f"; waiting for each batch's last episode allows {ideal_gain(run, 12):.1f}"
            )
            yield Row(
                f"16 actors over one, sleeping 1 ms a step, lag {lag}", many / one, at_least=13, source=source
            )
        one, two = (rate(folder, workers, 3, 2, sums=30_000)[0] for workers in (1, 2))
        source = f"{two:,.0f} against {one:,.0f} steps/s"
        yield Row("2 actors over one, computing, lag 0", two / one, at_least=1.8, source=source)
