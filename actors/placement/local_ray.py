"""A Ray instance on this machine that listens on loopback only and contacts nothing."""

import contextlib
import importlib
import importlib.metadata
import ipaddress
import logging
import os
import secrets
import site
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from isac_dist.core.errors import IsacError
from isac_dist.core.scratch import changed, private_folder, session_folder

_QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray on the loopback address.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # At Ray's 15, any other busy program would starve the simulators.
}

# Ray reads a process's token once, so every instance that this process starts gets the same one.
_TOKEN = secrets.token_hex(32)

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def local_ray(cpus: int) -> Iterator[None]:
    """Start Ray and stop it afterwards, unless the program has started its own."""
    import ray

    if ray.is_initialized():
        yield
        return
    with session_folder() as folder:
        try:
            with quiet():
                _start_or_retry(cpus, folder)
            for node in ray.nodes():
                if not ipaddress.ip_address(address := node["NodeManagerAddress"]).is_loopback:
                    raise unsupported(f"it listens on {address}")
            yield
        finally:
            ray.shutdown()


def _start_or_retry(cpus: int, folder: Path) -> None:
    """On a busy machine Ray gives up after a fixed 30 s, with a plain Exception."""
    try:
        _start(cpus, folder)
    except Exception:
        _log.warning("Ray did not start; trying once more")
        try:
            _start(cpus, folder)
        except Exception as error:
            cause = " ".join(str(error).split()).partition(". ")[0].rstrip(".") or type(error).__name__
            raise IsacError(
                f"Ray did not start: {cause}. Its logs are in {folder}. --workers 0 works without Ray."
            ) from error


def _start(cpus: int, folder: Path) -> None:
    import ray

    earlier = set(psutil.Process().children())
    try:
        ray.init(
            address="local",
            num_cpus=cpus,
            include_dashboard=False,
            object_store_memory=80 * 2**20,
            logging_level=logging.ERROR,
            _temp_dir=str(folder),
        )
    except BaseException:
        ray.shutdown()
        # That does not reach the processes of a node that is half started. Each names its folder.
        for child in set(psutil.Process().children()) - earlier:
            with contextlib.suppress(psutil.Error):
                if any(str(folder) in word for word in child.cmdline()):
                    child.kill()
        raise


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Around anything that starts Ray's processes.

    A head asks the cloud metadata addresses which cloud it is on, even with usage reports off, unless
    ~/ray_bootstrap_config.yaml exists. So it gets a private home that holds that file.
    """
    own_token = os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}
    token_file = Path.home() / ".ray" / "auth_token"
    token = {"RAY_AUTH_TOKEN_PATH": str(token_file)} if token_file.exists() else {"RAY_AUTH_TOKEN": _TOKEN}
    home = dict.fromkeys(("HOME", "USERPROFILE"), _private_home()) | {"PYTHONUSERBASE": site.getuserbase()}
    with (
        changed(os.environ, _QUIET | home | ({} if own_token else token)),
        replaced("ray_constants", "ENABLE_RAY_CLUSTER", False),  # Ray read it when it was imported.
        discreet(),
    ):
        yield


@contextlib.contextmanager
def discreet() -> Iterator[None]:
    """Around `ray.init`, on any cluster.

    Ray would record the command line, which may hold the store's password; and under `uv run` it would
    upload the working folder and put workers in the copy.
    """
    with (
        changed(os.environ, {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}),
        replaced("ray_constants", "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        replaced("utils", "get_entrypoint_name", lambda: "isac"),
    ):
        yield


def _private_home() -> str:
    if not (config := private_folder() / "ray_bootstrap_config.yaml").exists():
        config.write_text("provider: {type: local}\n")
    return str(config.parent)


def private(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"ray._private.{module}"), name)
    except ImportError, AttributeError:
        raise unsupported(f"it has no ray._private.{module}.{name}") from None


def replaced(module: str, name: str, value: Any) -> contextlib.AbstractContextManager[None]:
    private(module, name)
    return changed(vars(importlib.import_module(f"ray._private.{module}")), {name: value})


def unsupported(because: str) -> IsacError:
    return IsacError(
        f"Ray {importlib.metadata.version('ray')} cannot be kept private: {because}. Install the version "
        "of Ray that isac-dist requires, or use --workers 0."
    )
