"""One owner at a time: creating a run, taking one over, holding it and letting it go."""

import contextlib
import datetime
import itertools
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from isac_dist.core.arrays import Array
from isac_dist.core.batches import Plan
from isac_dist.core.errors import InputError, IsacError, OwnershipError
from isac_dist.core.inheritance import KEPT_AS
from isac_dist.core.results import Outcome
from isac_dist.storage.store import codec, liveness, schema
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.records import Iteration, Lease, require_name
from isac_dist.storage.store.writer import RunWriter, add_batch, put_arrays, storable

_runs = schema.runs
_owners = schema.owners


def create_run(
    database: Database,
    name: str | None,
    columns: Mapping[str, Any],
    state: Mapping[str, Array],
    plans: Sequence[Plan],
    inherited: tuple[Mapping[str, Array], Iteration] | None = None,
) -> Lease:
    """`columns` are the run's problem, algorithm, options, budget and description.

    A run with sources has their `inherited` episodes, and the update that it made from those.
    """
    if name is not None:
        require_name(name)
    token = secrets.token_hex(16)
    data = codec.encode_arrays(state)
    inheritance = inherited and codec.encode_arrays(inherited[0])
    created = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")

    def work(connection: sa.Connection) -> Lease:
        taken = dict(connection.execute(sa.select(_runs.c.name, _runs.c.token)).all())
        if mine := [run for run, holder in taken.items() if holder == token]:
            return Lease(mine[0], 1, token)
        if name in taken:
            raise InputError(
                f"there is already a run {name!r} in {database.location}. "
                f"Continue it with `isac resume {name}`, or choose another name."
            )
        run = name or _free_name(columns["problem"], taken)
        row = {
            "name": run,
            "status": "running",
            "created": created,
            "token": token,
            "epoch": 1,
            "outcome": {},
        }
        connection.execute(_runs.insert().values(**row, **columns))
        connection.execute(_owners.insert().values(run=run, seconds=0, **_claim(database, token)))
        put_arrays(connection, run, "state", data)
        if inherited and inheritance:
            put_arrays(connection, run, KEPT_AS, inheritance)
            connection.execute(schema.iterations.insert(), {"run": run, **inherited[1]._asdict()})
            add_batch(connection, run, Plan(0, None))
        for plan in plans:
            add_batch(connection, run, plan)
        return Lease(run, 1, token)

    return database.write(work)


def take_over(database: Database, name: str, budget: Mapping[str, Any], offered: str | None = None) -> Lease:
    """Start a new epoch, unless the run's owner shows that it lives by beating while this waits.

    `offered` is the token of an owner that hands the run over. Nothing is taken from any other.
    """
    token = secrets.token_hex(16)
    first_seen = None

    def work(connection: sa.Connection) -> Any:
        run = connection.execute(sa.select(_runs).where(_runs.c.name == name).with_for_update()).one()
        if run.token == token:
            return Lease(name, run.epoch, token)
        owner = connection.execute(liveness.owners(database).where(_owners.c.run == name)).one()
        if offered and run.token != offered:
            raise OwnershipError(f"the run {name!r} was stopped or taken over before its job began")
        if not offered and run.status == "running" and liveness.is_alive(owner):
            return owner
        changes = {"epoch": run.epoch + 1, "token": token, "status": "running", "message": None}
        connection.execute(
            _runs.update().where(_runs.c.name == name).values(**changes, budget=budget, outcome={})
        )
        connection.execute(_owners.update().where(_owners.c.run == name).values(**_claim(database, token)))
        return Lease(name, run.epoch + 1, token)

    while not isinstance(found := database.write(work), Lease):
        first_seen = first_seen or found
        if found.heartbeat != first_seen.heartbeat:
            host = found.machine.split()[0]
            raise OwnershipError(f"the run {name!r} is live: process {found.pid} on {host} is running it")
        time.sleep(liveness.HEARTBEAT_SECONDS / 4)
    return found


def holds(database: Database, name: str, token: str) -> bool:
    """Whether this is the token of the run's current lease."""
    return bool(database.rows(sa.select(_runs.c.name).filter_by(name=name, token=token)))


