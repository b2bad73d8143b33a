"""Matching the ranges that a user gives with the keywords of the rule and of the simulator."""

import inspect
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from isac_dist.core.errors import InputError, nearest
from isac_dist.core.references import ANY_KEYWORD, keywords_of, signature_of
from isac_dist.core.variables import MAX_NUMBERS, Ranges, Variable
from isac_dist.problems.models.contract import OURS

_UNSTATED: Any = inspect.Parameter.empty


class Matched(NamedTuple):
    ranges: dict[str, dict[str, Any]]
    """With who takes each keyword, and the length of any list."""
    start: list[float]
    """Each keyword's default, brought within its range, or else the middle."""


def match(ranges: Ranges, rule: Callable[..., Any] | None, of_simulator: Mapping[str, Any]) -> Matched:
    """`of_simulator` has its keywords' defaults. A name that both take goes to both."""
    offered = {"rule": rule_keywords(rule) if rule else {}, "simulator": of_simulator}
    for name, default in offered["rule"].items():
        if default is _UNSTATED and name not in (*ranges, ANY_KEYWORD):
            raise InputError(f"the rule's {name} has no default; give it one, or --vary {name}=LOW..HIGH")
    matched = Matched({}, [])
    for name, fields in ranges.items():
        takers = [who for who, keywords in offered.items() if name in keywords]
        default = offered[takers[0]][name] if takers else _UNSTATED
        takers = takers or [who for who, keywords in offered.items() if ANY_KEYWORD in keywords][:1]
        if not takers:
            known = [*offered["rule"], *offered["simulator"]]
            who = "neither the rule nor the simulator has a" if rule else "the simulator has no"
            raise InputError(f"{who} keyword {name!r} to vary.{nearest(name, known)}")
        matched.ranges[name] = {**fields, "of": takers, **_list_fields(default)}
        variable = Variable(name, **matched.ranges[name])
        matched.start.extend(_start(variable, one) for one in (default if variable.places else [default]))
    if len(matched.start) > MAX_NUMBERS:
        raise InputError(f"a run may vary {MAX_NUMBERS} numbers, not {len(matched.start):,}")
    return matched


def rule_keywords(rule: Callable[..., Any]) -> dict[str, Any]:
    """All but its first parameter, which is the observation."""
    try:
        signature_of(rule).bind_partial(None)
    except TypeError:
        raise InputError("a rule takes the observation first, as in reorder(stock, s=30, S=150)") from None
    return keywords_of(rule, after=1)


def simulator_keywords(simulator: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """With their defaults, which the `arguments` replace."""
    if not callable(simulator):
        return {}
    stated = {}
    if isinstance(spec := getattr(simulator, "spec", None), EnvSpec):
        stated = spec.kwargs
        simulator = (
            spec.entry_point if callable(spec.entry_point) else load_env_creator(str(spec.entry_point))
        )
    own = {name: default for name, default in keywords_of(simulator).items() if name not in OURS} | stated
    return own | {name: value for name, value in arguments.items() if name in own or ANY_KEYWORD in own}


def _list_fields(default: Any) -> dict[str, Any]:
    is_array = isinstance(default, np.ndarray) and default.ndim == 1
    if not (is_array or isinstance(default, list | tuple)) or not len(default):
        return {}
    container = "array" if is_array else "tuple" if isinstance(default, tuple) else "list"
    return {"places": len(default), "container": container}


def _start(variable: Variable, default: Any) -> float:
    low, high = variable.ends
    if variable.choices and default in variable.choices:
        return variable.number(default)
    if variable.choices or not isinstance(default, Real):
        return (low + high) // 2 if variable.is_whole else (low + high) / 2
    number = float(np.clip(float(default), low, high))
    if variable.is_whole and number % 1:
        raise InputError(
            f"{variable.name} has the default {default}, but {low}..{high} means whole numbers; "
            f"write {low}.0..{high}.0"
        )
    return number
