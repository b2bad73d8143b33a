"""Starting and resuming runs."""

import functools
from typing import Any

from isac_dist.actors.session import Listener, Session
from isac_dist.api.run import Run
from isac_dist.errors import InputError, nearest
from isac_dist.experiment import Experiment, make_learner
from isac_dist.options import Budget, Options, Placement, split
from isac_dist.storage.database import Database
from isac_dist.storage.location import Location, StoreName
from isac_dist.storage.ownership import create_run, take_over
from isac_dist.storage.reader import RunReader

_DEFAULT_BUDGET = Budget(iterations=200)


def optimize(
    problem: Any,
    *,
    name: str | None = None,
    store: StoreName = None,
    progress: Listener | None = None,
    **options: Any,
) -> Run:
    """Start a run on `problem`, and return it when its budget is spent.

    `options` are those of `isac run`, spelled as keywords: `max_steps`, `lambda_`, `arg={"key": value}`.
    `progress` is called several times a second with how far the run has come.
    """
    given, budget, placement = split({"problem": problem, **options})
    budget = budget or _DEFAULT_BUDGET
    location, experiment = Location.of(store), Experiment.new(given)
    learner, chosen = make_learner(experiment.task), experiment.task.options
    state = learner.init()
    columns = {
        "problem": chosen.problem,
        "algorithm": chosen.algorithm,
        "options": chosen.to_json(),
        "budget": budget.model_dump(),
        "description": experiment.description(),
    }
    with Database(location, create=True) as database:
        claim = functools.partial(create_run, database, name, columns, state, [learner.plan(state)])
        return Run(location, Session(database, experiment, placement).run(claim, budget, progress))


def resume(name: str, *, store: StoreName = None, progress: Listener | None = None, **options: Any) -> Run:
    """Continue a run. `options` are a placement, and a budget of totals that replaces the stored one."""
    others, budget, placement = split(options)
    for key in others:
        if key in Options.model_fields:
            raise InputError(f"{key} is fixed when a run starts; resume takes only a budget and a placement")
        raise InputError(
            f"unknown option {key!r}.{nearest(key, [*Budget.model_fields, *Placement.model_fields])}"
        )
    location = Location.of(store)
    with Database(location) as database:
        record = RunReader(database, name).record()
        budget = budget or Budget.parse(record.budget)
        experiment = Experiment.of(Options.from_json(record.options))
        claim = functools.partial(take_over, database, name, budget.model_dump())
        return Run(location, Session(database, experiment, placement).run(claim, budget, progress))
