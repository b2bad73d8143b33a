"""Starting and resuming runs."""

import contextlib
import functools
from typing import Any

from isac_dist.actors.kept_code import Found, run_files
from isac_dist.actors.progress import Listener
from isac_dist.actors.session import Session
from isac_dist.actors.site import Site
from isac_dist.api.continuity import require_unchanged, source_facts
from isac_dist.api.run import Run
from isac_dist.config import with_config
from isac_dist.errors import InputError, nearest
from isac_dist.experiment import Experiment, make_learner, named
from isac_dist.learners.base import Plan
from isac_dist.options import CODE_OPTIONS, Budget, Options, Placement, split
from isac_dist.storage.database import Database
from isac_dist.storage.location import Location, StoreName
from isac_dist.storage.ownership import create_run, take_over
from isac_dist.storage.reader import RunReader
from isac_dist.storage.records import IMPORTED


def optimize(problem: Any = None, *, progress: Listener | None = None, **options: Any) -> Run:
    """Start a run on `problem`, and return it when its budget is spent or, with `submit`, a job has it.

    The problem is a name, `file.py:name`, `module:name`, an environment, a Simulator, or a function that
    makes one. `options` are those of `isac run`, as keywords: `name`, `store`, `max_steps`, `lambda_`,
    `arg={"key": value}`. `progress` is called several times a second with how far the run has come.
    """
    given, budget, placement = split(with_config({"problem": problem, **options}))
    name, location = given.pop("name", None), Location.of(given.pop("store", None))
    if "problem" not in given:
        raise InputError("name a problem, such as queue, CartPole-v1 or file.py:name")
    objects = _for_job(named(given)[1], placement)
    with Site.reached(placement, location) as site:
        experiment = Experiment.new(given, width=site.width)
        learner, chosen = make_learner(experiment.task), experiment.task.options
        state, description = learner.init(budget.episodes), experiment.description()
        first = learner.plan(state)  # Its policies also play the batches that run ahead of the first update.
        plans = [first, *[Plan(chosen.batch or first.episodes, None)] * chosen.lag]
        with Database(location, create=not chosen.source) as database:
            if chosen.source:
                description["source"] = source_facts(RunReader(database, chosen.source), experiment)
                budget = budget or Budget(episodes=description["source"]["episodes"])
            budget = budget or experiment.budget
            columns = {"problem": chosen.problem, "algorithm": chosen.algorithm, "options": chosen.to_json()}
            columns |= {"budget": budget.model_dump(), "description": description}
            claim = functools.partial(create_run, database, name, columns, state, plans)
            name = Session(database, experiment, site, keep_code=not objects).run(claim, budget, progress)
    return Run(location, name, experiment.task.objects)


def collect(
    problem: Any = None, *, parameters: Any = None, progress: Listener | None = None, **options: Any
) -> Run:
    """Play fixed policies into the store, sharing `episodes` equally among them.

    `parameters` is one vector or a list of vectors. For a policy of one parameter, a list of numbers is
    that many policies.
    """
    given = with_config({"problem": problem, "parameters": parameters, **options})
    given["behaviour"] = given.pop("parameters", None)
    return optimize(progress=progress, **given | {"algorithm": "collect"})


def resume(
    name: str,
    *,
    store: StoreName = None,
    progress: Listener | None = None,
    allow_changes: bool = False,
    offered: str | None = None,
    **options: Any,
) -> Run:
    """Continue a run. `options` are a placement, and a budget of totals that replaces the stored one.

    Whatever was passed as an object (`problem`, `policy`, `features`, `restart`) is passed again, and a
    file that has moved can be named again. A simulator or policy that no longer agrees with the stored
    episodes is refused, unless `allow_changes`. `offered` is for a submitted job: its submitter's token.
    """
    again, budget, placement = split(options)
    for key in again.keys() - CODE_OPTIONS:
        if key in Options.model_fields:
            raise InputError(f"{key} is fixed when a run starts; resume takes only a budget and a placement")
        raise InputError(
            f"unknown option {key!r}.{nearest(key, [*Budget.model_fields, *Placement.model_fields])}"
        )
    location, (names, objects) = Location.of(store), named(again)
    with Database(location) as database:
        reader = RunReader(database, name)
        record = reader.record()
        if record.algorithm == IMPORTED:
            raise InputError(
                f"the run {name!r} was imported, so there is nothing to resume. Use its episodes with "
                "`isac evaluate`, or as the --source of a td run."
            )
        budget = budget or Budget.parse(record.budget)
        stored = Options.from_json(record.options | names)
        here = contextlib.nullcontext(Found(stored, [], False))
        with here if names else run_files(reader, stored, insist=bool(offered)) as found:
            experiment = Experiment.of(found.options, _for_job(objects, placement))
            require_unchanged(reader, experiment, allow_changes)
            placement = placement.model_copy(update={"include": placement.include + found.files})
            claim = functools.partial(take_over, database, name, budget.model_dump(), offered)
            with Site.reached(placement, location) as site:
                Session(database, experiment, site, not (objects or found.copied)).run(
                    claim, budget, progress
                )
    return Run(location, name, experiment.task.objects)


def _for_job(objects: dict[str, Any], placement: Placement) -> dict[str, Any]:
    if objects and placement.submit:
        raise InputError(f"a job cannot be given the {min(objects)} as an object; name it as file.py:name")
    return objects
