"""Finding a log's episodes, and putting its rows in order of episode and time."""

import dataclasses
import logging
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from isac_dist.core.arrays import Array, offsets_of
from isac_dist.core.episodes import MAX_EPISODE_STEPS
from isac_dist.core.errors import InputError
from isac_dist.storage.exchange.clock import IN_ROW_ORDER
from isac_dist.storage.exchange.log import Log

_log = logging.getLogger(__name__)


class Order(NamedTuple):
    rows: Array
    """The log's row for each step."""
    lengths: Array
    log_ids: list[str] | None
    """What the log calls each episode, unless that is its place."""

    @property
    def last_steps(self) -> Array:
        return np.asarray(np.cumsum(self.lengths) - 1)


def put_in_order(log: Log) -> Order:
    """By id and `t` or time, whatever the order of the rows. With neither, that order is all there is."""
    ids = log.labels["episode"]
    log.refuse(ids.is_null().to_numpy(zero_copy_only=False), "episode", "every step needs an episode")
    coded = ids.dictionary_encode()
    timed = "t" in log.numbers or "time" in log.numbers
    by_id = _sorted_places(coded.dictionary) if timed else np.arange(len(coded.dictionary))
    episodes = np.argsort(by_id)[coded.indices.to_numpy()]
    lengths = np.bincount(episodes)
    if lengths.max() > MAX_EPISODE_STEPS:
        longest = coded.dictionary[by_id[lengths.argmax()]]
        raise InputError(f"episode {longest} of {log.source} has more than {MAX_EPISODE_STEPS:,} steps")
    if "t" in log.numbers:
        rows = _by_count(log, episodes, lengths)
    elif "time" in log.numbers:
        rows = _by_time(log, episodes)
    else:
        rows = np.argsort(episodes, kind="stable")
    return Order(rows, lengths, _log_ids(log, rows[offsets_of(lengths)[:-1]]))


def is_later(times: Array) -> Array:
    """Whether each row but the first is after the one before it. The first column that differs decides."""
    later = np.zeros(len(times) - 1, bool)
    for column in times.T[::-1]:
        later = (column[1:] > column[:-1]) | (later & (column[1:] == column[:-1]))
    return later


def _by_time(log: Log, episodes: Array) -> Array:
    times = log.numbers["time"]
    log.refuse(~np.isfinite(times), "time", f"every step needs a time. {IN_ROW_ORDER}")
    rows = np.lexsort((*times.T[::-1], episodes))
    tied = np.append(False, ~is_later(times[rows]) & (np.diff(episodes[rows]) == 0))
    episode = log.labels["episode"][rows[tied.argmax()]]
    log.refuse(tied, "time", f"episode {episode} has two steps at that time. {IN_ROW_ORDER}", rows)
    if ((np.diff(rows) < 0) & (np.diff(episodes[rows]) == 0)).any():  # A "time" may also be a duration.
        _log.warning(f"The steps of {log.source} were sorted by {log.names['time'][0]!r}. {IN_ROW_ORDER}.")
    return rows


def _by_count(log: Log, episodes: Array, lengths: Array) -> Array:
    t = log.numbers["t"][:, 0].astype(float)
    advice = f"If it is a clock, say --column time={log.names['t'][0]}"
    log.refuse(~(t >= 0) | (t != np.floor(t)), "t", f"t counts an episode's steps: 0, 1, 2, … {advice}")
    t -= t.min() == 1
    in_order = bool((np.diff(episodes) >= 0).all() and ((np.diff(t) > 0) | (np.diff(episodes) > 0)).all())
    rows = np.arange(len(t)) if in_order else np.lexsort((t, episodes))
    expected = np.arange(len(t)) - np.repeat(offsets_of(lengths)[:-1], lengths)
    if (wrong := t[rows] != expected).any():
        step = wrong.argmax()
        episode = log.labels["episode"][rows[step]]
        reason = (
            "has that step twice" if t[rows[step]] < expected[step] else f"lacks the step before. {advice}"
        )
        log.refuse(wrong, "t", f"episode {episode} {reason}", rows)
    return rows


def _sorted_places(ids: pa.Array) -> Array:
    """Numbers by size, and text likewise in its digits, so that run-2 comes before run-10."""
    try:
        return np.asarray(pc.sort_indices(ids if pa.types.is_integer(ids.type) else ids.cast(pa.int64())))
    except pa.ArrowInvalid:
        keys = [(re.sub(r"\d+", lambda digits: digits[0].zfill(40), text), text) for text in ids.to_pylist()]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__))


def _log_ids(log: Log, first_rows: Array) -> list[str] | None:
    ids = log.labels["episode"].take(first_rows).cast(pa.string())
    if "log_id" in log.labels:
        ids = pc.coalesce(log.labels["log_id"].take(first_rows).cast(pa.string()), ids)
    if ids.equals(pa.array(np.arange(len(ids))).cast(pa.string())):
        return None
    return list(pc.replace_substring(ids, "\0", "").to_pylist())  # PostgreSQL's text cannot hold NUL.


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
