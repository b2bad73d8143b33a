"""A Ray instance on this machine that listens on loopback only and contacts nothing."""

import contextlib
import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from isac_dist.errors import IsacError

_QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray on the loopback address.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Otherwise `uv run` puts workers in a copy of the folder.
}

# Ray reads a process's token once, so every instance that this process starts gets the same one.
_TOKEN = secrets.token_hex(32)


@contextlib.contextmanager
def local_ray(cpus: int) -> Iterator[None]:
    """Start Ray and stop it afterwards, unless the program has started its own."""
    import ray

    if ray.is_initialized():
        yield
        return
    with quiet():
        try:
            ray.init(
                address="local",
                num_cpus=cpus,
                include_dashboard=False,
                object_store_memory=80 * 2**20,
                logging_level=logging.ERROR,
            )
        except BaseException:
            ray.shutdown()
            raise
    try:
        yield
    finally:
        ray.shutdown()


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Around anything that starts Ray's processes.

    A head asks the cloud metadata addresses which cloud it is on, even with usage reports off, unless
    ~/ray_bootstrap_config.yaml exists. So it gets a private home that holds that file.
    """
    from ray._private import ray_constants

    own_token = os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}
    token_file = Path.home() / ".ray" / "auth_token"
    token = {"RAY_AUTH_TOKEN_PATH": str(token_file)} if token_file.exists() else {"RAY_AUTH_TOKEN": _TOKEN}
    home = {"HOME": _private_home(), "PYTHONUSERBASE": site.getuserbase()}
    # Ray has read these two settings already, when it was imported.
    constants = {"ENABLE_RAY_CLUSTER": False, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}
    with (
        _changed(os.environ, _QUIET | home | ({} if own_token else token)),
        _changed(vars(ray_constants), constants),
    ):
        yield


def _private_home() -> str:
    """It is never removed: the head reads the file late, and may outlive a driver that is killed."""
    home = Path(tempfile.gettempdir(), f"isac-ray-home-{os.getuid()}")
    home.mkdir(mode=0o700, exist_ok=True)
    if home.lstat().st_uid != os.getuid():
        raise IsacError(f"{home} belongs to another user. Remove it, or set TMPDIR.")
    if not (config := home / "ray_bootstrap_config.yaml").exists():
        config.write_text("provider: {type: local}\n")
    return str(home)


@contextlib.contextmanager
def _changed(settings: MutableMapping[str, Any], changes: Mapping[str, Any]) -> Iterator[None]:
    before = {key: settings[key] for key in changes if key in settings}
    settings.update(changes)
    try:
        yield
    finally:
        for key in changes:
            settings.pop(key, None)
        settings.update(before)
