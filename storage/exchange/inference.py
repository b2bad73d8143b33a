"""A log's spaces and time limit, where neither a problem nor the file states them."""

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.description import SpaceDescription
from isac_dist.core.spaces import leaf_description
from isac_dist.storage.exchange.facts import Facts
from isac_dist.storage.exchange.log import Log
from isac_dist.storage.exchange.ordering import Order

MAX_LEVELS = 100_000
"""Whole numbers that range wider than this are amounts, not categories."""


def infer_facts(log: Log, order: Order) -> Facts:
    seen = [log.numbers[role] for role in ("observation", "next_observation") if role in log.numbers]
    seen = [rows for rows in seen if rows.shape[1] == seen[0].shape[1]]
    choices = log.numbers["action_mask"].shape[1] if "action_mask" in log.numbers else 0
    facts = {
        "observation_space": _space(seen, _levels(log, "observation")),
        "action_space": _space([log.numbers["action"]], _levels(log, "action"), choices),
        "time_limit": _time_limit(log, order),
    }
    return Facts.parse(facts, log.source)


def _levels(log: Log, role: str) -> Array:
    """How many categories each entry has, or 0 if it was not text."""
    levels = np.zeros(log.numbers[role].shape[1], int)
    for category in log.categories:
        if category.role == role:
            levels[category.entry] = len(category.values)
    return levels


def _space(parts: list[Array], levels: Array, choices: int = 0) -> SpaceDescription:
    """Whole numbers count from 0 unless some are negative. Anything else is an unbounded box.

    Text beside such numbers makes a tuple, so that its categories are not taken for amounts.
    """
    width = parts[0].shape[1]
    low = np.fmin.reduce([np.zeros(width), *(np.fmin.reduce(rows) for rows in parts)])
    high = np.fmax.reduce([np.zeros(width), levels - 1, *(np.fmax.reduce(rows) for rows in parts)])
    if (high - low < MAX_LEVELS).all() and all(map(_is_whole, parts)):
        return _discrete(low, np.maximum(high, low + choices - 1) if width == 1 else high)
    if not levels.any():
        return _box(width, "float32" if parts[0].dtype == np.float32 else "float64")
    entries = [_discrete(low[[i]], high[[i]]) if levels[i] else _box(1, "float64") for i in range(width)]
    return {"type": "tuple", "parts": entries}


def _discrete(low: Array, high: Array) -> SpaceDescription:
    kind = "discrete" if len(low) == 1 else "multi-discrete"
    return leaf_description(kind, "int64", low.squeeze() + 0.0, high.squeeze())


def _box(width: int, dtype: str) -> SpaceDescription:
    return leaf_description("box", dtype, np.full(width, -np.inf), np.full(width, np.inf))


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
