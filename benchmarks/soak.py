"""200 seeded faults done to one job on a loopback cluster, which must end as an undisturbed run does.

It takes about twenty minutes. Filling a disk needs root, to mount a small one.
"""

import contextlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import Row
from tests.cluster import Cluster
from tests.postgres import Postgres, find_binaries
from tests.rig import Rig
from tests.support import wait_until

FAULTS = {
    "kill_simulator": 16,
    "kill_learner": 10,
    "kill_node": 5,
    "kill_driver": 4,
    "kill_head": 2,
    "restart_postgres": 24,
    "cut_commit": 68,
    "fill_disk": 22,
    "terminate_driver": 3,
    "rival_resume": 4,
    "freeze_driver": 2,
    "simulator_exits": 8,
    "simulator_raises": 22,
    "simulator_hangs": 1,
    "simulator_gives_nan": 1,
    "hold_transaction": 8,
}


@contextlib.contextmanager
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=64m,uid=nobody,mode=700", "tmpfs", folder], check=True
        )
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, postgres):
    """Until a write of the run has failed for it."""

    def failures():
        return (postgres.folder / "log").read_text().count("No space left")

    before = failures()
    with contextlib.suppress(OSError), (disk / "ballast").open("wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(2**20))
    wait_until(lambda: failures() > before)
    (disk / "ballast").unlink()


def soak(rig, faults, fill_disk):
    """Returns how many faults ended a driver that should have outlived them."""
    rig.start()
    assert rig.goes_on()
    began, stops = time.monotonic(), 0
    for number, fault in enumerate(faults, 1):
        print(f"{time.monotonic() - began:5.0f} s  fault {number}: {fault}", file=sys.stderr, flush=True)
        (fill_disk if fault == "fill_disk" else getattr(rig, fault))()
        if not rig.goes_on():
            stops += 1
            print(rig.log()[-2000:], file=sys.stderr)
            rig.resume()
            assert rig.goes_on()
    return stops


def measure():
    seed, root = int(os.environ.get("ISAC_SOAK_SEED", 0)), os.geteuid() == 0
    faults = [fault for fault, count in FAULTS.items() for _ in range(count) if root or fault != "fill_disk"]
    random.Random(seed).shuffle(faults)
    with contextlib.ExitStack() as stack:
        folder = tempfile.mkdtemp(prefix="isac-soak-")
        print(f"the submitters' log is in {folder}", file=sys.stderr)
        disk = stack.enter_context(small_disk()) if root else None
        postgres = stack.enter_context(contextlib.closing(Postgres(find_binaries())))
        if disk:
            postgres.execute(f"CREATE TABLESPACE small LOCATION '{disk}'")
        store = postgres.new_database("TABLESPACE small" if disk else "")
        cluster = stack.enter_context(contextlib.closing(Cluster(dashboard=True)))
        cluster.start_head()
        for _ in range(2):
            cluster.add_node()
        rig = stack.enter_context(contextlib.closing(Rig(cluster, postgres, store, folder, seed)))
        stops = soak(rig, faults, lambda: fill(disk, postgres))
        outcome = rig.outcome()
    shutil.rmtree(folder)
    source = f"seed {seed}, {len(set(faults))} kinds" + ("" if root else "; no full disk without root")
    yield Row("faults", len(faults), at_least=200, source=source)
    yield Row("drivers that ended unexpectedly", stops, at_most=0)
    source = f"of {outcome.pop('episodes'):,} episodes"
    for work, count in outcome.items():
        yield Row(work, count, at_most=0, source=source)
