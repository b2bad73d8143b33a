"""Writing and reading queue episodes on SQLite, durably and 100 at a time, against a row a step."""

import sqlite3
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import Row, median_seconds, player_for, seconds
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.ownership import create_run
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.writer import RunWriter

EMPTY_RUN = {"problem": "queue", "algorithm": "isac", "options": {}, "budget": {}, "description": {}}


def product(path, batches):
    """Seconds to write, seconds to read, and bytes."""
    with Database(Location.of(path), create=True) as database:
        writer = RunWriter(database, create_run(database, "run", EMPTY_RUN, {}, []))
        reader = RunReader(database, "run")
        writing = sum(seconds(writer.add_episodes, batch, 1) for batch in batches)
        reading = median_seconds(
            lambda: [reader.episodes(range(b.numbers[0], b.numbers[-1] + 1)) for b in batches]
        )
    return writing, reading, path.stat().st_size


def row_a_step(path, batches):
    connection = sqlite3.connect(path)
    connection.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
        "CREATE TABLE steps (episode INTEGER, t INTEGER, observation INTEGER, action INTEGER, reward REAL,"
        " log_prob REAL, PRIMARY KEY (episode, t)) WITHOUT ROWID"
    )

    def write(batch):
        episodes = np.repeat(batch.numbers, batch.lengths)
        columns = (
            episodes,
            batch.times,
            batch.observations[:, 0],
            batch.actions[:, 0],
            batch.rewards,
            batch.log_probs,
        )
        with connection:
            rows = zip(*(column.tolist() for column in columns), strict=True)
            connection.executemany("INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?)", rows)

    def read(batch):
        span = int(batch.numbers[0]), int(batch.numbers[-1])
        return np.array(
            connection.execute("SELECT * FROM steps WHERE episode BETWEEN ? AND ?", span).fetchall()
        )

    writing = sum(seconds(write, batch) for batch in batches)
    reading = median_seconds(lambda: [read(batch) for batch in batches], 1)
    connection.close()
    return writing, reading, path.stat().st_size


def queue_batches(count):
    _, player = player_for("queue")
    thetas = np.random.default_rng(0).uniform(0, 100, (count, 1))
    return [player.play(theta, range(100 * k, 100 * k + 100), k) for k, theta in enumerate(thetas)]


def measure():
    batches = queue_batches(200)
    steps = sum(batch.steps for batch in batches)
    with tempfile.TemporaryDirectory() as folder:
        rounds = [
            [store(Path(folder, f"{store.__name__}{turn}.db"), batches) for store in (product, row_a_step)]
            for turn in range(3)
        ]
    ours, rows = np.median(rounds, axis=0)
    for i, work in enumerate(("writing", "reading")):
        source = f"{steps / ours[i] / 1e6:.1f}M against {steps / rows[i] / 1e6:.2f}M steps/s"
        yield Row(f"{work}: times faster than a row a step", rows[i] / ours[i], 10, source=source)
    source = f"{ours[2] / steps:.1f} against {rows[2] / steps:.1f} bytes a step"
    yield Row("size, over a row a step's", ours[2] / rows[2], at_most=0.333, source=source)
