"""Objectives and constraints: arithmetic on the means of metrics' episode totals, and on their tails.

The text is parsed and walked, never executed.
"""

import ast
import operator
import re
from typing import Any, NamedTuple

import numpy as np

from isac_dist.core.arrays import Array
from isac_dist.core.errors import InputError
from isac_dist.core.tails import KINDS, Tail

MAX_LENGTH = 10_000
MAX_DEPTH = 300  # A sum counts one level for each term.

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*+(?!\s*\()")
_COMPARISON = re.compile(r"(>=|<=|[<>≥≤])")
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


class Formula:
    """A function of `statistics` [..., names + tails]: the mean of each metric, then each tail's figure.

    `subject` is what an error calls it.
    """

    def __init__(self, text: str, subject: str, negated: bool = False) -> None:
        self.text = text
        self.negated = negated
        self._subject = subject
        if len(text) > MAX_LENGTH:
            raise self._refusal(f"has more than {MAX_LENGTH:,} characters")
        self.names: list[str] = list(dict.fromkeys(_NAME.findall(text)))
        self.tails: list[Tail] = []
        self._calls: list[ast.Call] = []
        # A metric may have a name that Python keeps for itself, such as `yield`.
        numbered = _NAME.sub(lambda name: f"m{self.names.index(name[0])}", " ".join(text.split()))
        try:
            self._tree = ast.parse(numbered, mode="eval").body
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise self._refusal("does not parse") from None
        self.is_linear = self._degree(self._tree, 0) <= 1
        """Whether each step has a share of it."""
        if self.is_linear and not np.isfinite(self.value(np.ones(len(self.names)))):
            raise self._refusal("is not a finite number")

    @classmethod
    def objective(cls, text: str, minimised: bool = False) -> Formula:
        """Its values are rewards, so one that is minimised is negated."""
        formula = cls(text, f"the objective {text[:100]!r}", minimised)
        if not formula.names:
            raise formula._refusal("names no metric")
        return formula

    def value(self, statistics: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self._walk(self._tree, statistics) * (-1 if self.negated else 1))

    def slopes(self, statistics: Array) -> Array:
        steps = 1j * _TINY * np.eye(statistics.shape[-1])
        return np.asarray(self.value(statistics[..., None, :] + steps).imag / _TINY)

    def columns(self, totals: Array) -> Array:
        """These totals [episodes, names], and beside them what each tail is of."""
        with np.errstate(all="ignore"):
            return np.column_stack([totals, *(self._walk(call.args[0], totals) for call in self._calls)])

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
            case ast.Call(func=ast.Name(id=kind)) if kind.lower() in KINDS:
                self._add_tail(kind.lower(), node, depth)
                return 2
        raise self._refusal("is not arithmetic")

    def _add_tail(self, kind: str, call: ast.Call, depth: int) -> None:
        match call:
            case ast.Call(args=[inner, ast.Constant(value=float(level))], keywords=[]) if 0 < level < 1:
                known = len(self.tails)
                if self._degree(inner, depth + 1) and len(self.tails) == known:
                    self.tails.append(Tail(kind, level))
                    self._calls.append(call)
                    return
        raise InputError(
            f"in {self._subject}, {kind} takes arithmetic on metrics, and then a level between 0 and 1, "
            f"as in {kind}(held + 64 * orders, 0.95)"
        )

    def _walk(self, node: Any, statistics: Array) -> Any:
        match node:
            case ast.Name():
                return statistics[..., int(node.id[1:])]
            case ast.Call():
                return statistics[..., len(self.names) + self._calls.index(node)]
            case ast.UnaryOp():
                return _OPERATIONS[type(node.op)](self._walk(node.operand, statistics))
            case ast.BinOp():
                sides = (self._walk(side, statistics) for side in (node.left, node.right))
                return _OPERATIONS[type(node.op)](*sides)
        return np.float64(node.value)

    def _refusal(self, fault: str) -> InputError:
        return InputError(
            f"{self._subject} {fault}. Write metrics' names and numbers, joined by + - * / ** and "
            "parentheses, as in: held + 64 * orders. The only functions are cvar and quantile."
        )


class Constraint(NamedTuple):
    text: str
    quantity: Formula
    """The first side that names a metric."""
    slack: Formula
    """By how much it is met. Below 0, it is not."""
    is_floor: bool
    level: float | None
    """The other side, if that is a number."""

    @classmethod
    def parse(cls, text: str) -> Constraint:
        subject = f"the constraint {text[:100]!r}"
        parts = _COMPARISON.split(text)
        if len(parts) != 3:
            raise InputError(
                f'{subject} must have one >= or <=, as in "sold / demand >= 0.95". A band is two constraints.'
            )
        left, right = (Formula(side.strip(), subject) for side in parts[::2])
        if not (left.names or right.names):
            raise InputError(f"{subject} names no metric")
        greater, lesser = (left, right) if parts[1][0] in ">≥" else (right, left)
        quantity, other = (left, right) if left.names else (right, left)
        slack = Formula(f"({greater.text}) - ({lesser.text})", subject)
        level = None if other.names else float(other.value(np.zeros(0)))
        return cls(text, quantity, slack, quantity is greater, level)
