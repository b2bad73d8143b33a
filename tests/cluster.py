"""A Ray cluster of several nodes on loopback, each a family of processes that can be killed."""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from isac_dist.actors.placement.local_ray import quiet
from tests.postgres import free_port
from tests.support import wait_until

_SMALL = "--object-store-memory=80000000", "--min-worker-port=0", "--max-worker-port=0"

# What `ray.cluster_utils` does to add a node. `ray start --address` refuses while Ray is kept on loopback.
_NODE = """
import signal, sys
from ray._private import node, parameter

settings = parameter.RayParams(
    gcs_address=sys.argv[1], num_cpus=int(sys.argv[2]), num_gpus=0, object_store_memory=80_000_000,
    min_worker_port=0, max_worker_port=0, node_manager_port=0, dashboard_agent_listen_port=None,
)
node.Node(settings, head=False, spawn_reaper=False)
print("runtime started")
signal.pause()
"""


def kill_family(process):
    """Stopped first, so that no member lives to report another's death: as when a machine goes."""
    family = []
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    for action in (psutil.Process.suspend, psutil.Process.kill):
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                action(member)
    process.wait()


class Cluster:
    """Its head has no CPUs, so simulators are on the other nodes, and the learner is on the head."""

    def __init__(self, dashboard=False):
        self.folder = Path(tempfile.mkdtemp(prefix="isac-"))  # Short, since Ray keeps sockets in it.
        with quiet():
            self.environment = os.environ | {
                "RAY_AUTH_TOKEN": secrets.token_hex(16),
                "RAY_TMPDIR": str(self.folder),
                "XDG_DATA_HOME": str(self.folder / "data"),  # The cluster has signed nothing.
                "RAY_enable_worker_prestart": "0",
                "RAY_raylet_start_wait_time_s": "120",  # On a busy machine, 30 is too few.
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
                "PYTHONUNBUFFERED": "1",
            }
        self.environment.pop("ISAC_STORE", None)
        self._dashboard, self.head, self.nodes = dashboard, None, []

    def start_head(self, command=("ray", "start", "--head", "--block", "--num-cpus=0")):
        """Its hosts, ports and memory replace those of `command`."""
        port, dashboard = free_port(), free_port()
        self.address, self.jobs_address = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        ports = f"--port={port}", f"--dashboard-port={dashboard}", f"--ray-client-server-port={free_port()}"
        self.head = self._start(
            *command,
            *ports,
            *_SMALL,
            "--dashboard-host=127.0.0.1",
            "--dashboard-agent-listen-port=0",
            f"--include-dashboard={self._dashboard}",
        )

    def add_node(self, cpus=1):
        self.nodes.append(self._start(sys.executable, "-c", _NODE, self.address, str(cpus)))

    def kill_node(self, index=0):
        kill_family(self.nodes.pop(index))

    def kill_all(self):
        for process in filter(None, [self.head, *self.nodes]):
            kill_family(process)
        self.head, self.nodes = None, []

    def close(self):
        self.kill_all()
        shutil.rmtree(self.folder, ignore_errors=True)

    def actors(self, nodes, kind="WorkerActor"):
        """The processes of this kind of actor on these nodes."""
        found = []
        for node in nodes:
            for child in psutil.Process(node.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    found += [child] * "".join(child.cmdline()).startswith(f"ray::{kind}")
        return found

    def logs(self):
        files = self.folder.glob("ray/session_2*/logs/**/*")
        return "".join(file.read_text(errors="replace") for file in files if file.is_file())

    def _start(self, *command):
        with tempfile.NamedTemporaryFile("w+", dir=self.folder) as log:
            output = {"stdout": log, "stderr": log, "stdin": subprocess.DEVNULL}
            process = subprocess.Popen(
                command, env=self.environment, cwd=self.folder, start_new_session=True, **output
            )
            try:
                wait_until(
                    lambda: "runtime started" in Path(log.name).read_text() or process.poll() is not None
                )
                assert process.poll() is None, Path(log.name).read_text()
            except BaseException:
                kill_family(process)
                raise
        return process
