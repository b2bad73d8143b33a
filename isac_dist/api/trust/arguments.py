"""A stored run's arguments, made whole again: the store keeps none of their passwords."""

import os
import re
from collections.abc import Mapping
from typing import Any

from isac_dist.core import literals, passwords
from isac_dist.core.errors import InputError
from isac_dist.options.parsing import arguments


def with_passwords(run: str, stored: Mapping[str, Any], again: Mapping[str, Any]) -> dict[str, Any]:
    """Each argument that lacks a password comes from `again`, or else from the environment."""
    for key, value in again.items():
        _require_same(stored, key, value, "arg")
    whole = {**stored, **again}
    for key, value in whole.items():
        if passwords.HIDDEN not in passwords.find({key: value}):
            continue
        variable = "ISAC_ARG_" + re.sub(r"\W", "_", key).upper()
        if variable not in os.environ:
            raise InputError(
                f"the store keeps no passwords, so the run {run!r} needs its argument {key!r} again, which "
                f"was {value!r}. Put all of it in the variable {variable}, or give it to resume with --arg."
            )
        whole[key] = arguments([f"{key}={os.environ[variable]}"])[key]
        _require_same(stored, key, whole[key], variable)
    return whole


def _require_same(stored: Mapping[str, Any], key: str, value: Any, origin: str) -> None:
    def public(value: Any) -> Any:
        return literals.to_json(passwords.hide({key: value}))

    passwords.note({key: value})
    if key not in stored or public(value) != public(stored[key]):
        had = f"{key!r} was {stored[key]!r}" if key in stored else f"it had no {key!r}"
        raise InputError(f"{origin} is fixed when a run starts, but for its passwords, and {had}")
