"""Spaces as Minari writes them in its metadata."""

from typing import Any

import numpy as np

from isac_dist.core.description import SpaceDescription
from isac_dist.core.errors import InputError
from isac_dist.core.spaces import MAX_DEPTH, leaf_description


def from_minari(space: dict[str, Any], depth: int = 0) -> SpaceDescription:
    if depth > MAX_DEPTH:
        raise InputError(f"a space is nested more than {MAX_DEPTH} levels deep")
    match space["type"]:
        case "Tuple":
            return {"type": "tuple", "parts": [from_minari(part, depth + 1) for part in space["subspaces"]]}
        case "Dict":
            parts = [from_minari(part, depth + 1) for part in space["subspaces"].values()]
            return {"type": "dict", "keys": list(space["subspaces"]), "parts": parts}
        case "Discrete" | "MultiDiscrete":
            counts = np.array(space["n"] if "n" in space else space["nvec"])
            low = np.broadcast_to(space.get("start", 0), counts.shape)
            kind = "discrete" if "n" in space else "multi-discrete"
            return leaf_description(kind, space.get("dtype", "int64"), low, low + counts - 1)
        case "MultiBinary":
            return leaf_description(
                "multi-binary", "int8", np.broadcast_to(0, space["n"]), np.broadcast_to(1, space["n"])
            )
        case "Box":
            low, high = (np.broadcast_to(space[end], space["shape"]) for end in ("low", "high"))
            return leaf_description("box", space["dtype"], low, high)
    raise InputError(f"Minari's space {space['type']} is not supported")


def to_minari(description: SpaceDescription) -> dict[str, Any]:
    if "parts" in description:
        parts = list(map(to_minari, description["parts"]))
        if description["type"] == "tuple":
            return {"type": "Tuple", "subspaces": parts}
        return {"type": "Dict", "subspaces": dict(zip(map(str, description["keys"]), parts, strict=True))}
    shape = description["shape"]
    dtype = description["dtype"]
    low, high = (
        np.reshape([unbounded if x is None else x for x in description[end]], shape)
        for end, unbounded in (("low", -np.inf), ("high", np.inf))
    )
    if description["type"] == "box":
        return {"type": "Box", "dtype": dtype, "shape": shape, "low": low.tolist(), "high": high.tolist()}
    if description["type"] == "multi-binary":
        return {"type": "MultiBinary", "n": shape[0] if len(shape) == 1 else shape}
    start = low.astype(int).tolist()
    counts = (high - low + 1).astype(int).tolist()
    if description["type"] == "discrete":
        return {"type": "Discrete", "dtype": dtype, "start": start, "n": counts}
    return {"type": "MultiDiscrete", "dtype": dtype, "start": start, "nvec": counts}
