"""Handing a run to a Ray job, so that the machine that started it can leave."""

import base64
import contextlib
import hashlib
import importlib.util
import json
import logging
import os
import shlex
import sysconfig
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import ray
from pydantic import BaseModel

from isac_dist.actors.placement.cluster import TOKEN_ADVICE, reachable
from isac_dist.actors.placement.local_ray import private
from isac_dist.core import literals, passwords
from isac_dist.core.errors import InputError, IsacError
from isac_dist.core.scratch import changed
from isac_dist.options.settings import Placement
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.ownership import holds
from isac_dist.storage.store.records import Lease

# Ray lets these override even an address that it is given.
_ADDRESS_SETTINGS = ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS")
_NOTICE_SECONDS = 30.0

_log = logging.getLogger(__name__)


class Ticket(BaseModel):
    """All that a job has from its submitter. Ray logs and shows it, as part of the job's command."""

    token: str
    """That of the lease on offer."""
    fingerprints: list[str]
    """Of the code that the submitter consented to. The job runs no other, whatever the store says by then."""
    placement: Placement
    sealed: bytes
    """The store's URL and the arguments that hold passwords, encrypted."""

    @classmethod
    def of(
        cls,
        location: Location,
        lease: Lease,
        placement: Placement,
        fingerprints: list[str],
        arg: Mapping[str, Any],
    ) -> Ticket:
        secrets = [
            location.url.render_as_string(hide_password=False),
            literals.to_json(passwords.holding(arg)),
        ]
        placement = replace(placement, address="auto", submit=False, include=[])
        sealed = _cipher().encrypt(json.dumps(secrets).encode())
        return cls(
            token=lease.token, fingerprints=sorted(set(fingerprints)), placement=placement, sealed=sealed
        )

    @classmethod
    def from_text(cls, text: str) -> Ticket:
        try:
            return cls.model_validate_json(base64.b64decode(text))
        except ValueError:
            raise InputError(
                "the job's ticket cannot be read. Its submitter needs the same isac-dist."
            ) from None

    def to_text(self) -> str:
        return base64.b64encode(self.model_dump_json().encode()).decode()

    def redeem(self, name: str) -> tuple[Location, dict[str, Any]]:
        """The store and the arguments. The cluster's ISAC_STORE goes first: a submitter may use a tunnel."""
        from cryptography.fernet import InvalidToken

        arg: dict[str, Any] = {}
        stores = [os.environ.get("ISAC_STORE")]
        reason = "the submitter has another token than the cluster"
        with contextlib.suppress(InvalidToken):
            submitters_store, stored_arg = json.loads(_cipher().decrypt(self.sealed))
            stores.append(submitters_store)
            arg = literals.from_json(stored_arg)
        for store in filter(None, stores):
            try:
                with Database(Location.of(store)) as database:
                    if holds(database, name, self.token):
                        return database.location, arg
                    reason = f"{database.location} is another store"
            except InputError as error:
                reason = str(error)
        raise InputError(f"the cluster does not see the run's store ({reason}). Set ISAC_STORE on its head.")


class Jobs:
    """A cluster's job server."""

    def __init__(self, address: str | None) -> None:
        if not all(map(importlib.util.find_spec, ("aiohttp", "cryptography"))):
            raise InputError("--submit needs the extra `cluster`. In a clone, run: pip install '.[cluster]'")
        from ray.job_submission import JobSubmissionClient

        address = address or next(filter(None, map(os.environ.get, _ADDRESS_SETTINGS)), None)
        if not address or address.startswith("ray://"):
            raise InputError("--submit needs the cluster's dashboard, as in --address http://127.0.0.1:8265")
        self._address = address if "://" in address else reachable(address)
        with self._asking():
            self._client = JobSubmissionClient(self._address)

    def cpus(self) -> int:
        from ray.util.state import list_nodes

        with self._asking():
            # Ray counts the dead nodes that its filter leaves out as missing output.
            nodes = list_nodes(
                self._client.get_address(),
                filters=[("state", "=", "ALIVE")],
                limit=10_000,
                raise_on_missing_output=False,
            )
        return int(sum(node.resources_total.get("CPU", 0) for node in nodes))

    def hand_over(self, database: Database, lease: Lease, ticket: Ticket, check: Callable[[], None]) -> None:
        """Return once the job owns the run. `check` is called while waiting, and may raise."""
        # A cluster that was started from this very environment need not have it on its PATH.
        path = f'PATH="$PATH":{shlex.quote(sysconfig.get_path("scripts"))}'
        command = shlex.join(["isac", "job", "--", lease.run, ticket.to_text()])
        with self._asking():
            job = self._client.submit_job(entrypoint=f"{path} {command}")
        told = time.monotonic()
        while True:
            with self._asking():
                details = self._client.get_job_info(job)
            if not holds(database, lease.run, lease.token):
                _log.warning("the run %r goes on as the Ray job %s", lease.run, job)
                return
            if details.status.is_terminal():
                with self._asking():
                    logs = (self._client.get_job_logs(job) or str(details.message)).strip()
                last = logs.rpartition("error: ")[2] if "\nerror: " in f"\n{logs}" else logs.splitlines()[-1]
                advice = ". Install isac-dist on every node." if details.driver_exit_code == 127 else ""
                raise IsacError(f"the Ray job {job} could not start: {last}{advice}")
            if time.monotonic() - told > _NOTICE_SECONDS:
                told = time.monotonic()
                _log.warning("waiting for the Ray job %s: %s", job, details.message)
            check()
            time.sleep(0.5)

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            with changed(os.environ, dict.fromkeys(_ADDRESS_SETTINGS, "")):
                yield
        except ray.exceptions.AuthenticationError:
            raise InputError(f"the cluster at {self._address} needs its token. {TOKEN_ADVICE}") from None
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"no Ray job server answers at {self._address}: {error}") from None


def _cipher() -> Any:
    """Its key comes from the cluster's token, the one secret that both ends have."""
    from cryptography.fernet import Fernet

    headers = private("authentication.http_token_authentication", "get_auth_headers_if_auth_enabled")
    token = "".join(headers({}).values())
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(f"isac-dist store {token}".encode()).digest()))
