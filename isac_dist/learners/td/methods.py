"""The ways in which `--algorithm td` turns a pass over its window into new weights."""

import functools
from collections.abc import Callable

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.learners.base import State, Task
from isac_dist.learners.td.data import TdData, Update
from isac_dist.learners.td.distribution import DistributionMethod
from isac_dist.offpolicy.estimators import td, td_batch
from isac_dist.offpolicy.lstd import least_norm
from isac_dist.options.settings import Options

INCREMENTAL = ("paper", "naive", "uncorrected", "on-policy")
"""The methods with a step size. The others keep sums over all the episodes so far."""
TABULAR = ("ordinary", "weighted")

_PAPERS_STEP_SIZE = 2.0**-12


def make_method(task: Task, target: Array) -> Callable[[State, TdData], Update]:
    options = task.options
    method = task.options.method
    if options.restart != "start" and method in ("naive", "uncorrected", "ordinary", "weighted"):
        raise InputError(f"the method {method} takes no restart weights")
    if method == "on-policy" and options.source:
        raise InputError("the method on-policy plays the target itself, so it cannot take a source")
    if method in TABULAR:
        pairs = (task.policy.observation_space.count or 0) * (task.policy.action_space.count or 0)
        if options.features != "one-hot" or len(options.initial or ()) != pairs:
            raise InputError(
                f"the method {method} is tabular: it needs one-hot features, with one for each observation"
            )
        return functools.partial(_tabular, options)
    if method == "distribution":
        return DistributionMethod(task, target)
    return functools.partial(_least_squares if method == "least-squares" else _incremental, options)


def _incremental(options: Options, state: State, data: TdData) -> Update:
    assert options.lambda_ is not None
    corrected = data.corrected
    offsets = data.episodes.offsets
    order = np.arange(len(data.episodes))
    if options.method == "naive":
        corrected = corrected.naive(offsets)
    elif options.method == "uncorrected":
        corrected = corrected.uncorrected(offsets)
    if options.ratios == "mixture":  # Only the window as a whole is a sample of the mixture.
        order = np.random.default_rng([options.seed, int(state["updates"])]).permutation(order)
    lengths = data.episodes.lengths[order]
    before = state.get("steps", 0) + np.cumsum(lengths) - lengths
    step_sizes = td.halving_schedule(
        options.step_size or _PAPERS_STEP_SIZE, options.halving or np.inf, before
    )
    if options.step_size is None:
        step_sizes = np.minimum(step_sizes, td.largest_step_sizes(data.steps)[order])
    weights = td.sweep(
        state["parameters"], data.steps, corrected, options.gamma, options.lambda_, step_sizes, order
    )
    return Update({"parameters": weights, "steps": np.array(before[-1] + lengths[-1])})


def _tabular(options: Options, state: State, data: TdData) -> Update:
    sums = state.get("sums", 0) + td_batch.tabular_sums(data.steps, data.corrected, options.gamma)
    below = sums[1] if options.method == "weighted" else sums[2]
    weights = np.divide(sums[0], below, out=np.array(options.initial), where=below != 0)
    return Update({"parameters": weights, "sums": sums})


def _least_squares(options: Options, state: State, data: TdData) -> Update:
    assert options.lambda_ is not None
    system = td_batch.weighted_system(data.steps, data.corrected, options.gamma, options.lambda_)
    system += state.get("system", 0)
    weights = least_norm(system) if np.isfinite(system).all() else np.full(len(system), np.inf)
    return Update({"parameters": weights, "system": system})
