"""From episodes to the value of a formula, and to each episode's part in that value."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from isac_dist.core.arrays import Array, run_sums
from isac_dist.core.episodes import Episodes
from isac_dist.core.formulas import Constraint, Formula


class Measure(NamedTuple):
    """A figure of a policy: the mean of `plain`, plus a formula that is not linear. A row an episode."""

    plain: Array
    formula: Formula | None
    columns: Array

    def part(self, rows: slice | Array) -> Measure:
        return Measure(self.plain[rows], self.formula, self.columns[rows])

    def tangent(self, weights: Array | None = None) -> Tangent | None:
        """The weights sum to 1."""
        if not self.formula:
            return None
        even = np.ones(len(self.plain)) / len(self.plain)
        return Tangent(self.formula, self.columns, even if weights is None else weights)

    def samples(self, tangent: Tangent | None) -> Array:
        """Under the tangent's weights their mean is the figure, and has the delta method's error."""
        return np.asarray(self.plain + tangent.samples(self.columns)) if tangent else self.plain


class Totals(NamedTuple):
    """Each episode's discounted sums."""

    returns: Array
    metrics: Mapping[str, Array]

    @classmethod
    def of(cls, episodes: Episodes, gamma: float) -> Totals:
        discounts = 1.0 if gamma == 1 else gamma**episodes.times
        with np.errstate(all="ignore"):
            sums = {name: run_sums(x * discounts, episodes.offsets) for name, x in episodes.metrics.items()}
        return cls(episodes.returns(gamma), sums)

    @classmethod
    def join(cls, parts: Sequence[Totals]) -> Totals:
        names = dict.fromkeys(name for part in parts for name in part.metrics)
        metrics = {name: np.concatenate([part.metric(name) for part in parts]) for name in names}
        return cls(np.concatenate([part.returns for part in parts]), metrics)

    def part(self, rows: slice | Array) -> Totals:
        return Totals(self.returns[rows], {name: values[rows] for name, values in self.metrics.items()})

    def metric(self, name: str) -> Array:
        return self.metrics[name] if name in self.metrics else np.zeros(len(self.returns))

    def table(self, formula: Formula) -> Array:
        return formula.columns(np.column_stack([self.metric(name) for name in formula.names]))

    def measure(self, subject: Formula | str) -> Measure:
        """Of a formula, or of the metric with this name."""
        if isinstance(subject, str):
            return _plain(self.metric(subject))
        table = self.table(subject)
        return (
            _plain(subject.value(table))
            if subject.is_linear
            else Measure(np.zeros(len(table)), subject, table)
        )

    def objective(self, objective: Formula | None) -> Measure:
        """The returns hold a linear objective, and whatever failures cost."""
        if objective is None or objective.is_linear:
            return _plain(self.returns)
        return Measure(self.returns, objective, self.table(objective))

    def goals(self, objective: Formula | None, constraints: Sequence[Constraint]) -> list[Measure]:
        """The objective, and then each constraint's slack."""
        return [self.objective(objective), *(self.measure(constraint.slack) for constraint in constraints)]


class Tangent:
    """A formula to first order, around the policy of which weighted episodes are a sample."""

    def __init__(self, formula: Formula, columns: Array, weights: Array) -> None:
        columns, weights = columns[weights > 0], weights[weights > 0]
        self._formula = formula
        self._count = count = len(formula.names)
        with np.errstate(all="ignore"):
            self._cuts = [
                tail.cut(x, weights) for tail, x in zip(formula.tails, columns.T[count:], strict=True)
            ]
            self._deviations = np.sqrt(weights @ (columns - weights @ columns) ** 2)
            self._statistics = weights @ self._pseudo_values(columns)
            self.value = float(formula.value(self._statistics))
            self._slopes = formula.slopes(self._statistics)
            self.constant = float(self.value - self._slopes[:count] @ self._statistics[:count])
            """What is left of an episode's sample when its steps have had their shares."""

    def samples(self, columns: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.value + (self._pseudo_values(columns) - self._statistics) @ self._slopes)

    def shares(self, episodes: Episodes, gamma: float) -> Array:
        """Of each step. That of a tail is how much the step changed the outlook on its pseudo-value.

        The outlook takes the rest of the episode to be normal. If it is not, the shares still add up.
        """
        steps = np.column_stack([episodes.metric(name) for name in self._formula.names])
        with np.errstate(all="ignore"):
            shares = steps @ self._slopes[: self._count]
            if not self._cuts:
                return np.asarray(shares)
            discounts = gamma**episodes.times
            so_far = np.cumsum(steps * discounts[:, None], axis=0)
            before = np.vstack([0 * so_far[:1], so_far[episodes.offsets[1:-1] - 1]])
            so_far -= before.repeat(episodes.lengths, axis=0)
            # To the bit, since a quantile's pseudo-value jumps at one of the totals.
            so_far[episodes.offsets[1:] - 1] = Totals.of(episodes, gamma).table(self._formula)[
                :, : self._count
            ]
            left = (1 - (episodes.times + 1) / episodes.lengths.mean()).clip(0)[:, None]
            left[episodes.offsets[1:] - 1] = 0
            expected = self._formula.columns(so_far + left * self._statistics[: self._count])
            outlooks = self._pseudo_values(expected, np.sqrt(left) * self._deviations) - self._statistics
            outlooks = outlooks[:, self._count :] @ self._slopes[self._count :]
            changes = np.where(episodes.decisions.first, outlooks, np.diff(outlooks, prepend=0))
            return np.asarray(shares + np.where(discounts > 0, changes / discounts, 0))

    def paid(self, episodes: Episodes, gamma: float) -> Array:
        """The shares, with the constant at each first step."""
        return np.asarray(self.shares(episodes, gamma) + self.constant * episodes.decisions.first)

    def _pseudo_values(self, columns: Array, blurs: Array | None = None) -> Array:
        values = columns.copy()
        for place, (tail, cut) in enumerate(zip(self._formula.tails, self._cuts, strict=True), self._count):
            values[:, place] = tail.pseudo_values(
                columns[:, place], cut, 0 if blurs is None else blurs[:, place]
            )
        return values


def rescored(episodes: Episodes, old: Formula | None, new: Formula | None) -> Episodes:
    """With the rewards that they would have been stored with under the `new` objective.

    Without an objective, the rewards are the metric `reward`. What a failure cost is kept.
    """
    if (old and (old.text, old.negated)) == (new and (new.text, new.negated)):
        return episodes
    if old is None:
        episodes = replace(episodes, metrics={"reward": episodes.rewards, **episodes.metrics})

    def stored(objective: Formula | None) -> Array:
        if objective is None:
            return episodes.metric("reward")
        if not objective.is_linear:
            return np.zeros(episodes.steps)
        return Tangent(objective, np.zeros((1, len(objective.names))), np.ones(1)).paid(episodes, 1.0)

    before = stored(old) if old else episodes.rewards
    failures = np.where(np.isclose(episodes.rewards, before, 1e-9, 1e-9), 0, episodes.rewards - before)
    return replace(episodes, rewards=stored(new) + failures)


def _plain(values: Array) -> Measure:
    return Measure(values, None, np.empty((len(values), 0)))
