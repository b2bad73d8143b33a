"""Export and import at two sizes, and round trips through Minari itself."""

import tempfile
from pathlib import Path

import isac_dist as isac
from benchmarks.common import Row, ask_peer, peer_python, seconds
from benchmarks.formats import PEERS

PATHS = {"Parquet": "out.parquet", "CSV": "out.csv", "Minari": "out-v0", "another store": "out.db"}


def rates(folder, episodes):
    """Steps a second out and in, for each format."""
    folder.mkdir()
    store = folder / "isac.db"
    run = isac.collect("queue", name="run", store=store, parameters=[60], episodes=episodes, workers=0)
    steps, found = run.summary()["steps"], {}
    for kind, name in PATHS.items():
        found[f"export to {kind}"] = steps / seconds(isac.export_run, "run", folder / name, store=store)
        found[f"import from {kind}"] = steps / seconds(isac.import_run, folder / name, name=kind, store=store)
    found["--steps-table"] = steps / seconds(isac.export_run, "run", store=store, steps_table=True)
    return found


def steps_changed_by_minari(folder, problem):
    """Minari opens an export and writes it again in each of its forms; each copy is imported."""
    store, name = folder / f"{problem}.db", problem.lower()
    isac.collect(problem, name="run", store=store, episodes=5, workers=0)
    isac.export_run("run", folder / name, store=store)
    python, changed = peer_python("minari", *PEERS["minari"]), 0
    for form in ("hdf5", "arrow"):
        ask_peer(python, "minari_copy", folder / name, folder / f"{name}-{form}", form)
        isac.import_run(folder / f"{name}-{form}", name=form, store=store)
        ours, theirs = (f"select * exclude run from steps where run = '{run}'" for run in ("run", form))
        changed += len(isac.sql(f"({ours} except {theirs}) union all ({theirs} except {ours})", store=store))
    return changed


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rates(folder / "warm", 2)
        usual, large = rates(folder / "usual", 500), rates(folder / "large", 5000)
        for work in usual:
            source = f"{usual[work] / 1e6:.2f}M, then {large[work] / 1e6:.2f}M steps/s"
            yield Row(
                f"{work}: time a step at 10 times the size",
                usual[work] / large[work],
                at_most=1.5,
                source=source,
            )
        changed = sum(
            steps_changed_by_minari(folder, problem) for problem in ("Pendulum-v1", "Blackjack-v1", "Taxi-v4")
        )
        yield Row(
            "steps changed by a round trip through Minari",
            changed,
            at_most=0,
            source="box, tuple and discrete",
        )
