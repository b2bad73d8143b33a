"""Finding the episodes of a log that gives them no ids."""

import dataclasses
import logging

import numpy as np
import pyarrow as pa

from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.storage.exchange.clock import IN_ROW_ORDER
from isac_dist.storage.exchange.log import Log
from isac_dist.storage.exchange.ordering import is_later

_log = logging.getLogger(__name__)


def with_episodes(log: Log, one_step: bool) -> Log:
    """In the order of the rows, an episode ends at a flag, or where `t` starts again."""
    if "episode" in log.labels:
        return log
    ends = np.full(len(log), one_step)
    flags = [role for role in ("terminated", "truncated") if role in log.numbers]
    for role in flags:
        ends |= log.flags(role)[:, 0]
    if "t" in log.numbers:
        restarts = ~is_later(log.numbers["t"])
        if not restarts.any() and ends[:-1].any():
            log = log.with_t_as_time()  # It counts on through all the episodes.
        ends[:-1] |= restarts
    if not ends.any():
        raise InputError(
            f"{log.source} does not show where its episodes end. If each row is a decision on its own, say "
            "--one-step (in Python, one_step=True). Otherwise name the episodes' ids with "
            "--column episode=NAME, or a flag on their last steps with "
            f"--column terminated=NAME.{log.offer_unused()}"
        )
    if "time" in log.numbers:
        _require_rising(log, ends)
    if flags and not ends[-1]:
        _log.warning(f"The last episode of {log.source} has no end, and is kept as unfinished.")
    episodes = np.cumsum(ends) - ends
    return dataclasses.replace(log, labels={**log.labels, "episode": pa.array(episodes)})


def _require_rising(log: Log, ends: Array) -> None:
    """Sorting would be a guess, since the clock may start again with each episode."""
    early = np.append(False, ~is_later(log.numbers["time"]) & ~ends[:-1])
    log.refuse(early, "time", f"it is not after the row before, which ends no episode. {IN_ROW_ORDER}")
