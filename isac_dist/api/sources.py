"""`--source`: what a new run takes over from stored ones, and its first update, which simulates nothing."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from isac_dist.api.stored_run import StoredRun, as_runs
from isac_dist.core.errors import InputError
from isac_dist.core.references import is_object_label
from isac_dist.evaluation.inheriting import inheritance
from isac_dist.evaluation.summary import summarise
from isac_dist.experiment import Experiment, named
from isac_dist.experiment.posing import Forerunner
from isac_dist.learners.base import Learner, State
from isac_dist.learners.catalogue import DEFAULT_ALGORITHM, algorithm
from isac_dist.options.settings import OBJECTIVES, Budget, Options
from isac_dist.policies.catalogue import rule_of
from isac_dist.problems.keywords import rule_keywords
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.records import Iteration

_QUESTION = (*OBJECTIVES, "constraints", "gamma")


class Heir(NamedTuple):
    """The options of a run with sources, and what it starts from."""

    given: dict[str, Any]
    forerunner: Forerunner | None


def take_sources(given: dict[str, Any]) -> tuple[Location, list[StoredRun]]:
    """Removes the options that name them and the store. By default, a Run's heir goes in that one's store."""
    store, trust = given.pop("store", None), given.pop("trust", False)
    sources = as_runs(given.pop("source"), store, trust) if "source" in given else []
    return sources[0].location if sources and store is None else Location.of(store), sources


def heir_of(sources: list[StoredRun], given: Mapping[str, Any], budget: Budget) -> Heir:
    is_offline = budget.episodes == 0 and not given.get("fresh")
    if not sources:
        if budget.episodes == 0:
            raise InputError("--episodes 0 learns from stored episodes alone, so it needs a --source")
        return Heir(dict(given), None)
    first = sources[0]
    with first.reader() as reader:
        record = reader.record()
        metrics = reader.metric_names()
    own = dict(given) | {"source": first.name}
    if "problem" not in own:
        own = _with_its_options(first, own, is_offline)
    if own.get("algorithm", DEFAULT_ALGORITHM) != DEFAULT_ALGORITHM:
        if len(sources) > 1 or budget.episodes == 0:
            raise InputError("only auto takes several sources, or --episodes 0")
        return Heir(own, None)
    # Other random numbers add more to what is known.
    own.setdefault("seed", (max(source.record().options["seed"] for source in sources) + 1) % 2**64)
    is_recorded = is_offline and named(own)[0]["problem"] == record.problem
    has_result = not (record.is_log or algorithm(record.algorithm).learns_values)
    forerunner = Forerunner(
        Options.from_json(record.options),
        _result(first) if has_result else None,
        record.description if is_recorded else None,
        frozenset(metrics),
    )
    return Heir(own, forerunner)


def _with_its_options(source: StoredRun, given: dict[str, Any], is_offline: bool) -> dict[str, Any]:
    """The source's problem, policy and ranges, and its objective and constraints unless they are given."""
    record = source.record()
    taken: dict[str, Any] = {}
    for key in ("problem", "policy"):
        if key in given or record.options[key] is None:
            continue
        with source.code(key) as code:
            if code.copied:
                raise InputError(f"the files of {source.name!r} are not here; name its {key} again")
            taken[key] = code.source(key)
            taken |= {"arg": code.options.arg | given.get("arg", {})} if key == "problem" else {}
    if taken["problem"] == record.problem and is_object_label(record.problem) and not is_offline:
        raise InputError(
            f"the source {source.name!r} names no simulator that can be loaded; give the problem"
        )
    if isinstance(policy := taken.get("policy"), str) and is_object_label(policy):
        raise InputError(f"the policy of {source.name!r} was the object {policy}; pass it again as policy=")
    theirs = Options.from_json(record.options)
    is_same_policy = named(given)[0].get("policy", theirs.policy) == theirs.policy
    ranges = {
        name: {key: value for key, value in fields.items() if key in ("low", "high", "choices")}
        for name, fields in (theirs.vary or {}).items()
        if is_same_policy or "simulator" in fields["of"] or _takes(given["policy"], name)
    }
    taken |= {"gamma": theirs.gamma, "constraints": theirs.constraints}
    if not given.keys() & OBJECTIVES:
        taken |= {key: getattr(theirs, key) for key in OBJECTIVES}
    if given.get("algorithm", DEFAULT_ALGORITHM) != DEFAULT_ALGORITHM:
        del taken["constraints"]
    merged = taken | given | {"arg": taken["arg"], "vary": (ranges | given.get("vary", {})) or None}
    return {key: value for key, value in merged.items() if value is not None}


def _takes(policy: Any, keyword: str) -> bool:
    names, objects = named({"policy": policy})
    rule = rule_of((names | objects)["policy"])
    return rule is not None and keyword in rule_keywords(rule)


def endowed(experiment: Experiment, sources: list[StoredRun]) -> Experiment:
    """With a copy of their episodes."""
    with contextlib.ExitStack() as stack:
        copied = inheritance([stack.enter_context(source.reader()) for source in sources], experiment)
    record = sources[0].record()
    options = experiment.task.options
    is_answer = algorithm(record.algorithm).optimises and options.initial == _result(sources[0])
    changed = {key for key in _QUESTION if record.options.get(key) != getattr(options, key)}
    task = experiment.task._replace(
        inheritance=copied,
        is_settled=is_answer and not changed and len(sources) == 1,
        is_vetted=is_answer and changed <= set(OBJECTIVES),
    )
    return replace(experiment, task=task)


def _result(source: StoredRun) -> list[float]:
    with source.reader() as reader:
        return summarise(reader, reader.record())["parameters"]


def first_update(learner: Learner, state: State) -> tuple[State, Iteration]:
    with threadpool_limits(1):  # The number of threads changes how BLAS rounds.
        state, diagnostics = learner.inherit(state)
    row = Iteration(
        iteration=1,
        episodes=0,
        steps=0,
        estimate=None,
        stderr=None,
        low=None,
        high=None,
        ess=0.0,
        seconds=0.0,
        doubt="it has not played",
        finished=None,
        partial=False,
        details=diagnostics.details,
        parameters=state["parameters"].tolist(),
    )
    return state, row
