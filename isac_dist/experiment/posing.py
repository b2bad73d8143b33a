"""The problem that a run's options pose: the simulator, what varies in it, and what it is paid."""

import ast
import contextlib
import dataclasses
import functools
import inspect
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from isac_dist.core import references
from isac_dist.core.description import Description, ProblemFacts
from isac_dist.core.errors import EpisodeError, InputError, nearest
from isac_dist.core.variables import Variables
from isac_dist.learners.catalogue import algorithm
from isac_dist.options.settings import Options
from isac_dist.policies.catalogue import rule_of
from isac_dist.policies.rules import NO_POLICY
from isac_dist.problems import keywords
from isac_dist.problems.loading import Problem, Start, find, load_problem
from isac_dist.problems.wrappers import Scored


class Posed(NamedTuple):
    problem: Problem
    settled: dict[str, Any]
    """Options that follow from the code: the ranges in full, a model's objective, a black box's policy."""
    start: list[float]
    """The first value of each varied number."""


class Forerunner(NamedTuple):
    """A new run's first source."""

    options: Options
    result: list[float] | None
    recorded: Description | None
    """Its description, if that is to stand in for the simulator."""
    metrics: frozenset[str]

    @property
    def best(self) -> dict[str, Any]:
        return Variables(self.options.vary).named(self.result) if self.result else {}


def pose_new(asked: Options, objects: Mapping[str, Any], forerunner: Forerunner | None = None) -> Posed:
    """A model plays one replication for this, unless a record stands in for it."""
    source = objects.get("problem", asked.problem)
    rule = rule_of(objects.get("policy", asked.policy))
    recorded = forerunner and forerunner.recorded
    ranges: dict[str, Any] = {}
    start: list[float] = []
    if forerunner and recorded:
        offered = Variables(forerunner.options.vary).keywords(forerunner.result or (), "simulator")
        known = {*offered, *(keywords.rule_keywords(rule) if rule else ())}
        for name in sorted((asked.vary or {}).keys() - known) if references.ANY_KEYWORD not in known else ():
            raise InputError(f"the source never varied {name!r}, and no rule takes it.{nearest(name, known)}")
        ranges, start = keywords.match(asked.vary or {}, rule, offered)
    elif rule or asked.vary:
        ranges, start = keywords.match(
            asked.vary or {}, rule, keywords.simulator_keywords(find(source), asked.arg)
        )
    variables = Variables(ranges)
    for name, value in forerunner.best.items() if forerunner else ():
        with contextlib.suppress(InputError):  # It is no longer varied, or lies outside the new range.
            start = variables.changed(start, {name: value})
    if isinstance(asked.initial, dict):
        start = variables.changed(start, asked.initial)
    elif asked.initial and len(asked.initial) >= len(start):
        start = [
            column.checked(number) for column, number in zip(variables.columns, asked.initial, strict=False)
        ]
    if forerunner and recorded:
        problem = Problem.as_recorded(recorded, forerunner.metrics)
    else:
        problem = load_problem(source, asked.arg, _start(variables, start, rule))
    settled: dict[str, Any] = {"vary": ranges} if ranges else {}
    if problem.model:
        settled |= _model_options(problem, asked)
    elif asked.constraints and not asked.objective:  # So that a constraint may name the reward.
        settled["maximize"] = "reward"
    return Posed(_scored(problem, dataclasses.replace(asked, **settled)), settled, start)


def pose(options: Options, objects: Mapping[str, Any], known: ProblemFacts | None) -> Problem:
    """That of a stored run. A model is not played if its facts are `known`."""
    start = _start(Variables(options.vary), options.initial, None)
    return _scored(load_problem(objects.get("problem", options.problem), options.arg, start, known), options)


def require_metrics(problem: Problem, options: Options, met: Callable[[], set[str]]) -> None:
    """`met` gives the names that one episode records. A rare metric passes if the code spells it out."""
    if problem.recorded or not named_metrics(options).keys() - ([] if problem.model else ["reward"]):
        return
    try:
        known = met()
    except EpisodeError:  # The run will meet it too, and knows what to do with a failure.
        return
    if named_metrics(options).keys() - known:
        require_known_metrics(options, known, set(_spelt_out(problem)))


def require_known_metrics(options: Options, known: Collection[str], rare: Collection[str] = ()) -> None:
    for name, who in named_metrics(options).items():
        if name not in known and name not in rare:
            raise InputError(f"{who} names {name!r}, which is not a metric.{nearest(name, sorted(known))}")


def named_metrics(options: Options) -> dict[str, str]:
    """Each with what names it."""
    names = {name: "a constraint" for constraint in options.conditions for name in constraint.slack.names}
    return names | dict.fromkeys(options.objective.names if options.objective else (), "the objective")


def _start(variables: Variables, first: Any, rule: Callable[..., Any] | None) -> Start:
    first = first if variables else []
    return Start(
        variables.keywords(first, "simulator"),
        variables.keywords([column.ends[1] for column in variables.columns], "simulator"),
        rule and functools.partial(rule, **variables.keywords(first, "rule")),
    )


def _model_options(problem: Problem, asked: Options) -> dict[str, Any]:
    assert problem.model
    settled = {}
    if problem.model["example"] is None:
        if asked.policy not in (None, NO_POLICY):
            raise InputError(
                "the model never calls decide, so it is a black box, and has no use for a policy"
            )
        settled["policy"] = NO_POLICY
    if asked.objective:
        return settled
    for name, option in (("reward", "maximize"), ("cost", "minimize")):
        if name in problem.metrics:
            return settled | {option: name}
    if not problem.metrics:
        raise InputError("the function records no metric, and returns neither a number nor a simulator")
    if not algorithm(asked.algorithm).optimises and not algorithm(asked.algorithm).learns_values:
        return settled  # The metrics are stored, for any later objective.
    names = sorted(problem.metrics)
    raise InputError(
        f"which is meant to be optimised? Say --minimize or --maximize, as in --minimize {names[0]}. "
        f"The metrics are: {', '.join(names[:50])}."
    )


def _scored(problem: Problem, options: Options) -> Problem:
    """What machine code and exact solvers know is the simulator's own reward, so both are left out."""
    if not (objective := options.objective):
        return problem
    functions = problem.functions and dataclasses.replace(problem.functions, compiled=False, exact=None)
    env = Scored(problem.env, objective, has_reward=not problem.model)
    return dataclasses.replace(problem, env=env, functions=functions, costs=objective.negated)


def _spelt_out(problem: Problem) -> Iterator[str]:
    """The keywords of calls of `record`, and the keys of dictionaries, in the user's files."""
    sources: list[str | bytes] = [
        f.read_bytes() for f in references.source_files(problem.code) if f.is_file()
    ]
    with contextlib.suppress(OSError, TypeError):  # A notebook's functions have no file.
        sources = sources or [textwrap.dedent(inspect.getsource(problem.code[0]))]
    for source in sources:
        for node in _nodes(source):
            if isinstance(node, ast.Call) and "record" in ast.unparse(node.func):
                yield from (keyword.arg for keyword in node.keywords if keyword.arg)
            elif isinstance(node, ast.Dict):
                yield from (str(key.value) for key in node.keys if isinstance(key, ast.Constant))
            elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
                yield str(node.slice.value)


def _nodes(source: str | bytes) -> Iterator[ast.AST]:
    with contextlib.suppress(SyntaxError):  # The lines around a lambda need not be whole.
        yield from ast.walk(ast.parse(source))
