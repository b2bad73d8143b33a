"""Whole runs on the queue through the CLI: Ray against one process, long against short, and resuming."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import isac_dist as isac
from benchmarks.common import Row

RUN = ["run", "queue", "--algorithm", "isac", "--initial", "60"]


def command(store, *words, **environment):
    """Wall seconds, peak memory in MB, and all that it printed."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "isac_dist", *words, "--store", str(store)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(printed)
    return time.perf_counter() - began, usage.ru_maxrss / 1024, printed


def clock(store, name):
    """Seconds from the workers' start to each update."""
    query = f"select seconds from iterations where run = '{name}' order by iteration"
    return isac.sql(query, store=store)["seconds"].to_pylist()


def measure():
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "isac.db")

        def run(name, iterations, workers, **environment):
            words = "--name", name, "--iterations", str(iterations), "--workers", str(workers)
            return command(store, *RUN, *words, **environment)

        run("first", 2, 0)
        printed = run("second", 2, 0, NUMBA_DEBUG_CACHE="1")[2]
        loaded = f"{printed.count('data loaded')} loaded from the cache"
        yield Row(
            "functions compiled at a second start", printed.count("data saved"), at_most=0, source=loaded
        )

        pairs = [(run(f"short{k}", 200, 0), run(f"ray{k}", 200, 2)) for k in range(3)]
        alone, spread = (
            statistics.median(clock(store, f"{name}{k}")[-1] for k in range(3)) for name in ("short", "ray")
        )
        short, ray = pairs[0]
        source = f"{spread:.1f} s against {alone:.1f} s; with starting, {ray[0]:.1f} s and {short[0]:.1f} s"
        yield Row("200 iterations on Ray, over in-process", spread / alone, at_most=2, source=source)

        long = run("long", 2000, 0)
        early, late = (
            statistics.median(b - a for a, b in zip(times[-101:], times[-100:], strict=False))
            for times in (clock(store, "short2"), clock(store, "long"))
        )
        source = f"{late * 1e3:.1f} ms against {early * 1e3:.1f} ms"
        yield Row("time of an iteration, 2,000 over 200", late / early, at_most=1.1, source=source)
        source = f"{long[1]:.0f} MB against {short[1]:.0f} MB"
        yield Row("peak memory, 2,000 over 200", long[1] / short[1], at_most=1.1, source=source)

        early, late = (
            min(
                command(store, "resume", name, "--iterations", str(done + k), "--workers", "0")[0]
                for k in (1, 2, 3)
            )
            for name, done in (("short2", 200), ("long", 2000))
        )
        source = f"{late:.2f} s against {early:.2f} s"
        yield Row("resuming for one iteration, 2,000 over 200", late / early, at_most=1.1, source=source)
