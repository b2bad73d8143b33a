"""The `isac` command. It parses, calls the Python API and prints; heavy imports wait until needed."""

import importlib
import logging
import pkgutil
import sys

import typer

from isac_dist.cli import commands
from isac_dist.errors import InputError, IsacError

app = typer.Typer(
    help="Optimise a policy on an expensive simulator, and keep every episode in SQL.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_FIRST = ("running", "own_code", "reading", "evaluating")  # In --help; the others follow by name.
for module in dict.fromkeys([*_FIRST, *(found.name for found in pkgutil.iter_modules(commands.__path__))]):
    for command in importlib.import_module(f"{commands.__name__}.{module}").COMMANDS:
        app.command()(command)


class _Notices(logging.Handler):
    """Prints to whatever stderr is at the moment, since the progress display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    logging.getLogger("isac_dist").addHandler(_Notices(logging.WARNING))
    try:
        app(prog_name="isac")
    except IsacError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
