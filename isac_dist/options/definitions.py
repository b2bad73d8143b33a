"""Reading the definitions in `keywords`, to check what users give and to explain it."""

import ast
import functools
import inspect
import itertools
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from isac_dist.core import passwords
from isac_dist.core.errors import InputError, nearest
from isac_dist.options import keywords
from isac_dist.options.parsing import Form


class Option(NamedTuple):
    hint: Any
    """Its type, annotated with its limits."""
    type: Any
    form: Form | None
    choices: tuple[str, ...]
    help: str


@functools.cache
def options_in(group: type) -> dict[str, Option]:
    """Those of a class in `keywords`, its own before those that it inherits."""
    types = typing.get_type_hints(group)
    hints = typing.get_type_hints(group, include_extras=True)
    found = {}
    for name, text in _docstrings(group.__name__).items():
        marks = getattr(hints[name], "__metadata__", ())
        form = next((mark for mark in marks if isinstance(mark, Form)), None)
        first = next(iter(typing.get_args(types[name])), None)
        choices = typing.get_args(first) if typing.get_origin(first) is typing.Literal and not form else ()
        listing = f" One of {', '.join(choices)}." if choices else ""
        found[name] = Option(hints[name], types[name], form, choices, text + listing)
    return found


def require_known(names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(names).difference(known)):
        raise InputError(f"unknown option {unknown[0]!r}.{nearest(unknown[0], known)}")


def checked(group: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given options that are not None, each in its one form. An InputError names any fault."""
    options = options_in(group)
    given = {name: value for name, value in given.items() if value is not None}
    require_known(given, options)
    return {name: _checked(name, options[name], value) for name, value in given.items()}


def spelt_out(function: Callable[..., Any]) -> tuple[list[inspect.Parameter], dict[str, Option]]:
    """The named parameters of a function that ends in `**options: Unpack[GROUP]`, and the group's options."""
    *named, rest = inspect.signature(function).parameters.values()
    return named, options_in(typing.get_args(rest.annotation)[0])


def documented[F: Callable[..., Any]](function: F) -> F:
    """Lists such a function's options in its signature and docstring, for `help()` and for notebooks."""
    parameters, options = spelt_out(function)
    lines = [inspect.cleandoc(function.__doc__ or ""), "", "Keyword Args:"]
    for name, option in options.items():
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=None, annotation=option.type))
        lines.append(f"    {name}: {option.help}")
    function.__doc__ = "\n".join(lines)
    vars(function)["__signature__"] = inspect.signature(function).replace(parameters=parameters)
    return function


def _checked(name: str, option: Option, value: Any) -> Any:
    from pydantic import ValidationError

    if option.choices and not (isinstance(value, str) and value in option.choices):
        raise InputError(f"unknown {name} {value!r}.{nearest(str(value), option.choices)}")
    try:
        return option.form.parse(value) if option.form else _validator(option.hint)(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input should", "it must")
    except InputError as error:
        reason = str(error)
    raise InputError(f"{name.rstrip('_')} cannot be {str(passwords.hide(value))[:60]!r}: {reason}")


@functools.cache
def _validator(hint: Any) -> Callable[[Any], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(hint, config={"allow_inf_nan": False}).validate_python


def _docstrings(group: str) -> dict[str, str]:
    """Python drops the docstrings of attributes, so they are read from the source."""
    node = _classes()[group]
    found = {
        ast.unparse(field.target): ast.literal_eval(text.value)
        for field, text in itertools.pairwise(node.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }
    for base in reversed([name for name in map(ast.unparse, node.bases) if name in _classes()]):
        found |= _docstrings(base)
    return found


@functools.cache
def _classes() -> dict[str, ast.ClassDef]:
    body = ast.parse(inspect.getsource(keywords)).body
    return {node.name: node for node in body if isinstance(node, ast.ClassDef)}
