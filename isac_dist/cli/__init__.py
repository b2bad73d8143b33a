"""The `isac` command. It parses, calls the Python API and prints; heavy imports wait until needed."""

import contextlib
import io
import logging
import sys
from typing import Annotated, Any, TextIO

import typer

from isac_dist.cli.commands import evaluating, exchange, own_code, reading, reproducing, running
from isac_dist.core.errors import ConsentError, InputError, IsacError
from isac_dist.core.passwords import scrub

app = typer.Typer(
    help="Optimise a policy on an expensive simulator, and keep every episode in SQL.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(running.run, running.resume, running.stop, running.collect, own_code.check, own_code.save_policy),
    *(reading.runs, reading.show, reading.episodes, reading.sql, evaluating.evaluate, evaluating.report),
    *(exchange.export, exchange.import_, reproducing.reproduce, exchange.delete, exchange.prune),
):
    app.command(command.__name__.rstrip("_").replace("_", "-"))(command)
app.command(hidden=True)(running.job)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        import importlib.metadata

        print("isac-dist", importlib.metadata.version("isac-dist"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Typer takes the options that come before a command from this function."""


class _Notices(logging.Handler):
    """Prints to whatever stderr is at the moment, since the progress display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


class _Scrubbed:
    """A stream that shows no password, whether we write to it, or Typer, Ray or a simulator does."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(scrub(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may have no ± or θ.
    sys.stderr = _Scrubbed(sys.stderr)
    logging.getLogger("isac_dist").addHandler(_Notices(logging.WARNING))
    while True:
        try:
            app(prog_name="isac")
        except IsacError as error:
            if isinstance(error, ConsentError) and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
                _ask(error)
                continue  # Consent comes before any work, so the command can simply start again.
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2 if isinstance(error, InputError) else 1)


def _ask(error: ConsentError) -> None:
    """Returns only if the user consents."""
    from isac_dist.api.trust import signatures

    print(error.notice, file=sys.stderr)
    with contextlib.suppress(typer.Abort):
        if typer.confirm("It could do anything that you can. Run it?", err=True):
            signatures.sign(error.fingerprints)
            return
    sys.exit(2)
