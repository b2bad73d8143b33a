"""The ways in which `--algorithm td` turns a pass over its window into new weights."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from isac_dist.arrays import Array
from isac_dist.episodes import Episodes
from isac_dist.errors import InputError, IsacError
from isac_dist.estimators import td, td_batch
from isac_dist.features.actions import ActionFeatures
from isac_dist.learners.base import State, Task
from isac_dist.options import Options
from isac_dist.policies.base import MAX_PAIRS


class Pass(NamedTuple):
    episodes: Episodes
    steps: td.Transitions
    corrected: td.Corrections
    restarts: Array
    features: ActionFeatures


Result = tuple[State, str | None]
"""The parts of the state that change, and any reason to doubt them."""


def make_method(task: Task, target: Array) -> Callable[[State, Pass], Result]:
    options, method = task.options, task.options.method
    if options.restart != "start" and method in ("naive", "uncorrected", "ordinary", "weighted"):
        raise InputError(f"the method {method} takes no restart weights")
    if method == "on-policy" and options.source:
        raise InputError("the method on-policy plays the target itself, so it cannot take a source")
    if method in ("ordinary", "weighted"):
        if options.features != "one-hot" or task.policy.pairs is None:
            raise InputError(
                f"the method {method} is tabular: it needs discrete observations and one-hot features"
            )
        return functools.partial(_tabular, options)
    if method == "distribution":
        if task.policy.pairs is None:
            raise InputError(f"the method distribution needs at most {MAX_PAIRS:,} observation-action pairs")
        if options.end_after or options.end_correction:
            raise InputError(
                "the method distribution has no product of ratios, so it takes no artificial end"
            )
        return functools.partial(_distribution, task, target)
    return functools.partial(_least_squares if method == "least-squares" else _incremental, options)


def _incremental(options: Options, state: State, data: Pass) -> Result:
    assert options.step_size and options.lambda_ is not None
    corrected, offsets, order = data.corrected, data.episodes.offsets, np.arange(len(data.episodes))
    if options.method == "naive":
        corrected = corrected.naive(offsets)
    elif options.method == "uncorrected":
        corrected = corrected.uncorrected(offsets)
    if options.ratios == "mixture":  # Only the window as a whole is a sample of the mixture.
        order = np.random.default_rng([options.seed, int(state["updates"])]).permutation(order)
    lengths = data.episodes.lengths[order]
    before = state.get("steps", 0) + np.cumsum(lengths) - lengths
    step_sizes = td.halving_schedule(options.step_size, options.halving or np.inf, before)
    weights = td.sweep(
        state["parameters"], data.steps, corrected, options.gamma, options.lambda_, step_sizes, order
    )
    return {"parameters": weights, "steps": np.array(before[-1] + lengths[-1])}, None


def _tabular(options: Options, state: State, data: Pass) -> Result:
    sums = state.get("sums", 0) + td_batch.tabular_sums(data.steps, data.corrected, options.gamma)
    below = sums[1] if options.method == "weighted" else sums[2]
    return {
        "parameters": np.divide(sums[0], below, out=np.array(options.initial), where=below != 0),
        "sums": sums,
    }, None


def _least_squares(options: Options, state: State, data: Pass) -> Result:
    assert options.lambda_ is not None
    system = td_batch.weighted_system(data.steps, data.corrected, options.gamma, options.lambda_)
    system += state.get("system", 0)
    weights = td_batch.least_norm(system) if np.isfinite(system).all() else np.full(len(system), np.inf)
    return {"parameters": weights, "system": system}, None


def _distribution(task: Task, target: Array, state: State, data: Pass) -> Result:
    """Counts every transition, whatever policy took it, and solves the target's chain on those counts."""
    policy, options, episodes = task.policy, task.options, data.episodes
    assert policy.pairs and options.lambda_ is not None
    states, actions = int(policy.observation_space.levels.prod()), int(policy.action_space.levels.prod())
    size, seen = states * actions, policy.observation_space.index(episodes.observations)
    pairs, goes_on = seen * actions + policy.action_space.index(episodes.actions), data.corrected.continues
    totals = state.get("totals", 0) + np.stack(
        [np.bincount(pairs, weights, size) for weights in (None, episodes.rewards, data.restarts)]
    )
    arrivals = sparse.csr_array(
        (np.ones(goes_on.sum()), (pairs[goes_on], np.roll(seen, -1)[goes_on])), (size, states)
    )
    if "arrivals" in state:
        arrivals += sparse.csr_array((state["arrivals"], tuple(state["arrival_places"])), (size, states))
    choices = np.array(state.get("choices", policy.table(target)))
    if episodes.masks.shape[1]:
        visited, at = np.unique(seen, return_index=True)
        choices[visited] = policy.probabilities(target, episodes.observations[at], episodes.masks[at])

    # An action never tried in a state is left out; the target's other actions there share its probability.
    tried = choices * (totals[0] > 0).reshape(states, actions)
    tried /= np.maximum(tried.sum(axis=1, keepdims=True), 1e-300)
    to_pairs = sparse.csr_array(
        (tried.ravel(), np.arange(size), np.arange(states + 1) * actions), (states, size)
    )
    per_visit = 1 / np.maximum(totals[0], 1)
    moves = sparse.diags_array(per_visit * (1 - 1e-9)) @ arrivals @ to_pairs  # The leak ends any closed loop.
    chain = td_batch.Chain(moves, totals[1] * per_visit, totals[2] / max(totals[2].sum(), 1e-300))
    every = policy.pairs.part(slice(size))
    features, later = (
        data.features.function(every.observations, np.arange(size) % actions, np.full(size, t))
        for t in (0, 1)
    )
    if (features != later).nnz:
        raise IsacError(
            "the method distribution cannot use features of the time; choose --features without it"
        )
    cut = state.get("cut", 0) + np.array([(episodes.truncated & ~episodes.terminated).sum(), len(episodes)])
    doubt = (
        "the time limit ends many episodes, which this method takes for chance"
        if cut[0] > 0.01 * cut[1]
        else None
    )
    counted = arrivals.tocoo()
    return {
        "parameters": td_batch.least_norm(
            td_batch.chain_system(chain, features, options.gamma, options.lambda_)
        ),
        "totals": totals,
        "arrivals": counted.data,
        "arrival_places": np.stack(counted.coords),
        "choices": choices,
        "cut": cut,
    }, doubt
