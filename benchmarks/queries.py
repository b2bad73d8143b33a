"""Queries on a SQLite store of 100 million queue steps, against one of 1,000 episodes."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import isac_dist as isac
from benchmarks.common import Row, median_seconds, seconds
from benchmarks.store import queue_batches
from isac_dist.api.queries import episodes
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.ownership import LeaseHolder, take_over
from isac_dist.storage.store.writer import RunWriter

AGGREGATE = "select sum(n) n from (select observation, count(*) n, avg(reward) from steps group by all)"


def fill(store, count):
    """A run of this many episodes: the same thousand again and again, in chunks of a hundred."""
    run = isac.collect("queue", name="run", store=store, episodes=100, workers=0)
    batches = queue_batches(10)
    with Database(Location.of(store)) as database:
        lease = take_over(database, "run", {})
        for k in range(1, count // 100):
            batch = batches[k % 10]
            RunWriter(database, lease).add_episodes(replace(batch, numbers=batches[0].numbers + 100 * k), 1)
        LeaseHolder(database, lease).release("done", None, {})
    return run


def command(*words):
    """Its output, and its peak memory in bytes."""
    process = subprocess.Popen([sys.executable, "-m", "isac_dist", *map(str, words)], stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return output, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def point_reads(run, count):
    def window():
        with run.reader() as reader:
            reader.episodes(range(count - 100, count))

    query = f"from steps where run = 'run' and episode = {count // 2}"
    return {
        "the steps of the last 100 episodes": median_seconds(window, 21),
        "episodes --last 100": median_seconds(lambda: episodes(run, last=100), 21),
        "a query on one episode": median_seconds(lambda: isac.sql(query, store=run.location.path), 9),
    }


def measure():
    with tempfile.TemporaryDirectory() as folder:
        store, outputs = Path(folder, "large.db"), []
        small, large = (
            point_reads(fill(Path(folder, "small.db"), 1000), 1000),
            point_reads(fill(store, 10**6), 10**6),
        )
        for work in small:
            source = f"{large[work] * 1e3:.1f} against {small[work] * 1e3:.1f} ms"
            yield Row(
                f"{work}: of 1,000,000 over of 1,000", large[work] / small[work], at_most=2, source=source
            )
        taken = seconds(lambda: outputs.extend(command("sql", AGGREGATE, "--json", "--store", store)))
        steps = json.loads(outputs[0])[0]["n"]
        assert steps >= 10**8
        yield Row("an aggregate: million steps a second", steps / taken / 1e6, 5, source=f"{steps:,} steps")
        yield Row("an aggregate: peak memory, GB", outputs[1] / 1e9, at_most=1)
        for words in (["runs"], ["show", "run"]):
            taken = median_seconds(lambda words=words: command(*words, "--store", store), 3)
            yield Row(f"isac {words[0]}: seconds", taken, at_most=1)
