"""One long run on a cluster with PostgreSQL, and the faults that can be done to it."""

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
from tests.cable import Cable
from tests.support import COMMAND, contents, wait_until

PROBLEM = f"{Path(__file__).with_name('faulty.py')}:Walk"
OPTIONS = {"policy": "softmax", "batch": 6, "window": 48, "lag": 1, "fresh": 0, "seed": 3}


class Rig:
    """Each fault returns when it has struck and, if it took the driver, a new one has been started."""

    def __init__(self, cluster, postgres, store, folder, seed=0):
        self.cluster, self.postgres, self.store, self.folder = cluster, postgres, store, Path(folder)
        self.random, self._cable = random.Random(seed), Cable(postgres.port)
        self._orders, self.log = self.folder / "orders", self.folder / "drivers.log"
        self._orders.mkdir()
        self._drivers, self._readers = [], []

    def start(self, *placement):
        flags = [f"--{key}={value}" for key, value in OPTIONS.items()]
        arguments = f"--arg=orders={self._orders}", "--arg=seconds=0.1"
        self.driver = self._launch(
            "run", PROBLEM, "--name=a", "--iterations=1000000", *flags, *arguments, *placement
        )

    def resume(self):
        """Now and then with all simulators behind a relay."""
        self.driver = self._launch("resume", "a", *["--connections=1"] * (self.random.random() < 0.25))

    def iterations(self):
        with contextlib.suppress(psycopg.Error), psycopg.connect(self.store) as connection:
            return connection.execute("SELECT count(*) FROM iterations WHERE run = 'a'").fetchone()[0]
        return 0

    def goes_on(self):
        """Whether the driver lives to make more updates than the episodes already stored could give."""
        goal = self.iterations() + 3
        wait_until(
            lambda: time.sleep(0.1) or self.iterations() >= goal or self.driver.poll() is not None, 300
        )
        return self.driver.poll() is None

    def outcome(self):
        """End the run, and count the episodes and updates in which it differs from an undisturbed one."""
        isac.stop("a", store=self.store)
        assert self.driver.wait(120) == 130
        iterations = self.iterations() + 3
        isac.resume("a", iterations=iterations, workers=0, store=self.store, trust=True)  # The cluster's run.
        calm = str(self.folder / "calm.db")
        isac.optimize(PROBLEM, name="a", iterations=iterations, workers=0, store=calm, **OPTIONS)
        return differences(contents("a", self.store), contents("a", calm))

    def close(self):
        for process in self._drivers:
            process.kill()
            process.wait()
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
        """The driver may go with it, or wait for it. The whole cluster is then started anew."""
        nodes = len(self.cluster.nodes)
        self.cluster.kill_all()
        assert self.driver.wait(180) != 0
        self.cluster.start_head()
        for _ in range(nodes):
            self.cluster.add_node()
        self.resume()

    def kill_driver(self):
        self.driver.kill()
        self.driver.wait()
        self.resume()

    def terminate_driver(self):
        self.driver.terminate()
        assert self.driver.wait(120) == 130 and isac.open_run("a", store=self.store).status == "interrupted"
        self.resume()

    def rival_resume(self):
        before = self.log.read_text().count("is live")
        assert self._launch("resume", "a").wait(120) == 1
        assert self.log.read_text().count("is live") == before + 1

    def freeze_driver(self):
        frozen, before = self.driver, self.log.read_text().count("has taken over")
        frozen.send_signal(signal.SIGSTOP)
        self.resume()
        time.sleep(2)  # Let the frozen owner's workers finish, so that progress is the new owner's.
        assert self.goes_on()
        frozen.send_signal(signal.SIGCONT)
        assert frozen.wait(120) == 1 and self.log.read_text().count("has taken over") > before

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
        self._fail("nan", "reward")

    def _fail(self, order, cause):
        self._order(order)
        assert self.driver.wait(120) == 1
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

    def _launch(self, *words):
        where = f"--store={self._cable.through(self.store)}", f"--address={self.cluster.address}"
        with self.log.open("a") as log:
            settings = {"env": self.cluster.environment, "cwd": self.folder, "stdout": log, "stderr": log}
            self._drivers.append(
                subprocess.Popen([*COMMAND, *words, *where, "--step-timeout=10"], **settings)
            )
        return self._drivers[-1]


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
