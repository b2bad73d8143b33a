"""Fitting a policy of any family, through its log-probabilities alone."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from isac_dist.core.arrays import Array
from isac_dist.learners.auto.critics.base import Critic
from isac_dist.learners.auto.settings import Settings
from isac_dist.policies.base import Alternatives, Policy

type Objective = Callable[[Array], tuple[float, Array]]
"""From log-probabilities to what is maximised, and its derivative in each."""

_IMPOSSIBLE = -1e100  # Stands for a log-probability of −∞, so that a weight of zero cancels it.
_PROBES = 8


def natural_scale(policy: Policy, scores: Alternatives, weights: Array, rng: np.random.Generator) -> Array:
    """For each parameter, one over the deviation of its score; 0 for constants and a Gaussian's deviations.

    Random signs estimate the deviations from a few products (Hutchinson, 1989).
    """
    free = np.zeros(policy.size, bool)
    free[policy.fixed : policy.size - policy.log_deviations] = True
    roots = np.sqrt(weights / weights.sum())
    probes = [scores.pull(roots * rng.choice([-1, 1], roots.shape)) for _ in range(_PROBES)]
    information = np.mean(np.square(probes), axis=0)
    if policy.is_unitless:
        information[free] = information[free].mean()
    return np.asarray(free / np.sqrt(np.where(information > 1e-200, information, 1)))


def maximise(
    start: Array,
    scale: Array,
    likelihood: Callable[[Array], Alternatives],
    objective: Objective,
    iterations: int,
    decay: tuple[float, Array] | None = None,
) -> Array:
    """By L-BFGS, in units of `scale`. `decay` is a strength, and the parameters that it pulls towards."""
    strength, home = decay or (0.0, start)
    free = scale > 0

    def loss(move: Array) -> tuple[float, Array]:
        parameters = start + scale * move
        away = free * (parameters - home)
        with np.errstate(all="ignore"):
            scores = likelihood(parameters)
            value, slopes = objective(np.maximum(scores.log_probs, _IMPOSSIBLE))
            total = 0.5 * strength * float(away @ away) - value
            gradient = scale * (strength * away - scores.pull(slopes))
        return (total, gradient) if np.isfinite(total + gradient.sum()) else (-_IMPOSSIBLE, 0 * move)

    options = {"maxiter": iterations, "maxfun": 2 * iterations, "ftol": 1e-6}
    found = optimize.minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(start + scale * found.x)


class Fitter:
    """Fits a policy at a critic's anchors. Actions are [n, k, width], and what is said of them [n, k]."""

    def __init__(
        self,
        policy: Policy,
        critic: Critic,
        initial: Array,
        steps: int,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self._policy = policy
        self._critic = critic
        self._anchors = critic.anchors
        self._initial = initial
        self._decay = (settings.decay / np.sqrt(steps), initial) if policy.is_unitless else None
        self._settings = settings
        self._rng = rng
        self.effort = float(np.clip(np.sqrt(settings.anchors[1] / len(self._anchors.shares)), 1, 4))
        """How many times more work is affordable than on the most anchors."""

    def log_probs(self, parameters: Array, actions: Array) -> Array:
        return self._scores(parameters, actions).log_probs

    def imitate(self, start: Array, actions: Array, targets: Array, visits: Array | None = None) -> Array:
        """The policy nearest to these probabilities, by maximum likelihood. They lead to these `visits`."""
        policy = self._policy
        observations, _, shares = self._anchors
        if policy.is_table and actions.shape[1] == policy.action_space.count:
            table = start.reshape(-1, actions.shape[1]).copy()
            table[policy.observation_space.index(observations)] = np.log(targets + 1e-12)
            return table.ravel()
        # A network has room for the rare states too.
        shares = shares**0.25 if policy.is_unitless else shares
        if visits is not None:
            shares = shares / shares.sum() + self._settings.guidance * visits / visits.sum()
        weights = targets * np.isfinite(self.log_probs(start, actions)) * (shares / shares.sum())[:, None]

        def objective(log_probs: Array) -> tuple[float, Array]:
            return float(np.vdot(weights, np.maximum(log_probs, _IMPOSSIBLE))), weights

        # What was learned may be worse than nothing, once the states are of quite another size.
        noisy = np.arange(policy.size) >= policy.size - policy.log_deviations
        starts = [start, np.where(noisy, start, self._initial)]
        starts = [policy.rescaled(one, self._critic.centre, self._critic.spread) for one in starts]
        start = max(starts, key=lambda one: objective(self.log_probs(one, actions))[0])
        return self._maximise(start, actions, objective, weights)

    def ascend(self, start: Array, actions: Array, values: Array) -> Array:
        """The most value, less a price on the divergence from the start. The actions must be all there are.

        It rests where the policy gradient vanishes, so it finds the best of a family that cannot be greedy.
        """
        settings = self._settings
        shares = self._anchors.shares[:, None]
        log_probs = self.log_probs(start, actions)
        possible = np.isfinite(log_probs)
        even = possible / possible.sum(axis=1, keepdims=True)
        before = (1 - settings.barrier) * np.exp(log_probs) + settings.barrier * even
        advantages = values - (before * values).sum(axis=1, keepdims=True)
        deviation = np.sqrt(np.sum(shares * before * advantages**2))
        if not deviation > 1e-9 * np.abs(values).max():
            return start
        gains = shares * advantages / deviation
        ties = settings.restraint * shares * before

        def objective(log_probs: Array) -> tuple[float, Array]:
            expected = np.exp(log_probs) * gains
            return expected.sum() + np.vdot(ties, log_probs), expected + ties

        return self._maximise(start, actions, objective, ties)

    def _scores(self, parameters: Array, actions: Array) -> Alternatives:
        return self._policy.alternatives(parameters, self._anchors.observations, self._anchors.masks, actions)

    def _maximise(self, start: Array, actions: Array, objective: Objective, weights: Array) -> Array:
        policy = self._policy
        observations, masks, _ = self._anchors
        probed = actions
        if policy.log_deviations:  # At an action that its mean already hits, a Gaussian's score is 0.
            probed = policy.draws(start, observations, masks, self._rng)[:, None]
            weights = weights.sum(axis=1, keepdims=True)
        if not weights.any():
            return start

        def likelihood(parameters: Array) -> Alternatives:
            return self._scores(parameters, actions)

        scale = natural_scale(policy, self._scores(start, probed), weights, self._rng)
        iterations = round(self._settings.iterations * self.effort)
        return maximise(start, scale, likelihood, objective, iterations, self._decay)
