"""All that the default learner carries from one update to the next."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.errors import IsacError
from isac_dist.learners.auto.pricing import Prices
from isac_dist.learners.base import State

VERSION = 3

_NONE = np.zeros(0)


class AutoState(NamedTuple):
    """Each policy is a vector of parameters."""

    parameters: Array
    """The incumbent, which is handed over: the start, or a policy that real episodes have vouched for."""
    greedy: Array
    """The critic's favourite. Sharpened, it is the proposal."""
    explorer: Array
    team: Array
    """[policies, parameters], which share the next batch."""
    proposals: Array
    """The `label` of each recent proposal. Under a lag its episodes come some updates later."""
    failures: Array
    """Whether each of the last few proposals failed its trial."""
    mark: Array
    """The incumbent at the last review."""
    episodes: int = 0
    updates: int = 0
    wanted: float = 0.0
    """Episodes for the next batch, before they are rounded to the width."""
    mark_episodes: int = 0
    calm: int = 0
    """How many reviews in a row have found next to nothing to gain."""
    stalled: int = 0
    """How many reviews in a row have found no progress of any kind."""
    least_regret: float = np.inf
    """The least that a review has found its mark to lose."""
    best_bound: float = -np.inf
    """The highest lower bound on an incumbent's value at any review since the window began to slide."""
    amounts: Array = _NONE
    strides: Array = _NONE
    """These two are the `prices` of any constraints."""

    @classmethod
    def starting(cls, parameters: Array) -> AutoState:
        none = np.zeros(0, np.int64)
        return cls(parameters, parameters, parameters, parameters[None], none, none, parameters)

    @classmethod
    def of(cls, stored: State) -> AutoState:
        """A state of release 0.1.0 names no version. Only its result and its counts carry over."""
        if "version" in stored:
            return restored(cls, stored, VERSION)
        state = cls.starting(stored["parameters"])
        return state._replace(episodes=int(stored["episodes"]), updates=int(stored["updates"]))

    @property
    def prices(self) -> Prices:
        return Prices(self.amounts, self.strides)

    def with_prices(self, prices: Prices) -> AutoState:
        return self._replace(**prices._asdict())

    def stored(self) -> State:
        return stored(self, VERSION)


def stored(state: NamedTuple, version: int) -> State:
    return {name: np.asarray(value) for name, value in {"version": version, **state._asdict()}.items()}


def restored[S](kind: Callable[..., S], arrays: State, version: int) -> S:
    if int(arrays["version"]) > version:
        raise IsacError("this run was continued by a later release of isac-dist; upgrade to resume it")
    return kind(**{name: x if x.ndim else x.item() for name, x in arrays.items() if name != "version"})


def label(parameters: Array) -> int:
    return zlib.crc32(parameters.tobytes())
