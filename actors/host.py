"""The Ray actor that holds one worker. It imports little, so that it can set the scene first."""

import os
import sys
from typing import Any, NamedTuple

import cloudpickle

from isac_dist.errors import InputError, IsacError, describe


class Scene(NamedTuple):
    """The driver's surroundings, for actors on its machine."""

    home: str
    folder: str
    path: list[str]


class Host:
    def __init__(self, scene: Scene) -> None:
        os.environ["HOME"] = scene.home
        os.chdir(scene.folder)
        sys.path[:0] = [entry for entry in scene.path if entry not in sys.path]
        self._worker: Any = None

    def start(self, payload: bytes) -> IsacError | None:
        try:
            make, setup = cloudpickle.loads(payload)
        except Exception as error:
            return InputError(f"a worker cannot load the simulator or the policy: {describe(error)}")
        try:
            self._worker = make(setup)
        except IsacError as error:
            return error
        if hasattr(self._worker, "watchdog"):
            self._worker.watchdog.give_up = _exit
        return None

    def call(self, method: str, *arguments: Any) -> Any:
        from isac_dist.actors.pool import answer

        return answer(self._worker, method, *arguments)


def _exit(error: IsacError) -> None:
    print(error, file=sys.stderr, flush=True)
    os._exit(1)
