"""A log's spaces and time limit, where neither a problem nor the file states them."""

from typing import Any

import numpy as np

from isac_dist.arrays import Array
from isac_dist.spaces import Description
from isac_dist.storage.exchange.facts import Facts
from isac_dist.storage.exchange.log import Log
from isac_dist.storage.exchange.ordering import Order

MAX_LEVELS = 100_000
"""Whole numbers that range wider than this are amounts, not categories."""


def infer_facts(log: Log, order: Order) -> Facts:
    seen = [log.numbers[role] for role in ("observation", "next_observation") if role in log.numbers]
    choices = log.numbers["action_mask"].shape[1] if "action_mask" in log.numbers else 0
    facts = {
        "observation_space": _space([rows for rows in seen if rows.shape[1] == seen[0].shape[1]]),
        "action_space": _space([log.numbers["action"]], choices),
        "time_limit": _time_limit(log, order),
    }
    return Facts.parse(facts, log.source)


def _space(parts: list[Array], choices: int = 0) -> Description:
    """Categories count from 0 unless some are negative. Anything else is an unbounded box."""
    width = parts[0].shape[1]
    low = np.fmin.reduce([np.zeros(width), *(np.fmin.reduce(rows) for rows in parts)])
    high = np.fmax.reduce([np.zeros(width), *(np.fmax.reduce(rows) for rows in parts)])
    if not ((high - low < MAX_LEVELS).all() and all(map(_is_whole, parts))):
        unbounded: list[Any] = [None] * width
        dtype = "float32" if parts[0].dtype == np.float32 else "float64"
        return {"type": "box", "shape": [width], "dtype": dtype, "low": unbounded, "high": unbounded}
    kind, shape = ("discrete", []) if width == 1 else ("multi-discrete", [width])
    high = np.maximum(high, low + choices - 1) if width == 1 else high
    return {
        "type": kind,
        "shape": shape,
        "dtype": "int64",
        "low": (low + 0.0).tolist(),
        "high": high.tolist(),
    }


def _is_whole(rows: Array) -> bool:
    return rows.dtype.kind != "f" or not (np.floor(rows) < rows).any()


def _time_limit(log: Log, order: Order) -> int | None:
    """The length at which all truncated episodes end or, in a log without that flag, all episodes."""
    if "truncated" in log.numbers:
        cut = order.lengths[log.numbers["truncated"][order.rows[order.last_steps], 0] == 1]
    else:
        cut = order.lengths if len(order.lengths) > 1 else order.lengths[:0]
    longest = int(order.lengths.max())
    return longest if len(cut) and (cut == longest).all() else None
