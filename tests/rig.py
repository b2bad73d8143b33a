"""One long run, as a job on a cluster with PostgreSQL, and the faults that can be done to it."""

import contextlib
import random
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import psutil
import psycopg

import isac_dist as isac
from tests import faulty
from tests.cable import Cable
from tests.support import COMMAND, contents, wait_until

_FILE = Path(faulty.__file__)
PROBLEM = f"{_FILE}:desk"
OPTIONS = {"policy": f"{_FILE}:admit", "minimize": "wages + 2 * lost", "batch": 6, "window": 48, "lag": 1}
OPTIONS |= {"fresh": 0, "seed": 3}
RANGES = ["limit=1..8", "clerks=1..5"]
CONSTRAINT = "waited <= 3"


class Rig:
    """Each fault returns when it has struck and, if it took the driver, a new one has been started."""

    def __init__(self, cluster, postgres, store, folder, seed=0):
        self.cluster, self.postgres, self.store, self.folder = cluster, postgres, store, Path(folder)
        self.random, self._cable = random.Random(seed), Cable(postgres.port)
        self._orders, self._log = self.folder / "orders", self.folder / "submitters.log"
        self._orders.mkdir()
        self._drivers, self._readers = [], []

    def start(self, *placement):
        flags = [f"--{key}={value}" for key, value in OPTIONS.items()]
        flags += [*(f"--vary={text}" for text in RANGES), f"--constraint={CONSTRAINT}"]
        arguments = f"--arg=orders={faulty.ORDERS_IN}{self._orders}", "--arg=seconds=0.1"
        self._hand_over("run", PROBLEM, "--name=a", "--iterations=1000000", *flags, *arguments, *placement)

    def resume(self):
        """Now and then with all simulators behind a relay."""
        self._hand_over("resume", "a", *["--connections=1"] * (self.random.random() < 0.25))

    def log(self):
        """Of the submitters, and of the present cluster's jobs."""
        jobs = self.cluster.folder.glob("ray/session_latest/logs/job-driver-*.log")
        return "".join(file.read_text() for file in (self._log, *jobs))

    def iterations(self):
        with contextlib.suppress(psycopg.Error), psycopg.connect(self.store) as connection:
            return connection.execute("SELECT count(*) FROM iterations WHERE run = 'a'").fetchone()[0]
        return 0

    def goes_on(self):
        """Whether the driver lives to make more updates than the episodes already stored could give."""
        goal = self.iterations() + 3
        wait_until(lambda: time.sleep(0.1) or self.iterations() >= goal or not _lives(self.driver), 300)
        return _lives(self.driver)

    def outcome(self):
        """End the run, and count the episodes and updates in which it differs from an undisturbed one."""
        isac.stop("a", store=self.store)
        assert self._ending() == "interrupted"
        iterations = self.iterations() + 3
        isac.resume("a", iterations=iterations, workers=0, store=self.store, trust=True)  # The cluster's run.
        calm = str(self.folder / "calm.db")
        options = OPTIONS | {"vary": RANGES, "constraints": [CONSTRAINT]}
        isac.optimize(PROBLEM, name="a", iterations=iterations, workers=0, store=calm, **options)
        return differences(contents("a", self.store), contents("a", calm))

    def close(self):
        for process in self._drivers:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for connection in self._readers:
            connection.close()
        self._cable.close()

    def kill_simulator(self):
        self._kill(lambda: self.cluster.actors(self.cluster.nodes) + self._relays())

    def kill_learner(self):
        self._kill(lambda: self.cluster.actors([self.cluster.head]))

    def kill_node(self):
        """One that has a simulator. Another takes its place."""
        nodes = self.cluster.nodes
        working = wait_until(lambda: [i for i, node in enumerate(nodes) if self.cluster.actors([node])])
        self.cluster.kill_node(self.random.choice(working))
        self.cluster.add_node()

    def kill_head(self):
        """The job goes with it. The whole cluster is then started anew."""
        nodes = len(self.cluster.nodes)
        self.cluster.kill_all()
        wait_until(lambda: not _lives(self.driver))
        self.cluster.start_head()
        for _ in range(nodes):
            self.cluster.add_node()
        self.resume()

    def kill_driver(self):
        self.driver.kill()
        self._ending()
        self.resume()

    def terminate_driver(self):
        self.driver.terminate()
        assert self._ending() == "interrupted"
        self.resume()

    def rival_resume(self):
        before = self.log().count("is live")
        assert self._submit("resume", "a") == 1
        assert self.log().count("is live") == before + 1

    def freeze_driver(self):
        frozen, before = self.driver, self.log().count("has taken over")
        frozen.send_signal(signal.SIGSTOP)
        self.resume()
        time.sleep(2)  # Let the frozen owner's workers finish, so that progress is the new owner's.
        assert self.goes_on()
        frozen.send_signal(signal.SIGCONT)
        wait_until(lambda: not _lives(frozen))
        assert self.log().count("has taken over") > before

    def restart_postgres(self):
        self.postgres.stop()
        time.sleep(self.random.uniform(0, 1.5))
        self.postgres.start()

    def cut_commit(self):
        self._cable.cuts += [None] * self.random.randrange(5) + [self.random.choice(["before", "after"])]
        wait_until(lambda: not self._cable.cuts)

    def hold_transaction(self):
        """A reader that keeps it open until the server next restarts."""
        self._readers.append(connection := psycopg.connect(self.store))
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.execute("SELECT count(*) FROM runs, chunks")

    def simulator_raises(self):
        self._order("raise")

    def simulator_exits(self):
        self._order("exit")

    def simulator_hangs(self):
        self._fail("hang", "did not return within")

    def simulator_gives_nan(self):
        self._fail("nan", "wages")

    def _fail(self, order, cause):
        self._order(order)
        assert self._ending() == "failed"
        message = isac.open_run("a", store=self.store).summary()["message"]
        assert message.startswith("episode ") and cause in message, message
        self.resume()

    def _order(self, order):
        (self._orders / order).touch()
        wait_until(lambda: not (self._orders / order).exists())

    def _relays(self):
        return self.cluster.actors([self.cluster.head, *self.cluster.nodes], "Relay")

    def _kill(self, victims):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.random.choice(wait_until(victims)).kill()

    def _ending(self):
        wait_until(lambda: not _lives(self.driver))
        return isac.open_run("a", store=self.store).status

    def _hand_over(self, *words):
        assert self._submit(*words) == 0, self.log()[-2000:]
        family = psutil.Process(self.cluster.head.pid).children(recursive=True)
        self.driver = max(filter(_is_job, family), key=psutil.Process.create_time)
        self._drivers.append(self.driver)

    def _submit(self, *words):
        where = f"--store={self._cable.through(self.store)}", f"--address={self.cluster.jobs_address}"
        with self._log.open("a") as log:
            settings = {"env": self.cluster.environment, "cwd": self.folder, "stdout": log, "stderr": log}
            command = *COMMAND, *words, *where, "--submit", "--step-timeout=10"
            return subprocess.run(command, timeout=300, **settings).returncode


def _lives(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _is_job(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.cmdline()[2:5] == ["job", "--", "a"]
    return False


def differences(disturbed, calm):
    def by_episode(tables):
        rows = {}
        for row in [*tables["episodes"].to_pylist(), *tables["steps"].to_pylist()]:
            rows.setdefault(row["episode"], []).append(row)
        return rows

    found, expected = by_episode(disturbed), by_episode(calm)
    doubled = {
        number for number, rows in found.items() if max(Counter(row.get("t") for row in rows).values()) > 1
    }
    updates = zip(disturbed["history"], calm["history"], strict=True)
    return {
        "episodes": len(expected),
        "episodes lost": len(expected.keys() - found.keys()),
        "episodes doubled": len(doubled),
        "episodes changed": sum(rows != expected.get(number) for number, rows in found.items()),
        "updates changed": sum(left != right for left, right in updates),
    }
