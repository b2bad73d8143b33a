"""Policy iteration where actions are quantities, or too many to list: a pattern search in each anchor."""

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.learners.auto.actor.base import Improvement, novelty_bonus, permitted
from isac_dist.learners.auto.actor.fitting import Fitter
from isac_dist.learners.auto.critics.base import Critic
from isac_dist.learners.auto.settings import Settings
from isac_dist.policies.base import Policy

_RESIZING = 0.6, 2.0  # The most that an update multiplies the variance of the explorer's noise by.
_NARROWEST = (
    9.0  # In logarithms below the first deviation. Sharpened further, a float32 would lose the noise.
)


class SearchingActor:
    """The policy imitates the actions that were found. `played` are the stored ones, within `bounds`."""

    def __init__(
        self,
        policy: Policy,
        critic: Critic,
        fitter: Fitter,
        initial: Array,
        played: Array,
        bounds: Array,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self._policy = policy
        self._space = policy.action_space
        self._critic = critic
        self._fitter = fitter
        self._initial = initial
        self._played = played
        # No critic can be trusted much further than anything has been played.
        lowest, highest = played.min(axis=0).astype(float), played.max(axis=0).astype(float)
        margin = highest - lowest + self._space.whole
        if policy.log_deviations:  # A few first actions may all have fallen on one bound.
            quantities = ~self._space.categorical
            margin[quantities] = np.maximum(margin[quantities], 2 * np.exp(initial[-policy.log_deviations :]))
        self._least = np.maximum(self._space.low, lowest - margin)
        self._bounds = np.minimum(bounds, highest + margin)
        self._settings = settings
        self._rng = rng
        self._shares = critic.anchors.shares
        self._noisy = slice(policy.size - policy.log_deviations, None)
        self._spread = played[len(played) // 2 :].std(axis=0, dtype=float)

    def improve(self, greedy: Array, explorer: Array) -> Improvement:
        settings = self._settings
        sweeps = round(settings.sweeps * self._fitter.effort)
        start = self._draws(self._policy.sharpened(greedy, settings.sharpness), self._rng)
        best, weights = self._search(start, 0.0, sweeps)
        noise = self._critic.noise(weights)

        wide = self._critic.outlook(self._cross(best, self._played.std(axis=0, dtype=float)))
        values = wide.action_values(weights, wide.rewards)
        novelties = wide.values(_first_of(values), wide.novelty)
        stake, novel = (float(self._shares @ (x.max(axis=1) - x.mean(axis=1))) for x in (values, novelties))
        curious, _ = self._search(best, novelty_bonus(stake, novel, noise, settings), sweeps // 2)

        def worth(parameters: Array) -> float:
            drawn = self._draws(parameters, np.random.default_rng(0))  # The same luck for every policy.
            return float(self._shares @ self._values(drawn[:, None], weights)[:, 0])

        deviations = self._deviations(
            explorer, best, weights, max(settings.jitter * noise, settings.daring * stake)
        )
        greedy = self._imitate(greedy, best[:, None], np.ones(1), deviations)
        explorer = self._imitate(explorer, *self._around(curious, deviations), deviations)
        explorer[self._noisy] += 1
        return Improvement(greedy, explorer, worth, float(self._shares @ values[:, 0]), stake, noise)

    def _search(self, actions: Array, bonus: float, sweeps: int) -> tuple[Array, Array]:
        """Each sweep evaluates the present actions, and moves each to the best of a few around it.

        Those are a step each way along each axis, the peak of the parabolas through these, and, against
        local optima, an action played anywhere. Returns the actions and their value function's weights.
        """
        count, width = actions.shape
        steps = np.tile(np.maximum(self._spread / 2, self._space.whole), (count, 1))
        for _ in range(sweeps):
            jumps = self._legal(self._rng.choice(self._played, (count, 1)), actions)
            tried = np.hstack([self._cross(actions, steps), jumps])
            outlook = self._critic.outlook(tried)
            paid = outlook.rewards + bonus * outlook.novelty
            weights = outlook.evaluate(_first_of(paid), paid)
            values = outlook.action_values(weights, paid)
            up, down = np.split(values[:, 1 : 1 + 2 * width] - values[:, :1], 2, axis=1)
            # Within two steps, also where the parabola has no peak.
            move = steps * (up - down) / np.maximum(-2 * (up + down), np.abs(up - down) / 2 + 1e-300)
            line = self._legal(np.stack([actions + move, actions + 0.4 * move], axis=1), actions)
            values = np.hstack([values, self._values(line, weights, bonus)])
            moved = np.hstack([tried, line])[np.arange(count), values.argmax(axis=1)]
            steps = np.maximum(np.maximum(np.abs(moved - actions), 0.6 * steps), self._space.whole)
            actions = moved
        return actions, weights

    def _deviations(self, explorer: Array, best: Array, weights: Array, loss: float) -> Array:
        """The explorer's noise in each column: nearer to what would lose this much at a step."""
        deviations = self._spread.copy()
        if self._policy.log_deviations:
            deviations[~self._space.categorical] = np.exp(explorer[self._noisy])
        deviations = np.minimum(deviations, (self._bounds - self._least) / 2)
        values = self._values(self._cross(best, deviations), weights)
        losses = (self._shares @ (values[:, :1] - values[:, 1:])).reshape(2, -1).mean(axis=0)
        wanted = loss / np.sqrt(len(losses))
        resizing = np.divide(wanted, losses, out=np.full(len(losses), np.inf), where=losses > 0)
        return np.asarray(deviations * np.sqrt(np.clip(resizing, *_RESIZING)))

    def _around(self, actions: Array, deviations: Array) -> tuple[Array, Array]:
        """Actions and their shares for the explorer to imitate. A Gaussian's own noise is set instead."""
        categorical = self._space.categorical
        shift = (
            self._rng.normal(0, deviations, actions.shape) * ~categorical * (not self._policy.log_deviations)
        )
        strayed = np.where(categorical, self._draws(self._initial, self._rng), actions)
        around = self._legal(np.stack([actions + shift, actions - shift, strayed], axis=1), actions)
        straying = self._settings.straying
        return around, np.array([(1 - straying) / 2, (1 - straying) / 2, straying])

    def _imitate(self, start: Array, actions: Array, shares: Array, deviations: Array) -> Array:
        """A Gaussian is fitted with 1/e of these deviations."""
        start = start.copy()
        if self._policy.log_deviations:
            widest = self._initial[self._noisy]
            wanted = np.log(np.maximum(deviations[~self._space.categorical], 1e-300))
            start[self._noisy] = np.clip(wanted, widest - _NARROWEST, widest) - 1
        targets = np.tile(shares, (len(actions), 1))
        return self._fitter.imitate(start, actions.astype(self._space.dtype), targets)

    def _draws(self, parameters: Array, rng: np.random.Generator) -> Array:
        observations, masks, _ = self._critic.anchors
        return self._within(self._policy.draws(parameters, observations, masks, rng))

    def _values(self, actions: Array, weights: Array, bonus: float = 0.0) -> Array:
        outlook = self._critic.outlook(actions)
        return outlook.action_values(weights, outlook.rewards + bonus * outlook.novelty)

    def _cross(self, actions: Array, steps: Array) -> Array:
        """[n, 1 + 2 · width, width]: each action, then a step up each axis, then a step down."""
        axes = np.eye(actions.shape[1])
        return self._legal(
            actions[:, None] + np.vstack([0 * axes[0], axes, -axes]) * steps[..., None, :], actions
        )

    def _within(self, actions: Array) -> Array:
        """Choices are left as they are, since a mask may allow only one that was never played."""
        space = self._space
        least, most = np.where(space.categorical, (space.low, space.high), (self._least, self._bounds))
        return np.asarray(np.clip(actions, least, most))

    def _legal(self, actions: Array, otherwise: Array) -> Array:
        """Rounded and within bounds. One that a mask forbids is replaced."""
        space = self._space
        actions = self._within(np.where(space.whole, np.rint(actions), actions))
        allowed = permitted(space, self._critic.anchors.masks, actions)
        return np.where(allowed[:, :, None], actions, otherwise[:, None])


def _first_of(candidates: Array) -> Array:
    """The probabilities of always taking the first."""
    return np.eye(1, candidates.shape[1]).repeat(len(candidates), axis=0)
