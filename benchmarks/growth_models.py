"""`growth` for models, rules, constraints and sources; and what a call of `decide` or `record` adds."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import isac_dist as isac
from benchmarks import growth
from benchmarks.common import ROOT, Row, median_seconds, seconds

NAMES = [f"m{number}" for number in range(50)]


def top_up(level, targets=(5.0, 5.0)):
    return max(targets[int(level) % len(targets)] - level, 0.0)


def top_up_50(level, targets=(5.0,) * 50):
    return top_up(level, targets)


def tank(rng, decide, record, steps=50, metrics=0, actions=None):
    level = 5.0
    for used in rng.uniform(0, 10, steps).tolist():
        level += decide(level, actions) / (actions / 10 if actions else 1)
        record(held=level, short=used > level, **dict.fromkeys(NAMES[:metrics], used))
        level = max(level - used, 0)


# Each shape's rule, the model's arguments, and the usual number of episodes.
SHAPES = {
    "50 metrics": ("top_up", {"metrics": 48}, 100),
    "50 varied numbers": ("top_up_50", {}, 30),
    "1,000 and 10,000 settings": ("top_up", {"steps": 5}, 1000),
    "1,000 actions": (None, {"actions": 1000, "steps": 20}, 30),
    "100,000-step episodes": ("top_up", {"steps": 100_000}, 3),
}


def timings(shape, episodes, store, folder):
    rule, arg, _ = SHAPES[shape]
    at = {"store": store}
    here = {"workers": 0, **at}
    posed = {"problem": f"{__file__}:tank", "arg": arg, "minimize": "held + 20 * short"}
    posed |= {"policy": f"{__file__}:{rule}", "vary": {"targets": (0.0, 20.0)}} if rule else {}
    constraints = [f"short <= {arg.get('steps', 50) / 5}"]
    settings = np.random.default_rng(0).uniform(0, 20, (episodes, 2))
    name = "log" if "settings" in shape else "auto"

    def command(*words):
        words = sys.executable, "-m", "isac_dist", *words, f"--store={store}"
        subprocess.run(words, cwd=ROOT, check=True, capture_output=True)

    work = {
        "collect": lambda: isac.collect(name="log", parameters=settings, episodes=episodes, **posed, **here),
        "auto": lambda: isac.optimize(
            name="auto", episodes=episodes, constraints=constraints, **posed, **here
        ),
        "resume": lambda: isac.resume("auto", episodes=episodes + 1, **here),
        "source": lambda: isac.optimize(source=name, minimize="held + 40 * short", episodes=0, **at),
        "evaluate": lambda: isac.evaluate(name, **at),
        "report": lambda: isac.report("auto", folder / "report.html", **at),
        "export": lambda: isac.export_run(name, folder / "steps.parquet", **at),
        "isac show": lambda: command("show", "auto"),
        "isac sql": lambda: command("sql", "select avg(metrics.held) from steps"),
        "isac evaluate": lambda: command("evaluate", name),
    }
    if name != "log":
        del work["collect"]
    return {name: seconds(function) for name, function in work.items()}


def calls():
    """Everything that a stored step costs beyond the model and its rule, over its two calls."""
    steps = 100_000

    def bare():
        tank(np.random.default_rng(0), lambda level, _: top_up(level), lambda **_: None, steps)

    def stored(episodes):
        options = {"policy": top_up, "arg": {"steps": steps}, "minimize": "held", "workers": 0}
        return median_seconds(lambda: isac.collect(tank, episodes=episodes, store=store, **options), 3)

    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "isac.db")
        added = (stored(4) - stored(1)) / 3 - median_seconds(bare)
    return Row("µs that a call of decide or record adds", 1e6 * added / (2 * steps), at_most=10)


def measure():
    yield calls()
    yield from growth.rows(__name__, SHAPES)


if __name__ == "__main__":
    growth.in_own_process(timings, SHAPES, sys.argv[1], sys.argv[2:])
