"""From a log to episodes, refusing whatever would mislead an estimate."""

import dataclasses
import logging
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.episodes import MAX_METRICS, Episodes
from isac_dist.core.errors import InputError
from isac_dist.core.spaces import Space
from isac_dist.storage.exchange.facts import Category, Facts
from isac_dist.storage.exchange.inference import infer_facts
from isac_dist.storage.exchange.log import Log
from isac_dist.storage.exchange.ordering import Order, put_in_order, with_episodes
from isac_dist.storage.exchange.roles import metric_name

_ROUNDING = 1e-6  # A certain action's probability, worked out in single precision.
_MAX_REWARD = 1e150  # Its square is finite.

_log = logging.getLogger(__name__)


class Assembled(NamedTuple):
    episodes: Episodes
    log_ids: list[str] | None
    facts: Facts


def assemble(log: Log, facts: Facts | None = None, one_step: bool = False) -> Assembled:
    """`facts` are those of a named problem, which overrule the file's own."""
    log = _with_observations(with_episodes(log, one_step), facts or log.facts)
    order = put_in_order(log)
    _check_lengths(log, order, one_step)
    categories = _categories(log, facts or log.facts)
    known = log.facts is None or log.facts.last_observations
    facts = facts or log.facts or infer_facts(log, order)
    seen, done = facts.spaces()
    observations = _in_space(log, "observation", seen, order.rows)
    actions = _in_space(log, "action", done, order.rows)
    last = _last_observations(log, order, seen, observations) if known else None
    terminated, truncated = _endings(log, order, facts.time_limit)
    rewards = log.numbers["reward"][order.rows, 0].astype(float)
    log.refuse(~(np.abs(rewards) < _MAX_REWARD), "reward", "every step needs a finite reward", order.rows)
    episodes = Episodes(
        numbers=np.arange(len(order.lengths)),
        policies=np.full(len(order.lengths), -1),
        lengths=order.lengths,
        terminated=terminated,
        truncated=truncated,
        last_observations=observations[order.last_steps] if last is None else last,
        observations=observations,
        actions=actions,
        rewards=rewards,
        log_probs=_log_probs(log, bool(done.categorical.all()))[order.rows],
        masks=_masks(log, done, actions, order.rows),
        metrics=_metrics(log, order.rows),
    )
    found = {"last_observations": last is not None, "categories": categories}
    return Assembled(episodes, order.log_ids, facts.model_copy(update=found))


def _with_observations(log: Log, facts: Facts | None) -> Log:
    """In a log that has none, every step has the same one."""
    if "observation" in log.numbers:
        return log
    advice = f"name it with --column observation=NAME.{log.offer_unused()}"
    if "next_observation" in log.numbers or (facts and facts.spaces()[0].count != 1):
        raise InputError(f"{log.source} has no column 'observation'; {advice}")
    _log.warning(f"{log.source} has no observation, so all its steps look alike. If it has one, {advice}")
    only = facts.spaces()[0].all_rows() if facts else np.zeros((1, 1), np.int64)
    numbers = {**log.numbers, "observation": only.repeat(len(log), axis=0)}
    return dataclasses.replace(log, numbers=numbers, names={**log.names, "observation": ["observation"]})


def _check_lengths(log: Log, order: Order, one_step: bool) -> None:
    if order.lengths.max() == 1:
        return
    if one_step:
        raise InputError(
            f"episode {_longest(log, order)} of {log.source} has several steps, which --one-step denies. "
            "To ignore the episodes' ids, say --column episode="
        )
    if log.unused and not log.numbers.keys() & {"t", "time"}:
        _log.warning(
            f"The steps of {log.source} are taken in the order of its rows. If a column gives their order, "
            f"name it with --column time=NAME.{log.offer_unused()}"
        )


def _longest(log: Log, order: Order) -> object:
    """The id of the longest episode."""
    return log.labels["episode"][order.rows[order.last_steps[order.lengths.argmax()]]]


def _categories(log: Log, facts: Facts | None) -> list[Category]:
    """Where a space or a mask has numbered the categories already, their order cannot be ours to choose."""
    for category in log.categories:
        if not category.stated and (facts or (category.role == "action" and "action_mask" in log.numbers)):
            raise InputError(
                f"in {log.source}, the column {category.column!r} holds text, which the "
                f"{'space' if facts else 'action_mask'} knows by number. List its values in that order, "
                f"from 0, as in --categories {category.column}={','.join(category.values[:12])!r}"
            )
    return list(log.categories or (log.facts.categories if log.facts else ()))


def _in_space(log: Log, role: str, space: Space, rows: Array) -> Array:
    values = log.numbers[role][rows]
    if values.shape[1] != space.width:
        raise InputError(
            f"in {log.source}, {role} has {values.shape[1]} numbers; its space has {space.width}"
        )
    log.refuse(~np.isfinite(values), role, f"{role} must be finite numbers", rows)
    if values.dtype.kind == "f":
        whole = space.categorical | (space.dtype.kind == "i")
        log.refuse(whole & (values != np.floor(values)), role, "its space has only whole numbers", rows)
    if (outside := space.categorical & ((values < space.low) | (values > space.high))).any():
        column = outside.argmax() % space.width
        log.refuse(
            outside, role, f"its space runs from {space.low[column]:g} to {space.high[column]:g}", rows
        )
    largest = float(np.finfo(space.dtype).max) if space.dtype.kind == "f" else 2.0**63 - 1024
    if values.dtype != space.dtype:
        log.refuse(np.abs(values, dtype=float) > largest, role, f"that is too large for {space.dtype}", rows)
    return values.astype(space.dtype, copy=False)


