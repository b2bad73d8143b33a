"""Flags made from the Python API's options, and the arguments that several commands share."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

import typer

from isac_dist.options.definitions import Option, options_in, spelt_out
from isac_dist.options.keywords import SharedOptions, StoredCodeOptions


def option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


def with_flags[F: Callable[..., Any]](*only: str) -> Callable[[F], F]:
    """Gives a command that ends in `**options: Unpack[GROUP]` a flag for each option, or for `only` these."""

    def decorate(command: F) -> F:
        (argument, *own), options = spelt_out(command)
        kind = inspect.Parameter.KEYWORD_ONLY
        flags = [
            inspect.Parameter(name, kind, default=None, annotation=_flag(name, options[name]))
            for name in only or options
        ]
        flags += [parameter.replace(kind=kind) for parameter in own]
        vars(command)["__signature__"] = inspect.Signature([argument, *flags])
        return command

    return decorate


def _flag(name: str, defined: Option) -> Any:
    form = defined.form
    kind: Any = str if form or defined.choices else typing.get_args(defined.type)[0]
    text = defined.help
    if form and form.repeats:
        kind = list[str]
        text += " Repeatable."
    flag = (form and form.flag) or "--" + name.rstrip("_").replace("_", "-")
    return Annotated[kind | None, option(text, flag, metavar=form.metavar if form else None)]


def _as_in(group: type, name: str) -> Any:
    return typing.get_args(_flag(name, options_in(group)[name]))[1]


Name = Annotated[str, typer.Argument(help="The run's name.", metavar="NAME")]
Problem = Annotated[
    str | None,
    typer.Argument(
        help="file.py:name, module:name, a Gymnasium id, queue, gridworld, inventory or lqr.",
        metavar="PROBLEM",
        show_default=False,
    ),
]
Json = Annotated[bool, option("Print one JSON document on stdout.", "--json")]
Store = Annotated[str | None, _as_in(StoredCodeOptions, "store")]
Trust = Annotated[bool, _as_in(StoredCodeOptions, "trust")]
Seed = Annotated[int | None, _as_in(SharedOptions, "seed")]
Arguments = Annotated[list[str] | None, _as_in(SharedOptions, "arg")]
StepsTable = Annotated[bool, _as_in(SharedOptions, "steps_table")]
