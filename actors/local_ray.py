"""A Ray instance on this machine that listens on loopback only and contacts nothing."""

import contextlib
import logging
import os
import secrets
import site
from collections.abc import Iterator
from pathlib import Path

from isac_dist.actors.scratch import changed, private_folder

_QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray on the loopback address.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # At Ray's 15, any other busy program would starve the simulators.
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
    with quiet(), _lean():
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
    with (
        changed(os.environ, _QUIET | home | ({} if own_token else token)),
        changed(vars(ray_constants), {"ENABLE_RAY_CLUSTER": False}),  # Ray read it when it was imported.
        discreet(),
    ):
        yield


@contextlib.contextmanager
def discreet() -> Iterator[None]:
    """Around `ray.init`, on any cluster.

    Ray would record the command line, which may hold the store's password; and under `uv run` it would
    upload the working folder and put workers in the copy.
    """
    from ray._private import ray_constants, utils

    with (
        changed(os.environ, {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}),
        changed(vars(ray_constants), {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}),
        changed(vars(utils), {"get_entrypoint_name": lambda: "isac"}),
    ):
        yield


@contextlib.contextmanager
def _lean() -> Iterator[None]:
    """Without the dashboard's and the autoscaler's processes, which `ray.init` has no option to leave out.

    One machine has no use for them, and they and the agent's extras slow the start.
    """
    from ray._private import node, utils

    class LeanNode(node.Node):
        def start_monitor(self) -> None:
            pass

        def start_api_server(self, *_: object, **__: object) -> None:
            self._webui_url = ""

    with (
        changed(vars(node), {"Node": LeanNode}),
        changed(vars(utils), {"get_dashboard_dependency_error": ImportError}),
    ):
        yield


def _private_home() -> str:
    if not (config := private_folder() / "ray_bootstrap_config.yaml").exists():
        config.write_text("provider: {type: local}\n")
    return str(config.parent)
