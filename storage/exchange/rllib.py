"""What is peculiar to RLlib's recordings, as `OfflineSingleAgentEnvRunner` of Ray 2.61 writes them."""

import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.core.spaces import Space
from isac_dist.storage.exchange import numerals
from isac_dist.storage.exchange.log import Column, Log, is_text

COLUMNS = {"eps_id", "obs", "actions", "new_obs"}
"""Those by which a recording is known."""

ADVICE = (
    "and a pickle can run any code, so it is not opened. Record again with "
    "config.offline_data(output_write_episodes=False, output_compress_columns=[])."
)

_BLOCK = re.compile(r"_\d{6,}(?:[-_]\d+)?\.parquet$")  # Ray Data splits one write into numbered files.
_ROUNDING = 1e-3  # Of a log-density that was worked out in single precision, with room to spare.

_log = logging.getLogger(__name__)


def is_recording(header: Sequence[str]) -> bool:
    return COLUMNS.issubset(header)


def require_unpickled(columns: Mapping[str, Sequence[Column]], source: str) -> None:
    for role in ("observation", "action"):
        for _, values in columns.get(role, ()):
            if pa.types.is_binary(values.type) or (is_text(values.type) and numerals.is_prose(values)):
                raise InputError(f"RLlib pickled the {role}s in {source}, {ADVICE}")


def write_of(file: Path) -> str:
    """The same for all the files that one call of `sample` wrote."""
    return _BLOCK.sub("", str(file))


def repeats(later: pa.Table, earlier: pa.Table) -> bool:
    """Unless its files have a limit of rows, a runner keeps what it has written, and writes it again."""
    return bool(later.slice(0, len(earlier)).equals(earlier))


def warn_of_lost_rows(writes: Sequence[tuple[Path, pa.Table]]) -> None:
    """Of a sample that fills several files' worth of rows, a runner writes only the last file's worth.

    It shows where a write breaks off in an episode that the runner's later writes never take up.
    """
    later_ids: dict[str, set[object]] = {}
    for folder, table in reversed(writes):
        runner = str(folder).rpartition("-")[0]
        for last in table.slice(max(len(table) - 1, 0)).to_pylist():
            ended = last.get("terminateds") or last.get("truncateds")
            if runner in later_ids and not ended and last["eps_id"] not in later_ids[runner]:
                _log.warning(
                    f"The rows after those in {folder} seem to be lost, so episodes may lack their first "
                    "steps. RLlib loses rows if one sample has twice output_max_rows_per_file or more."
                )
                return
        later_ids.setdefault(runner, set()).update(table["eps_id"].unique().to_pylist())


def in_environment_units(log: Log, space: Space | None, normalized: bool | None) -> Log:
    """RLlib records what the policy drew, before it was scaled and clipped for the environment.

    `space` is the environment's. `normalized` is RLlib's `normalize_actions`, which the files do not hold.
    """
    drawn = log.numbers["action"]
    if not log.from_rllib and normalized is not None:
        raise InputError(f"--normalize-actions is for RLlib's recordings, and {log.source} is not one")
    if not (log.from_rllib and (np.floor(drawn) < drawn).any()):
        return log
    if normalized is None or (normalized and space is None):
        raise InputError(
            f"RLlib recorded the actions in {log.source} as its policy drew them, and by default it then "
            "scales them from [-1, 1] to the environment's bounds. To do the same, say --normalize-actions "
            "and name the environment with --problem. If it ran with normalize_actions=False, say "
            "--no-normalize-actions."
        )
    if space is None:
        return log
    if space.nested or space.dtype.kind != "f" or space.width != drawn.shape[1]:
        raise InputError(f"the problem's actions must be one Box of {drawn.shape[1]} real numbers")
    if normalized and np.isnan(log.numbers.get("action_dist_inputs", np.nan)).any():
        raise InputError(
            f"some steps of {log.source} have no action_dist_inputs, so no policy drew the actions. RLlib's "
            "random actions are in the environment's units: say --no-normalize-actions."
        )
    scaled = normalized and np.isfinite([space.low, space.high]).all()  # As in its `unsquash_action`.
    middle = (space.low + space.high) / 2 if scaled else np.zeros(space.width)
    scale = (space.high - space.low) / 2 if scaled else np.ones(space.width)
    log.refuse(~np.isfinite(drawn), "action", "action must be finite numbers")
    actions = np.clip(middle + scale * drawn, space.low, space.high).astype(space.dtype)
    numbers = {**log.numbers, "action": actions}
    if "log_prob" in numbers:
        numbers.pop("prob", None)
        numbers["log_prob"] = _log_probs(log, actions, space, middle, np.where(scale > 0, scale, 1))
    return dataclasses.replace(log, numbers=numbers)


def _log_probs(log: Log, actions: Array, space: Space, middle: Array, scale: Array) -> Array:
    """Densities in the environment's units. A bound has its whole tail's probability, as in `Gaussian`."""
    from scipy.stats import norm

    recorded = log.numbers["log_prob"][:, 0].astype(float)
    log_probs = recorded - np.log(scale).sum()
    side = (actions <= space.low) * 1.0 - (actions >= space.high)
    rows = np.flatnonzero(side.any(axis=1) & ~np.isnan(recorded))
    inputs = log.numbers.get("action_dist_inputs", actions[:, :0])[rows].astype(float)
    reason = (
        "it lies at a bound, whose probability is known only if action_dist_inputs give a normal distribution"
    )
    if inputs.shape[1] != 2 * space.width:
        log.refuse(np.ones(len(rows), bool), "action", reason, rows)
        return np.asarray(log_probs[:, None])
    mean, log_deviation = np.hsplit(inputs, 2)
    deviation = np.exp(log_deviation)
    densities = norm.logpdf(log.numbers["action"][rows], mean, deviation)
    is_normal = np.isclose(densities.sum(axis=1), recorded[rows], rtol=_ROUNDING, atol=_ROUNDING)
    log.refuse(~is_normal, "action", reason, rows)
    tails = norm.logcdf(side[rows] * ((actions[rows] - middle) / scale - mean) / deviation)
    log_probs[rows] = np.where(side[rows] != 0, tails, densities - np.log(scale)).sum(axis=1)
    return np.asarray(log_probs[:, None])