def require_same_store(database: Database, lease: Lease) -> None:
    """The lease's random token is in the store where it was taken, and in no other, until it ends."""
    if holds(database, lease.run, lease.token):
        return
    later = (_runs.c.epoch > lease.epoch) | ((_runs.c.epoch == lease.epoch) & (_runs.c.token == ""))
    if database.rows(sa.select(_runs.c.name).where(_runs.c.name == lease.run, later)):
        raise OwnershipError(f"another process has taken over the run {lease.run!r}")
    raise InputError(f"there, {database.location} is another database")


class LeaseHolder:
    """Keeps a lease's heartbeat going until `release`, from a thread that calls `on_stop` when asked."""

    def __init__(self, database: Database, lease: Lease, on_stop: Callable[[], None] = lambda: None) -> None:
        self.on_stop = on_stop
        self.activity: str | None = None
        """What holds the run up at the moment. Each heartbeat stores it."""
        self._writer = RunWriter(database, lease)
        self._lost: OwnershipError | None = None
        self._earlier: float = liveness.owner_of(database, lease.run).seconds
        self._began: float | None = None
        self._beaten = time.monotonic()
        self._turn = threading.Lock()
        self._released = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, name="isac heartbeat", daemon=True)
        self._thread.start()

    @property
    def seconds(self) -> float:
        """How long the run has worked, over all its owners."""
        return self._earlier + (0 if self._began is None else time.monotonic() - self._began)

    def require_lease(self) -> None:
        """Raises once a heartbeat has found that the run has another owner."""
        if self._lost:
            raise self._lost

    def start_clock(self) -> None:
        self._began = self._began or time.monotonic()

    def note(self, message: str | None) -> None:
        """Say what holds the run up, to whoever shows it."""
        change = _runs.update().where(_runs.c.name == self._writer.lease.run).values(message=message)
        self._writer.write(lambda connection: connection.execute(change), alone=True)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Around code that may hold the GIL, and so freeze a heartbeat while that has the store locked."""
        with self._turn:
            self._beat_if_due()
            yield

    def leave(self) -> None:
        """End the heartbeat alone, as when the run has been handed over."""
        self._released.set()
        self._thread.join()

    def release(self, status: str, message: str | None, outcome: Outcome) -> None:
        """Ends the epoch too, so that nothing still at work for this owner can write afterwards."""
        self.leave()
        self.activity = None
        lease = self._writer.lease
        changes = {
            "status": status,
            "message": message and storable(message),
            "outcome": outcome,
            "token": "",
        }

        def work(connection: sa.Connection) -> None:
            connection.execute(_runs.update().where(_runs.c.name == lease.run).values(**changes))
            self._beat(connection)

        with contextlib.suppress(OwnershipError):
            self._writer.write(work, alone=True)

    def _keep_beating(self) -> None:
        while not self._released.wait(liveness.HEARTBEAT_SECONDS / 4):
            if self._turn.acquire(blocking=False):
                try:
                    self._beat_if_due()
                finally:
                    self._turn.release()

    def _beat_if_due(self) -> None:
        if time.monotonic() - self._beaten < liveness.HEARTBEAT_SECONDS:
            return
        try:
            if self._writer.write(self._beat):
                self.on_stop()
        except OwnershipError as error:
            self._lost = error
        except IsacError:
            pass  # The run's own writes will meet and report the same fault.
        self._beaten = time.monotonic()

    def _beat(self, connection: sa.Connection) -> bool:
        database = self._writer.database
        lease = self._writer.lease
        return liveness.beat(database, connection, lease, seconds=self.seconds, activity=self.activity)


def _claim(database: Database, token: str) -> dict[str, Any]:
    fresh = {"token": token, "heartbeat": database.now(), "stop_requested": False, "activity": None}
    return fresh | liveness.this_process()


def _free_name(problem: str, taken: Mapping[str, str]) -> str:
    stem = re.sub(r"[^\w.-]+", "-", re.split(r"[:/\\]", problem)[-1])[:100].strip("-") or "run"
    return next(name for number in itertools.count(1) if (name := f"{stem}-{number}") not in taken)
