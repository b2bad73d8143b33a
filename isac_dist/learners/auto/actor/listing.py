"""Policy iteration where every action can be listed. Arrays are [anchors, actions]."""

import numpy as np
from scipy.special import softmax

from isac_dist.core.arrays import Array
from isac_dist.learners.auto.actor.base import Improvement, novelty_bonus, permitted
from isac_dist.learners.auto.actor.fitting import Fitter
from isac_dist.learners.auto.critics.base import Critic, Outlook
from isac_dist.learners.auto.settings import Settings
from isac_dist.policies.base import Policy


class ListingActor:
    """A table or a network imitates the critic's best policy. Any other family climbs to its own best."""

    def __init__(self, policy: Policy, critic: Critic, fitter: Fitter, settings: Settings) -> None:
        self._policy = policy
        self._critic = critic
        self._fitter = fitter
        self._settings = settings
        _, masks, self._shares = critic.anchors
        self._actions = np.tile(policy.action_space.all_rows(), (len(masks), 1, 1))
        self._allowed = permitted(policy.action_space, masks, self._actions)
        self._outlook = critic.outlook(self._actions)

    def improve(self, greedy: Array, explorer: Array) -> Improvement:
        settings = self._settings
        policy = self._policy
        outlook = self._outlook
        can_imitate = policy.is_universal
        weights = outlook.evaluate(self._chances(greedy), outlook.rewards)
        values = outlook.action_values(weights, outlook.rewards)
        noise = self._critic.noise(weights)
        if can_imitate:
            softness = settings.softness[self._critic.is_brittle]
            values = self._best_values(outlook, outlook.rewards, values, softness)
        stake = self._stake(values)

        exploring = self._chances(explorer)
        novel = self._stake(outlook.values(exploring, outlook.novelty))
        curious = outlook.rewards + novelty_bonus(stake, novel, noise, settings) * outlook.novelty
        if can_imitate:
            # What is handed over takes no action of which nothing is known.
            targets = self._boltzmann(values, settings.greed) * np.where(outlook.novelty > 1, 1e-6, 1)
            greedy = self._imitate(greedy, targets / targets.sum(axis=1, keepdims=True))
            hopes = self._best_values(outlook, curious, outlook.values(exploring, curious), settings.boldness)
            targets = self._boltzmann(hopes, settings.boldness, settings.temperature * noise)
            targets += settings.straying * (
                self._allowed / self._allowed.sum(axis=1, keepdims=True) - targets
            )
            explorer = self._imitate(explorer, targets)
        else:
            # Softening first keeps the logits from growing with every update.
            greedy = policy.sharpened(greedy, 1 / 2)
            for _ in range(settings.ascents):
                greedy = self._ascend(greedy, outlook.rewards)
            explorer = self._ascend(policy.sharpened(greedy, 1 / 4), curious)
            values = outlook.values(self._chances(greedy), outlook.rewards)

        def worth(parameters: Array) -> float:
            return float(self._shares @ (self._chances(parameters) * values).sum(axis=1))

        ceiling = float(self._shares @ np.max(values, axis=1, where=self._allowed, initial=-np.inf))
        exact_value = self._own_value if self._critic.is_exact and settings.certainty else None
        has_untried = bool(np.any(outlook.novelty > 1, where=self._allowed))
        return Improvement(greedy, explorer, worth, ceiling, stake, noise, exact_value, has_untried)

    def _imitate(self, start: Array, targets: Array) -> Array:
        """Counts need not be smooth enough for a network, so it is fitted best where it is meant to go."""
        visits = self._outlook.visits
        return self._fitter.imitate(start, self._actions, targets, visits(targets) if visits else None)

    def _own_value(self, parameters: Array) -> float:
        """Of an episode, in which an untried action is taken to end as badly as any tried one."""
        outlook = self._outlook
        assert outlook.visits
        chances = self._chances(parameters)
        paid = np.where(outlook.novelty > 1, outlook.values(chances, outlook.rewards).min(), outlook.rewards)
        return float(outlook.visits(chances) @ (chances * paid).sum(axis=1))

    def _ascend(self, parameters: Array, paid: Array) -> Array:
        values = self._outlook.values(self._chances(parameters), paid)
        return self._fitter.ascend(parameters, self._actions, values)

    def _chances(self, parameters: Array) -> Array:
        return np.exp(self._fitter.log_probs(parameters, self._actions))

    def _best_values(self, outlook: Outlook, paid: Array, values: Array, softness: float) -> Array:
        """Policy iteration from these values."""
        before = np.zeros_like(values)
        for _ in range(self._settings.sweeps - 1):
            chances = self._boltzmann(values, softness)
            if self._shares @ np.abs(chances - before).sum(axis=1) < 0.02:
                break
            values = outlook.values(chances, paid)
            before = chances
        return values

    def _gaps(self, values: Array) -> Array:
        """What each action loses against the best: ∞ if it is forbidden."""
        values = np.where(self._allowed, values, -np.inf)
        return np.asarray(values.max(axis=1, keepdims=True) - values)

    def _stake(self, values: Array) -> float:
        stake = self._shares @ np.mean(self._gaps(values), axis=1, where=self._allowed)
        return float(stake) if stake > 1e-9 * np.abs(values).max() else 0.0  # The rest is rounding.

    def _boltzmann(self, values: Array, share: float, least: float = 0.0) -> Array:
        """At the temperature where it loses about this share of the stake, or else at the `least`."""
        gaps = self._gaps(values)
        stake = self._stake(values)
        if not stake:
            return np.asarray(self._allowed / self._allowed.sum(axis=1, keepdims=True))
        losses = np.where(self._allowed, gaps, 0)
        temperature = stake
        for _ in range(5):  # The loss grows about as the temperature, or its square.
            loss = self._shares @ (softmax(-gaps / temperature, axis=1) * losses).sum(axis=1)
            temperature *= np.clip(share * stake / max(loss, 1e-12 * stake), 0.01, 4) ** 0.6
        return np.asarray(softmax(-gaps / max(temperature, least), axis=1))
