"""Arguments and options that several commands share."""

from typing import Annotated, Any

import typer


def option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False)


Name = Annotated[str, typer.Argument(help="The run's name.", metavar="NAME")]
Store = Annotated[
    str | None, option("A SQLite path or a PostgreSQL URL. Default: $ISAC_STORE, else isac.db.")
]
Json = Annotated[bool, option("Print one JSON document on stdout.", "--json")]

Iterations = Annotated[int | None, option("Budget: updates in all.")]
Episodes = Annotated[int | None, option("Budget: episodes in all.")]
MaxSteps = Annotated[int | None, option("Budget: stop at the first update past this many steps.")]
MaxSeconds = Annotated[float | None, option("Budget: seconds of work in all.")]

Workers = Annotated[int | None, option("Simulator actors; 0 works in this process. Default: one a core.")]
StepTimeout = Annotated[float | None, option("Seconds that one reset or step may take. Default: 60.")]