def _last_observations(log: Log, order: Order, space: Space, observations: Array) -> Array | None:
    """The other next observations are not kept, so they must agree with the steps that follow."""
    following = log.numbers.get("next_observation")
    last_rows = order.rows[order.last_steps]
    if following is None or np.isnan(following).all():
        return None
    last = (
        None if np.isnan(following[last_rows]).all() else _in_space(log, "next_observation", space, last_rows)
    )
    if following.shape[1] == space.width:
        stated = following[order.rows[:-1]]
        differs = ~(np.isclose(stated, observations[1:], rtol=1e-6, atol=0) | np.isnan(stated))
        differs[order.last_steps[:-1]] = False
        log.refuse(differs, "next_observation", "the episode's next step has another observation", order.rows)
    return last


def _endings(log: Log, order: Order, time_limit: int | None) -> tuple[Array, Array]:
    """A log that does not say how its episodes end is taken to hold whole ones."""
    if time_limit and (longest := int(order.lengths.max())) > time_limit:
        raise InputError(
            f"episode {_longest(log, order)} of {log.source} has {longest:,} steps; "
            f"the limit is {time_limit:,}"
        )
    flags = {}
    for role in ("terminated", "truncated"):
        if role in log.numbers:
            raised = log.flags(role)[order.rows, 0]
            flags[role] = raised[order.last_steps]
            raised[order.last_steps] = False
            log.refuse(raised, role, "the episode goes on after this step", order.rows)
    at_limit = order.lengths == time_limit
    if "terminated" in flags:
        return flags["terminated"], flags.get("truncated", at_limit & ~flags["terminated"])
    truncated = flags.get("truncated", np.zeros(len(order.lengths), bool))
    return ~truncated, truncated


def _log_probs(log: Log, discrete: bool) -> Array:
    """NaN where the log gives none. For continuous actions they are densities, which may exceed 1."""
    given = {
        role: log.numbers[role][:, 0].astype(float) for role in ("prob", "log_prob") if role in log.numbers
    }
    log_probs = given.get("log_prob", np.full(len(log), np.nan))
    log.refuse(np.isinf(log_probs), "log_prob", "an action that was taken has a finite log-probability")
    if discrete:
        hint = "If these are probabilities, say --column prob=NAME"
        log.refuse(log_probs > _ROUNDING, "log_prob", f"a discrete action's is at most 0. {hint}")
    if (probs := given.get("prob")) is None:
        return log_probs
    hint = "If these are logarithms, say --column log_prob=NAME"
    log.refuse(probs < 0, "prob", f"a probability cannot be negative. {hint}")
    log.refuse(
        (probs == 0) & np.isnan(log_probs), "prob", "the action was taken, so its probability is above 0"
    )
    log.refuse(np.isinf(probs), "prob", "a probability is finite")
    if discrete:
        log.refuse(probs > 1 + _ROUNDING, "prob", "a discrete action's probability is at most 1")
    with np.errstate(divide="ignore", over="ignore"):
        differs = np.abs(np.exp(log_probs) - probs) > 0.01 * np.maximum(probs, 1)
        log.refuse(differs, "prob", "the log-probability in that row says otherwise")
        return np.where(np.isnan(log_probs), np.log(probs), log_probs)


def _metrics(log: Log, rows: Array) -> dict[str, Array]:
    """An empty cell recorded nothing."""
    if "metrics" not in log.numbers:
        return {}
    names = [metric_name(column) for column in log.names["metrics"]]
    values = log.numbers["metrics"].astype(float)
    if not (len(set(names)) == values.shape[1] <= MAX_METRICS and all(map(str.isprintable, names))):
        raise InputError(
            f"in {log.source}, each metric must be one column of numbers with a printable name of its own, "
            f"and there may be {MAX_METRICS:,}. To leave them out, say --column metrics="
        )
    values[np.isnan(values)] = 0
    return {name: values[rows, column] for column, name in enumerate(names)}


def _masks(log: Log, space: Space, actions: Array, rows: Array) -> Array:
    if "action_mask" not in log.numbers:
        return np.empty((len(rows), 0), bool)
    masks = log.flags("action_mask")[rows]
    if masks.shape[1] != space.levels.sum():
        raise InputError(
            f"in {log.source}, action_mask has {masks.shape[1]} entries for {space.levels.sum()} choices"
        )
    taken = (actions - space.low)[:, space.categorical].astype(int) + space.first_choices
    reason = "the action_mask forbids it. If the mask is only advice, leave it out: --column action_mask="
    log.refuse(~np.take_along_axis(masks, taken, axis=1), "action", reason, rows)
    return masks
