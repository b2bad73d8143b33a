"""The families of policies in an evaluation: the one that is asked about, and those that the runs played."""

import functools
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from isac_dist.api.stored_run import StoredRun
from isac_dist.core import references
from isac_dist.core.arrays import Array
from isac_dist.core.description import ProblemFacts
from isac_dist.core.errors import InputError, nearest
from isac_dist.core.variables import Ranges
from isac_dist.evaluation.evidence import Evidence, warn_of_logged_probabilities
from isac_dist.evaluation.summary import summarise
from isac_dist.learners.catalogue import algorithm
from isac_dist.policies.base import Policy
from isac_dist.policies.catalogue import make_policy, rule_of
from isac_dist.policies.rules import Rule
from isac_dist.problems.keywords import rule_keywords


class Families:
    """`given` is the family that is asked about, if not the `first` run's. Each is loaded once."""

    def __init__(self, first: StoredRun, facts: ProblemFacts, given: Any) -> None:
        self._first = first
        self._facts = facts
        self._given = references.absolute(os.fspath(given)) if isinstance(given, str | os.PathLike) else given
        self._loaded: dict[Any, Policy] = {}

    @property
    def is_the_runs(self) -> bool:
        names = self._given, references.object_label(self._given)
        return self._given is None or self._first.record().options["policy"] in names

    @functools.cached_property
    def target(self) -> Policy:
        is_varied = self.is_the_runs and self._first.record().variables
        if self._given is None:
            return self._own(self._first)
        return self._load(self._given, self._first.record().options["vary"] if is_varied else None)

    def rule_at(self, values: Mapping[str, Any]) -> Policy:
        """The rule that is asked about, with these keywords, although no run varied them."""
        if not isinstance(self.target, Rule):
            raise InputError("--at is for a run with --vary, or for a rule that --policy names")
        rule = self.target.rule(np.zeros(0))
        known = rule_keywords(rule)
        for name in sorted(values.keys() - known.keys()) if references.ANY_KEYWORD not in known else ():
            raise InputError(f"the rule has no keyword {name!r}.{nearest(name, known)}")
        return make_policy(functools.partial(rule, **values), self._facts)

    def other_rule(self, given: Any, parameters: list[float]) -> tuple[Policy, Array]:
        """A rule at its defaults, beside the simulator's varied keywords at these parameters of the run's."""
        source = references.absolute(given) if isinstance(given, str) else given
        if not rule_of(source):
            raise InputError("a baseline that is code must be a rule: a function of the observation")
        record = self._first.record()
        ranges = {
            name: {**fields, "of": ["simulator"]}
            for name, fields in (record.options.get("vary") or {}).items()
            if "simulator" in fields["of"]
        }
        kept = [
            x
            for column, x in zip(record.variables.columns, parameters, strict=False)
            if column.name in ranges
        ]
        return make_policy(source, self._facts, ranges), np.array(kept)

    def default_targets(self, first: Evidence) -> Array:
        """The first run's result; or the initial parameters of a family that is not that run's."""
        options = first.record.options
        if not self.is_the_runs:
            return self.target.initial(0)[None]
        fixed = algorithm(first.record.algorithm).fixed_policies
        vectors = options[fixed] if fixed else summarise(first.reader, first.record)["parameters"]
        return self.target.checked_many(np.atleast_2d(vectors).tolist(), "the run's policy")

    def played_by(self, run: StoredRun) -> Policy | None:
        """None for a log, a rule or varied keywords, and if the code is gone."""
        if run.record().is_log or run.record().variables:
            return None
        try:
            family = self._own(run)
        except InputError as error:
            warn_of_logged_probabilities(run.name, error)
            return None
        return None if isinstance(family, Rule) else family

    def _own(self, run: StoredRun) -> Policy:
        stored = run.record().options["policy"]
        ranges = run.record().options.get("vary")
        if stored is None:
            raise InputError(f"{run.name!r} is a log with no policy of its own; name one with --policy")
        if references.is_object_label(stored) and "policy" not in run.objects:
            if self._given is None or isinstance(self._given, str):
                raise InputError(f"the policy was the object {stored}; pass it again, in Python, as policy=")
            return self._load(self._given, ranges)
        with run.code("policy", policy=stored if stored == self._given else None) as code:
            return self._load(code.source("policy"), ranges)

    def _load(self, source: Any, ranges: Ranges | None = None) -> Policy:
        key = source if isinstance(source, str) else id(source)
        if key not in self._loaded:
            self._loaded[key] = make_policy(source, self._facts, ranges)
        return self._loaded[key]
