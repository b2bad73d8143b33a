"""The errors that users meet. Each message names the cause and, where there is one, the remedy."""

import difflib
import functools
import os
import sysconfig
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from isac_dist.core.passwords import scrub

if TYPE_CHECKING:
    from isac_dist.core.episodes import Episodes


class IsacError(Exception):
    """Work that was rightly asked for and failed. The CLI exits with status 1."""

    def __init__(self, *details: object) -> None:
        super().__init__(*(scrub(detail) if isinstance(detail, str) else detail for detail in details))


class InputError(IsacError, ValueError):
    """An option, name, file or query that cannot be used. The CLI exits with status 2."""


class ConsentError(InputError):
    """A stored run would load code that this user has neither chosen nor allowed."""

    def __init__(self, run: str, code: list[str], fingerprints: list[str]) -> None:
        super().__init__(run, code, fingerprints)
        self.fingerprints = fingerprints
        lines = "".join(f"\n  {line}" for line in code)
        self.notice = scrub(f"the run {run!r} would load code that you have not run or allowed here:{lines}")

    def __str__(self) -> str:
        return (
            f"{self.notice}\nIt could do anything that you can. If you trust it, add --trust (in Python, "
            "trust=True). Or name the code yourself, as with --problem, --policy and --arg."
        )


class OwnershipError(IsacError):
    """Another process owns the run."""


class EpisodeError(IsacError):
    """An episode that could not be finished. `transient` says whether another try might succeed."""

    played: Episodes | None = None
    """The episode up to and including the step that failed, whose reward is 0. None if it took no action."""
    stream: int | None = None
    """The number of its random streams, if that is known."""
    settings: Mapping[str, object] = {}
    """The values of the varied keywords that it was played at."""

    def __init__(self, episode: int, cause: str, transient: bool = False) -> None:
        super().__init__(episode, cause, transient)
        self.episode = episode
        self.cause = scrub(cause)
        self.transient = transient
        self.advice = ""

    def __str__(self) -> str:
        where = scrub(f" at {named_values(self.settings)}") if self.settings else ""
        return f"episode {self.episode} failed{where}: {self.cause.rstrip('.')}. {self.advice}".strip()


class Interrupted(KeyboardInterrupt):
    """A run was stopped by Ctrl-C or SIGTERM, and can be resumed. The CLI exits with status 130."""

    def __init__(self, name: str) -> None:
        super().__init__(f"the run {name!r} was interrupted; resume({name!r}) continues it")
        self.name = name


def named_values(values: Mapping[str, object]) -> str:
    """As `--at` and `--initial` take them, with numbers to six digits."""

    def text(value: object) -> str:
        if isinstance(value, list):
            return f"[{','.join(map(text, value))}]"
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    return ", ".join(f"{name}={text(value)}" for name, value in values.items())


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice most like `word`, or lists the first few choices."""
    known = list(choices)
    by_lower_case = {choice.lower(): choice for choice in known}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f" Did you mean {by_lower_case[close[0]]!r}?"
    return f" Choose from: {', '.join(known[:12])}{', …' if len(known) > 12 else ''}." if known else ""


def describe(error: BaseException) -> str:
    """An exception from users' code in one line."""
    return (
        f"{type(error).__name__}: {scrub(str(error))}{last_place(traceback.extract_tb(error.__traceback__))}"
    )


def last_place(frames: Iterable[traceback.FrameSummary]) -> str:
    """The innermost of the frames that lies in users' code."""
    for frame in reversed(list(frames)):
        if not is_library(frame.filename):
            return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""


def is_library(file: str) -> bool:
    """Whether the file belongs to Python, to this package or to an installed one."""
    return file.startswith(_library_folders()) or "site-packages" in file or file.endswith(".pyx")


@functools.cache
def _library_folders() -> tuple[str, ...]:
    """In a checkout, two of this package's folders lie beside it."""
    package = Path(__file__).parents[1]
    ours = package, package.with_name("actors"), package.with_name("storage")
    folders = (*ours, sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"))
    return "<frozen", *(f"{folder}{os.sep}" for folder in folders)
