"""`python -m tests.stores.make REVISION` writes this version's small store, for both databases."""

import json
import subprocess
import sys
from pathlib import Path

import sqlalchemy as sa

import isac_dist as isac
from isac_dist.storage.store.location import Location
from tests.models import BOWL, SHOP
from tests.postgres import Postgres, find_binaries
from tests.test_format import digest

RUNS = {
    "auto": {"problem": "queue", "initial": 60, "fresh": 2},
    "gaussian": {"problem": "lqr", "arg": {"steps": 5}, "fresh": 2},
    "isac": {"problem": "queue", "algorithm": "isac", "batch": 4, "window": 8, "arg": {"capacity": 5}},
    "td": {"problem": "gridworld", "algorithm": "td", "batch": 4},
    "flaky": {"problem": "tests.flaky:Flaky", "arg": {"share": 0.3}, "on_failure": "skip", "fresh": 2},
    "rule": SHOP | {"arg": {"days": 3}, "fresh": 2},
    "box": BOWL | {"fresh": 2},
    "joint": {"problem": "tests.models:stall", "vary": {"size": (1, 6)}, "fresh": 2},
}
LOG = "episode,t,observation,action,reward,prob\n0,0,0,1,1.5,0.5\n0,1,1,0,-1,0.25\n1,0,0,0,0,0.5\n"


def fill(store, folder):
    for name, options in RUNS.items():
        isac.optimize(name=name, store=store, iterations=3, workers=0, steps_table=name == "isac", **options)
    (log := folder / "log.csv").write_text(LOG)
    isac.import_run(log, store=store)
    log.unlink()
    engine = sa.create_engine(Location.of(store).url)
    with engine.begin() as connection:  # It would name the machine.
        connection.execute(sa.text("update owners set machine = 'elsewhere'"))
    engine.dispose()
    return digest(store)


if __name__ == "__main__":
    stem, binaries = Path(__file__).with_name(sys.argv[1]), find_binaries()
    server = Postgres(binaries)
    try:
        url = server.new_database()
        expected = fill(url, stem.parent)
        dump = subprocess.check_output([binaries / "pg_dump", "--inserts", "--no-owner", url], text=True)
    finally:
        server.close()
    assert fill(stem.with_suffix(".db"), stem.parent) == expected
    statements = (line for line in dump.splitlines() if line and not line.startswith(("--", "\\")))
    stem.with_suffix(".sql").write_text("\n".join(statements) + "\n")
    stem.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")
