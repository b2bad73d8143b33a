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
Trust = Annotated[bool, option("Allow the code that somebody else's run names or holds.", "--trust")]

Iterations = Annotated[int | None, option("Budget: updates in all.")]
Episodes = Annotated[int | None, option("Budget: episodes in all.")]
MaxSteps = Annotated[int | None, option("Budget: stop at the first update past this many steps.")]
MaxSeconds = Annotated[float | None, option("Budget: seconds of work in all.")]

Workers = Annotated[
    int | None, option("Simulator actors; 0 works in this process. Default: one a core, up to the width.")
]
Address = Annotated[
    str | None,
    option("A Ray cluster: HOST:PORT or auto; with --submit, http://HOST:8265.", metavar="ADDRESS"),
]
Submit = Annotated[bool | None, option("Hand the run to a Ray job, and return.", "--submit")]
Include = Annotated[
    list[str] | None, option("A file or folder that the simulator needs on other nodes.", metavar="PATH")
]
Connections = Annotated[
    int | None, option("PostgreSQL connections for the simulators. Default: a third of those free.")
]
StoreTimeout = Annotated[
    float | None, option("Seconds to wait for a store that is away. Default: 60; on a cluster, 3600.")
]
StepTimeout = Annotated[float | None, option("Seconds that one reset or step may take. Default: no limit.")]
OnFailure = Annotated[
    str | None,
    option("If an episode fails: stop (the default), skip it, or end it with this reward.", metavar="RULE"),
]

Problem = Annotated[
    str | None,
    typer.Argument(
        help="queue, gridworld, inventory, lqr, a Gymnasium id, file.py:name or module:name.",
        metavar="PROBLEM",
        show_default=False,
    ),
]
NewName = Annotated[str | None, option("Default: the problem's name and a number.")]
Policy = Annotated[
    str | None, option("threshold, tabular, softmax, gaussian, network[:SIZES] or file.py:name.")
]
Features = Annotated[
    str | None, option("The critic's: polynomial, one-hot, tiles, radial, fourier, file.py:name.")
]
Initial = Annotated[str | None, option("First parameters: numbers with commas, or a .npy file.")]
Seed = Annotated[int | None, option("Default: 0.")]
Batch = Annotated[int | None, option("Episodes in an iteration.")]
Gamma = Annotated[float | None, option("The discount. Default: 1.")]
Lag = Annotated[int | None, option("Iterations by which simulation may run ahead of learning. Default: 0.")]
StepsTable = Annotated[bool | None, option("Keep the steps as ordinary rows too.", "--steps-table")]
Arguments = Annotated[list[str] | None, option("For the simulator; repeatable.", metavar="KEY=VALUE")]
Config = Annotated[str | None, option("A TOML file of options; those given here win.", metavar="FILE")]
