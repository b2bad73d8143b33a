"""A model as an environment. It runs in a greenlet, which waits inside each call of `decide`."""

import contextlib
import contextvars
import traceback
from collections.abc import Callable, Mapping
from numbers import Integral
from types import FrameType
from typing import Any

import greenlet
import gymnasium
import numpy as np

from isac_dist.core import literals
from isac_dist.core.description import ModelFacts
from isac_dist.core.errors import InputError
from isac_dist.core.spaces import MASK, Space
from isac_dist.problems.models.contract import add_metrics, returned_metrics, supplies, taken


class _Replication:
    """`advance` gives the arguments of the next `decide`, or None when the model has returned."""

    def __init__(self, call: Callable[[Any, Any], Any]) -> None:
        self.metrics: dict[str, float] = {}
        """Those recorded since they were last taken."""
        self._player = greenlet.getcurrent()
        self._root = greenlet.greenlet(lambda _: self._finish(call(self._decide, self._record)))
        self._root.gr_context = contextvars.copy_context()
        self._waiting = self._root  # salabim runs each of its processes in a greenlet of its own.
        self._is_abandoned = False

    def advance(self, action: Any) -> tuple[Any, Any, Any] | None:
        asked: tuple[Any, Any, Any] | None = None if self._root.dead else self._waiting.switch(action)
        return asked

    def frames(self) -> list[FrameType]:
        return [frame for frame, _ in traceback.walk_stack(top)] if (top := self._root.gr_frame) else []

    def abandon(self) -> None:
        """Its `finally` blocks run. What they raise belongs to no episode."""
        self._is_abandoned = True
        with contextlib.suppress(Exception):
            self._root.throw()

    def _decide(self, observation: Any, actions: Any = None, mask: Any = None) -> Any:
        if self._is_abandoned:
            raise greenlet.GreenletExit
        self._waiting = greenlet.getcurrent()
        return self._player.switch(observation, actions, mask)

    def _record(self, **metrics: Any) -> None:
        add_metrics(self.metrics, metrics)

    def _finish(self, result: Any) -> None:
        if (returned := returned_metrics(result)) is None:
            raise InputError(f"a model returns a mapping of metrics, a number or nothing, not {result!r:.60}")
        add_metrics(self.metrics, returned)


class ModelEnv(gymnasium.Env[Any, Any]):
    """A step's `info` holds its metrics, and the first step's also those from before any decision.

    A replication without a decision has one step, at the example, whose action does nothing. A black box
    runs within that step.
    """

    def __init__(
        self, model: Callable[..., Any], arguments: Mapping[str, Any], facts: ModelFacts, actions: Space
    ) -> None:
        self._model = model
        self._arguments = self._keywords = dict(arguments)
        self._names = taken(model, arguments)
        self._is_black_box = facts["example"] is None
        self._is_masked = facts["is_masked"]
        self._example = literals.from_json(facts["example"] if not self._is_black_box else 0)
        self._choices = int(actions.levels.sum())
        self._replication: _Replication | None = None
        self._observation: Any = None

    def configure(self, settings: Mapping[str, Any]) -> None:
        self._keywords = self._arguments | dict(settings)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        def call(decide: Any, record: Any) -> Any:
            return self._model(**supplies(self._names, seed or 0, decide, record), **self._keywords)

        self.close()
        self._replication = _Replication(call)
        asked = None if self._is_black_box else self._replication.advance(None)
        self._observation, actions, mask = asked or (self._example, None, None)
        return self._observation, self._offer(actions, mask)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        replication = self._replication
        assert replication
        asked = replication.advance(action)
        info: dict[str, Any] = replication.metrics
        replication.metrics = {}
        if asked:
            if self._is_black_box:
                raise InputError("the model called decide, which it did not when the run began")
            self._observation, actions, mask = asked
            info |= self._offer(actions, mask)
        return self._observation, 0.0, not asked, False, info

    def frames(self) -> list[FrameType]:
        """Those of the model, as it waits for a decision."""
        return self._replication.frames() if self._replication else []

    def close(self) -> None:
        if self._replication:
            self._replication.abandon()
            self._replication = None

    def _offer(self, actions: Any, mask: Any) -> dict[str, Any]:
        """A smaller count than the largest is a mask too."""
        count = int(actions) if actions is not None and isinstance(actions, Integral) else self._choices
        if count > self._choices:
            raise InputError(
                f"decide is offered {count} actions, and had at most {self._choices} when the run began. "
                "Always give the largest count, with a mask"
            )
        if not self._is_masked:
            if count < self._choices or (mask is not None and self._choices):
                raise InputError(
                    "decide is given a mask or fewer actions; give a mask from its first call on"
                )
            return {}
        if count == self._choices and mask is not None:
            return {MASK: mask}
        allowed = np.ones(count, bool) if mask is None else np.asarray(mask, bool)
        return {MASK: np.append(allowed, np.zeros(self._choices - count, bool))}
