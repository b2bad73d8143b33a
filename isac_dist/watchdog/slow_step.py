"""A step that is still going, in the words that progress uses for it."""

from typing import NamedTuple

LONG_SECONDS = 3.0
"""A step that has taken longer is shown."""


class Step(NamedTuple):
    """A reset counts as one. `episode` is None if it is not known, or has no number that users see."""

    episode: int | None
    seconds: float

    def __str__(self) -> str:
        which = "the present step" if self.episode is None else f"a step of episode {self.episode:,}"
        return f"{which} has taken {duration(self.seconds)}"

    @property
    def is_long(self) -> bool:
        return self.seconds >= LONG_SECONDS


def duration(seconds: float) -> str:
    minutes = int(seconds // 60)
    if minutes < 10:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 120 else f"{minutes // 60} h {minutes % 60} min"


def timeout_cause(timeout: float, place: str = "") -> str:
    return (
        f"the simulator did not return within {timeout:g} s{place}. If it is only slow, raise --step-timeout"
    )
