"""Options from a TOML file. Its keys are the CLI's options, and a table [arg] holds the simulator's."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from isac_dist.core import references
from isac_dist.core.errors import InputError
from isac_dist.options.definitions import checked
from isac_dist.options.keywords import OptimizeOptions
from isac_dist.options.parsing import arguments
from isac_dist.options.ranges import ranges
from isac_dist.options.settings import CODE_OPTIONS, OBJECTIVES

MAX_BYTES = 2**24


def new_run_options(problem: object, options: Mapping[str, Any]) -> dict[str, Any]:
    """The problem and the checked options, with those of any file."""
    given = with_config({"problem": problem, **options})
    if (problem := given.pop("problem", None)) is None and "source" not in given:
        raise InputError("name a problem, such as queue, CartPole-v1 or file.py:name")
    return ({} if problem is None else {"problem": problem}) | checked(OptimizeOptions, given)


def with_config(given: Mapping[str, Any]) -> dict[str, Any]:
    """The given options, over those of the file that their `config` names."""
    options = {key: value for key, value in given.items() if value is not None}
    if "config" not in options:
        return options
    from_file = read_config(options.pop("config"))
    if isinstance(from_file.get("arg"), dict | list) and "arg" in options:
        options["arg"] = arguments(from_file["arg"]) | arguments(options["arg"])
    if "vary" in from_file and "vary" in options:
        options["vary"] = ranges(from_file["vary"]) | ranges(options["vary"])
    if options.keys() & OBJECTIVES:
        from_file = {key: value for key, value in from_file.items() if key not in OBJECTIVES}
    return from_file | options


def read_config(file: str | os.PathLike[str]) -> dict[str, Any]:
    """Paths in the file are taken from the file's own folder."""
    path = Path(file)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB; put long vectors in .npy files")
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, which TOML must be; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    options: dict[str, Any] = {}
    for written, value in table.items():
        key = written.strip().lower().lstrip("-").replace("-", "_")
        key = {"lambda": "lambda_", "constraint": "constraints"}.get(key, key)
        if key in options:
            raise InputError(f"{path} gives the option {written!r} twice")
        if key in ("name", "store") and not isinstance(value, str):
            raise InputError(f"in {path}, {key} must be text in quotes")
        if key == "vary" and isinstance(value, dict):
            _require_no_pairs(value, path)
        options[key] = _anchored(key, value, path.parent)
    return options


def _require_no_pairs(varied: Mapping[str, Any], path: Path) -> None:
    """TOML has no tuples, by which Python tells a range from two choices."""
    for name, spec in varied.items():
        if isinstance(spec, list) and len(spec) == 2 and {type(end) for end in spec} <= {int, float}:
            low, high = spec
            raise InputError(
                f'in {path}, write {name} = "{low}..{high}" for a range, or "{low},{high}" for a choice'
            )


def _anchored(key: str, value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(key, item, folder) for item in value] if key != "arg" else value
    if not isinstance(value, str):
        return value
    if key in CODE_OPTIONS:
        return references.absolute(value, folder)
    is_path = (key == "store" and "://" not in value) or value.lower().endswith(".npy")
    return str(folder / Path(value).expanduser()) if is_path else value
