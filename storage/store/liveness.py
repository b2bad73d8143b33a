"""Whether the process that owns a run still lives."""

import os
import socket
import sys
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa

from isac_dist.storage.store import schema
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.records import Lease

HEARTBEAT_SECONDS = 1.0
STALE_SECONDS = 10.0


def this_process() -> dict[str, Any]:
    return {"machine": this_machine(), "pid": os.getpid(), "process_started": _started(psutil.Process())}


def owners(database: Database) -> sa.Select[Any]:
    """The owners' rows, each with the `silence` since its last heartbeat."""
    return sa.select(schema.owners, (database.now() - schema.owners.c.heartbeat).label("silence"))


def request_stop(database: Database, run: str) -> None:
    """The owner sees it at its next heartbeat."""
    asked = schema.owners.update().where(schema.owners.c.run == run).values(stop_requested=True)
    database.write(lambda connection: connection.execute(asked))


def beat(database: Database, connection: sa.Connection, lease: Lease, **changes: Any) -> bool:
    """Show that the lease's holder lives, make these changes to its row, and return whether it is to stop."""
    mine = (schema.owners.c.run == lease.run) & (schema.owners.c.token == lease.token)
    connection.execute(schema.owners.update().where(mine).values(heartbeat=database.now(), **changes))
    return bool(connection.execute(sa.select(schema.owners.c.stop_requested).where(mine)).scalar())


def owner_of(database: Database, run: str) -> Any:
    return database.rows(owners(database).where(schema.owners.c.run == run))[0]


def silent_process(database: Database, run: str) -> int | None:
    """The process here that holds the run but gives no heartbeat, as one that is suspended does."""
    owner = owner_of(database, run)
    holds = database.rows(sa.select(schema.runs.c.name).filter_by(name=run, status="running"))
    return owner.pid if holds and owner.machine == this_machine() and _exists(owner) else None


def is_alive(owner: Any) -> bool:
    """An owner on this machine is known to be dead at once; any other after STALE_SECONDS of silence."""
    if owner is None or owner.silence > STALE_SECONDS:
        return False
    return owner.machine != this_machine() or _exists(owner)


def _exists(owner: Any) -> bool:
    try:
        process = psutil.Process(owner.pid)
        return bool(
            process.status() != psutil.STATUS_ZOMBIE and abs(_started(process) - owner.process_started) < 1
        )
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def _started(process: Any) -> float:
    """Seconds after boot, which setting the clock does not change."""
    return float(process.create_time() - psutil.boot_time())


def this_machine() -> str:
    """Machines and containers may share a host name, but not the space in which process numbers hold."""
    namespace = Path("/proc/self/ns/pid")
    boot = Path("/proc/sys/kernel/random/boot_id")
    has_proc = sys.platform == "linux" and namespace.exists() and boot.exists()
    space = f"{namespace.readlink()} {boot.read_text()}" if has_proc else ""
    return f"{socket.gethostname()} {space}".strip()
