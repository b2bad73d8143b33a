"""One connection for many simulators, when they outnumber the connections that a run may take."""

import functools
from collections.abc import Callable
from typing import Any

import ray

from isac_dist.actors.workers.messages import Access, Reply
from isac_dist.actors.workers.store_client import StoreClient

SIMULATORS_EACH = 8
"""Before another relay is started, if the connections allow one."""


class Relay:
    """Ray restarts a lost relay and repeats its calls, which is harmless: so is every write."""

    def __init__(self, access: Access) -> None:
        self._access = access

    @functools.cached_property
    def _store(self) -> StoreClient:
        return StoreClient(self._access, self._access.patience)

    def call(self, method: str, *arguments: Any) -> Reply:
        return Reply.of(lambda: getattr(self._store, method)(*arguments))


class RelayedStoreClient:
    """Stands in for a StoreClient."""

    def __init__(self, relay: Any) -> None:
        self._relay = relay

    def __reduce__(self) -> tuple[Any, ...]:
        return RelayedStoreClient, (self._relay,)

    def close(self) -> None:
        """The connection is the relay's, and others use it."""

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        reply = ray.get(self._relay.call.remote(method, *arguments))
        if reply.error:
            raise reply.error
        return reply.result
