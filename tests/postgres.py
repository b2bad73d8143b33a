"""A throwaway PostgreSQL server on loopback, from the server's own binaries."""

import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support import wait_until

PASSWORD = "hunter2-never-shown"


def find_binaries():
    on_path = shutil.which("initdb")
    folders = [Path(on_path).resolve().parent] if on_path else []
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    if shutil.which("pg_config"):
        folders.append(Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip()))
    return next((folder for folder in folders if (folder / "initdb").exists()), None)


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, binaries, *settings):
        self._binaries, self._settings, self._names = binaries, settings, itertools.count()
        self._user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        self.folder = Path(tempfile.mkdtemp(prefix="isac-pg-"))
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
        self.port = free_port()
        self._run("initdb", "-U", "isac", "--pwfile=password", "-A", "password", "-E", "UTF8", "-N", "data")
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://isac:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, settings=""):
        name = f"store{next(self._names)}"
        self.execute(f"CREATE DATABASE {name} {settings}")
        return self.url(name)

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextlib.contextmanager
    def pooled(self, program, url):
        """The same database through PgBouncer, which gives each transaction the next of its sessions."""
        port = free_port()
        (self.folder / "users").write_text(f'"isac" "{PASSWORD}"')
        (self.folder / "pool.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        settings = {"cwd": self.folder, "user": self._user, "stderr": subprocess.DEVNULL}
        pooled = url.replace(f":{self.port}/", f":{port}/")

        def answers():
            with contextlib.suppress(psycopg.OperationalError), psycopg.connect(pooled):
                return True

        with subprocess.Popen([program, "pool.ini"], **settings) as pooler:
            try:
                wait_until(answers)
                yield pooled
            finally:
                pooler.kill()

    def start(self):
        settings = (
            f"port={self.port}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            *self._settings,
        )
        options = " ".join(f"-c {setting}" for setting in settings)
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program, *words):
        command = [self._binaries / program, *words]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL)
