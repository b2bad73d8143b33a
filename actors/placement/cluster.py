"""Joining a Ray cluster that is already running."""

import contextlib
import logging
import os
import socket
from collections.abc import Iterator

import ray

from isac_dist.actors.placement.local_ray import discreet, private
from isac_dist.core.errors import InputError, IsacError
from isac_dist.storage.store.location import Location

TOKEN_ADVICE = "Set RAY_AUTH_TOKEN to the cluster's token, which `ray get-auth-token` prints on its head."


@contextlib.contextmanager
def joined(address: str | None, location: Location) -> Iterator[int | None]:
    """Yields the cluster's CPUs. With no address, that is the program's own Ray, if it has several nodes."""
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            assert address
            stack.callback(ray.shutdown)
            _connect(address)
        elif address not in (None, "auto") and reachable(address) != ray.get_runtime_context().gcs_address:
            raise InputError(f"this program is connected to another Ray cluster than {address}")
        nodes = sum(node["Alive"] for node in ray.nodes())
        if nodes > 1:
            location.require_server(f"the cluster has {nodes} nodes")
        yield int(ray.cluster_resources().get("CPU", 0)) if address or nodes > 1 else None


def reachable(address: str | None) -> str:
    """The head's HOST:PORT. Left to itself, Ray tries a wrong one for many minutes."""
    try:
        found = private("services", "canonicalize_bootstrap_address")(address or "auto") or ""
        host, _, port = found.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except ValueError, OverflowError:
        raise InputError(f"the address {address!r} is neither HOST:PORT nor auto") from None
    except OSError as error:
        reason = f": {error.strerror}" if error.strerror else ""
        raise InputError(f"no Ray cluster answers at {address}{reason}") from None
    return found


def _connect(address: str) -> None:
    if "://" in address:
        raise InputError(
            "a driver runs on a node of the cluster, and joins it by HOST:PORT or auto. From another "
            "machine, use --submit --address http://HOST:8265."
        )
    head = reachable(address)
    try:
        with discreet():
            ray.init(address=head, logging_level=logging.ERROR)
    except ray.exceptions.AuthenticationError:
        has_one = os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}
        raise InputError(
            f"the cluster at {address} {'refuses this' if has_one else 'needs its'} token. {TOKEN_ADVICE}"
        ) from None
    except (ConnectionError, RuntimeError) as error:
        raise IsacError(
            f"the cluster at {address} cannot be joined: {' '.join(str(error.__cause__ or error).split())} "
            "From a machine that is not one of its nodes, use --submit."
        ) from None
