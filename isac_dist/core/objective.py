"""What a run minimises or maximises: arithmetic on the means of metrics' episode totals.

The text is parsed and walked, never executed.
"""

import ast
import operator
import re
from dataclasses import replace
from typing import Any

import numpy as np

from isac_dist.core.arrays import Array, run_sums
from isac_dist.core.episodes import Episodes
from isac_dist.core.errors import InputError

MAX_LENGTH = 10_000
MAX_DEPTH = 300  # A sum counts one level for each term.

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_OPERATIONS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_TINY = 2.0**-300  # An imaginary step this small gives a derivative to the last bit (Squire and Trapp, 1998).


class Objective:
    """Its values are rewards, so one that is minimised is negated. `means` are [..., names]."""

    def __init__(self, text: str, minimised: bool = False) -> None:
        self.text = text
        self.minimised = minimised
        if len(text) > MAX_LENGTH:
            raise InputError(f"an objective may have at most {MAX_LENGTH:,} characters")
        self.names: list[str] = list(dict.fromkeys(_NAME.findall(text)))
        # A metric may have a name that Python keeps for itself, such as `yield`.
        numbered = _NAME.sub(lambda name: f"m{self.names.index(name[0])}", " ".join(text.split()))
        try:
            self._tree = ast.parse(numbered, mode="eval").body
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise self._refusal("does not parse") from None
        self.is_linear = self._degree(self._tree, 0) <= 1
        """Whether each step has a share of it, which is then stored as the step's reward."""
        if not self.names:
            raise self._refusal("names no metric")
        if self.is_linear and not np.isfinite(self.value(np.ones(len(self.names)))):
            raise self._refusal("is not a finite number")

    def value(self, means: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self._walk(self._tree, means) * (-1 if self.minimised else 1))

    def slopes(self, means: Array) -> Array:
        return np.asarray(self.value(means[..., None, :] + 1j * _TINY * np.eye(len(self.names))).imag / _TINY)

    def totals(self, episodes: Episodes, gamma: float = 1.0) -> Array:
        """[episodes, names]."""
        discounts = gamma**episodes.times
        return np.column_stack(
            [run_sums(episodes.metric(n) * discounts, episodes.offsets) for n in self.names]
        )

    def linearised(self, episodes: Episodes, means: Array) -> Episodes:
        """With its tangent at these means added to the rewards, which hold only what failures cost.

        If the episodes have those means, their mean return is its value, and has the delta method's error.
        """
        slopes = self.slopes(means)
        shares = (slope * episodes.metric(name) for name, slope in zip(self.names, slopes, strict=True))
        rewards = sum(shares, episodes.rewards)
        rewards[episodes.offsets[:-1]] += self.value(means) - slopes @ means
        return replace(episodes, rewards=rewards)

    def _degree(self, node: ast.expr, depth: int) -> int:
        """0 for a constant, 1 if it is linear in the metrics, and otherwise more. It refuses all else."""
        if depth > MAX_DEPTH:
            raise self._refusal(f"has more than {MAX_DEPTH} terms or levels")
        match node:
            case ast.Constant(value=number) if type(number) in (int, float) and abs(number) < 1e300:  # type: ignore[arg-type]
                return 0
            case ast.Name():
                return 1
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                return self._degree(node.operand, depth + 1)
            case ast.BinOp() if type(node.op) in _OPERATIONS:
                left, right = (self._degree(side, depth + 1) for side in (node.left, node.right))
                degrees = {ast.Mult: left + right, ast.Div: left + 2 * right, ast.Pow: 2 * (left + right)}
                return degrees.get(type(node.op), max(left, right))
        raise self._refusal("is not arithmetic")

    def _walk(self, node: Any, means: Array) -> Any:
        match node:
            case ast.Name():
                return means[..., int(node.id[1:])]
            case ast.UnaryOp():
                return _OPERATIONS[type(node.op)](self._walk(node.operand, means))
            case ast.BinOp():
                return _OPERATIONS[type(node.op)](self._walk(node.left, means), self._walk(node.right, means))
        return np.float64(node.value)

    def _refusal(self, fault: str) -> InputError:
        return InputError(
            f"the objective {self.text[:100]!r} {fault}. Write metrics' names and numbers, joined by "
            "+ - * / ** and parentheses, as in: held + 64 * orders"
        )
