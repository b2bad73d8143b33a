"""Every public function on odd problems, at a usual size and ten times that, on both databases.

The measure is the time at ten times the size over the time at the usual one, which should stay near 10.
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete

import isac_dist as isac
from benchmarks.common import ROOT, Row, seconds
from tests.postgres import Postgres, find_binaries

# Each shape's observation width, actions, episode length and usual number of episodes.
SHAPES = {
    "one-step episodes": (3, 5, 1, 10_000),
    "100,000-step episodes": (2, 2, 100_000, 2),
    "200 dimensions": (200, 2, 100, 50),
    "1,000 actions": (3, 1000, 20, 100),
    "1,000 and 10,000 policies": (1, 2, 4, 1000),
}


def drifting(width, actions, length):
    def step(x, action, rng):
        push = 2 * action / (actions - 1) - 1
        return 0.9 * x + 0.2 * push + 0.3 * rng.standard_normal(width), -((x[0] - 1) ** 2), False

    space = Box(-np.inf, np.inf, (width,), float)
    return isac.Simulator(
        lambda rng: rng.standard_normal(width), step, space, Discrete(actions), length, compiled=True
    )


def timings(shape, episodes, store, folder):
    width, actions, length, _ = SHAPES[shape]
    problem, at = drifting(width, actions, length), {"store": store}
    here, many = {"workers": 0, **at}, episodes if "policies" in shape else 2
    parameters = np.random.default_rng(0).normal(size=(many, (width + 1) * actions)) / (
        10 * width * length**0.5
    )
    learning = {"episodes": episodes, "window": episodes, "fresh": 0, **here}
    work = {
        "collect": lambda: isac.collect(
            problem, name="log", parameters=parameters, episodes=episodes, **here
        ),
        "auto": lambda: isac.optimize(problem, name="auto", **learning),
        "isac": lambda: isac.optimize(
            problem,
            name="isac",
            algorithm="isac",
            batch=1 if many > 2 else max(episodes // 10, 1),
            **learning,
        ),
        "resume": lambda: isac.resume("isac", problem=problem, episodes=episodes + 1, **here),
        "td": lambda: isac.optimize(
            problem, algorithm="td", source="log", target=parameters[0], features="polynomial:1", **here
        ),
        "evaluate": lambda: isac.evaluate("log", parameters[0], **at),
        "runs, show": lambda: (isac.runs(**at), isac.open_run("isac", **at).history(10)),
        "episodes": lambda: isac.open_run("log", **at).episodes(sort="reward", limit=10),
        "sql": lambda: isac.sql("select action, avg(reward) from steps where run = 'log' group by 1", **at),
        "report": lambda: isac.report(["auto", "isac"], folder / "report.html", **at),
        "export": lambda: [isac.export_run("log", folder / f"log.{end}", **at) for end in ("parquet", "csv")],
        "import": lambda: [
            isac.import_run(folder / f"log.{end}", name=end, **at) for end in ("parquet", "csv")
        ],
        "move": lambda: isac.export_run("isac", folder / "moved.db", **at),
        "prune, delete": lambda: (isac.prune("csv", keep=1, **at), isac.delete("parquet", **at)),
    }
    if actions > 100:  # Its weights would number actions × features, and its problems have few actions.
        del work["td"]
    return {name: seconds(function) for name, function in work.items()}


def in_own_process(timings, shapes, shape, stores):
    """Times at the three sizes; the tiny one also loads and compiles."""
    usual, found = shapes[shape][-1], []
    for episodes, store in zip((2, usual, 10 * usual), stores, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            times = timings(shape, episodes, store or Path(folder, "isac.db"), Path(folder))
        found.append(times | {"peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20})
        print(shape, {key: round(value, 2) for key, value in found[-1].items()}, file=sys.stderr)
    print(json.dumps(found))


def rows(module, shapes):
    server = Postgres(find_binaries())
    try:
        for shape in shapes:
            for database, new in (("SQLite", str), ("PostgreSQL", server.new_database)):
                command = [sys.executable, "-m", module, shape, new(), new(), new()]
                tiny, usual, large = json.loads(subprocess.check_output(command, cwd=ROOT))
                for work in large:
                    source = f"{tiny[work]:.2f}, {usual[work]:.2f}, {large[work]:.2f}"
                    yield Row(
                        f"{shape}, {database}: {work}", large[work] / usual[work], at_most=15, source=source
                    )
    finally:
        server.close()


def measure():
    return rows(__name__, SHAPES)


if __name__ == "__main__":
    in_own_process(timings, SHAPES, sys.argv[1], sys.argv[2:])
