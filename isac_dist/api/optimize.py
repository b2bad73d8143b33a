"""Starting and resuming runs."""

import contextlib
import functools
import traceback
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from isac_dist.actors.loop.progress import Listener
from isac_dist.actors.loop.session import Session
from isac_dist.actors.placement.deployment import Deployment
from isac_dist.api.continuity import require_unchanged, source_facts
from isac_dist.api.notebook import notebook_progress
from isac_dist.api.run import Run
from isac_dist.api.sources import endowed, first_update, heir_of, take_sources
from isac_dist.api.stored_run import StoredRun
from isac_dist.api.trust import consent
from isac_dist.core import passwords
from isac_dist.core.errors import InputError, IsacError
from isac_dist.experiment import Experiment, named
from isac_dist.experiment.posing import Forerunner
from isac_dist.learners.catalogue import make_learner
from isac_dist.options.config import new_run_options, with_config
from isac_dist.options.definitions import checked, documented, options_in
from isac_dist.options.keywords import CollectOptions, DefiningOptions, OptimizeOptions, ResumeOptions
from isac_dist.options.settings import CODE_OPTIONS, Budget, Placement, split
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.ownership import create_run, take_over
from isac_dist.storage.store.reader import RunReader, list_runs

if TYPE_CHECKING:
    from isac_dist.actors.placement.jobs import Ticket


@contextlib.contextmanager
def _causes_without_passwords() -> Iterator[None]:
    """Our errors hide passwords, but a traceback also shows the simulator's own exceptions behind them."""
    try:
        yield
    except IsacError as error:
        cause: BaseException | None = error
        while cause := cause and (cause.__cause__ or cause.__context__):
            text = "".join(traceback.format_exception_only(cause))
            if passwords.scrub(text) != text:
                raise error from None
        raise


@documented
@_causes_without_passwords()
def optimize(
    problem: object = None, *, progress: Listener | None = None, **options: Unpack[OptimizeOptions]
) -> Run:
    """Start a run on `problem`, and return it when its budget is spent or, with `submit`, a job has it.

    The problem is a name, `file.py:name`, `module:name`, an environment, a Simulator, or a function that
    makes one. With `source` it may be left out. `progress` is called several times a second with how far the
    run has come; if it returns True, the run ends as if its budget were spent.
    """
    given, budget, placement = split(new_run_options(problem, options))
    name = given.pop("name", None)
    or_resume = given.pop("or_resume", False)
    location, sources = take_sources(given)
    for option, text in {"name": name, **named(given)[0], "arg": None}.items():
        if passwords.find(text):
            raise InputError(
                f"the {option} {text!r} holds a password, which would be stored. A store's URL goes in "
                "--store, and a simulator's in --arg."
            )
    given, forerunner = heir_of(sources, given, budget)
    progress = progress or notebook_progress()
    if or_resume and _exists(location, name):
        return _resume(name, location, _code_of(given, forerunner), budget, placement, progress)
    if forerunner and budget.episodes == 0 and not given.get("fresh"):
        placement = Placement(workers=0)
    _require_no_objects(named(given)[1], placement)
    with Deployment.reached(placement, location) as deployment:
        experiment = Experiment.new(given, deployment.width, forerunner)
        with closing(experiment.problem):
            if sources and not experiment.task.options.source:
                experiment = endowed(experiment, sources)
            name = _start(
                name, location, experiment, budget, deployment, not named(given)[1], progress, sources
            )
    return _run(location, name, experiment)


@documented
def collect(
    problem: object = None, *, progress: Listener | None = None, **options: Unpack[CollectOptions]
) -> Run:
    """Play fixed policies into the store, sharing `episodes` equally among them. See `optimize`."""
    given = with_config({"problem": problem, **options})
    given["behaviour"] = given.pop("parameters", None)
    given["algorithm"] = "collect"
    return optimize(progress=progress, **given)


@documented
@_causes_without_passwords()
def resume(name: str, *, progress: Listener | None = None, **options: Unpack[ResumeOptions]) -> Run:
    """Continue a run. A budget is of totals, and replaces the stored one.

    A simulator or policy that no longer agrees with the stored episodes is refused.
    """
    for key in options_in(DefiningOptions).keys() - options_in(ResumeOptions):
        if options.get(key) is not None:
            raise InputError(f"{key} is fixed when a run starts; resume takes only a budget and a placement")
    again, budget, placement = split(checked(ResumeOptions, options))
    return _resume(
        name, Location.of(again.pop("store", None)), again, budget, placement, progress or notebook_progress()
    )


def run_job(name: str, ticket_text: str, progress: Listener | None) -> Run:
    """On a cluster: take over the run that a submitter offers. That one has checked the code for changes."""
    from isac_dist.actors.placement.jobs import Ticket

    ticket = Ticket.from_text(ticket_text)
    location, arg = ticket.redeem(name)
    again = {"arg": arg, "allow_changes": True}
    return _resume(name, location, again, Budget(), ticket.placement, progress, ticket)


def _start(
    name: str | None,
    location: Location,
    experiment: Experiment,
    budget: Budget,
    deployment: Deployment,
    keep_code: bool,
    progress: Listener | None,
    sources: list[StoredRun],
) -> str:
    options = experiment.task.options
    learner = make_learner(experiment.task)
    state = learner.init(budget.episodes)
    description = experiment.description()
    inherited = None
    if inheritance := experiment.task.inheritance:
        state, update = first_update(learner, state)
        inherited = inheritance.to_arrays(), update
        description["sources"] = [source.name for source in sources]
    plans = learner.opening(state, options)
    with Database(location, create=not options.source) as database:
        if options.source:
            description["source"] = source_facts(RunReader(database, options.source), experiment)
            budget = budget or Budget(episodes=description["source"]["episodes"])
        budget = budget or experiment.budget
        columns = {"problem": options.problem, "algorithm": options.algorithm, "options": options.to_json()}
        row = {**columns, "budget": vars(budget), "description": description}
        create = functools.partial(create_run, database, name, row, state, plans, inherited)
        sign = functools.partial(consent.own, options, [])
        return Session(database, experiment, deployment, keep_code).run(create, sign, budget, progress)


def _resume(
    name: str,
    location: Location,
    again: Mapping[str, Any],
    budget: Budget,
    placement: Placement,
    progress: Listener | None,
    ticket: Ticket | None = None,
) -> Run:
    """`again` holds the code and arguments that are given again, `trust` and `allow_changes`."""
    _require_no_objects(named(again)[1], placement)
    vouched = ticket.fingerprints if ticket else None
    offered = ticket.token if ticket else None
    with Database(location) as database:
        reader = RunReader(database, name)
        record = reader.record()
        if record.is_log:
            raise InputError(
                f"the run {name!r} was imported, so there is nothing to resume. Use its episodes with "
                "`isac evaluate`, or as the --source of a td run."
            )
        budget = budget or Budget(**record.budget)
        with consent.permitted(reader, CODE_OPTIONS, again, again.get("trust", False), vouched) as code:
            experiment = Experiment.of(code.options, code.objects, record.description)
            inheritance = reader.inheritance()
            experiment = replace(experiment, task=experiment.task._replace(inheritance=inheritance))
            with closing(experiment.problem):
                require_unchanged(
                    reader, experiment, again.get("allow_changes", False), placement.step_timeout
                )
                placement = replace(placement, include=placement.include + code.files)
                take = functools.partial(take_over, database, name, vars(budget), offered)
                sign = functools.partial(consent.own, code.options, code.fingerprints)
                keep_code = not (code.objects or code.copied)
                with Deployment.reached(placement, location) as deployment:
                    Session(database, experiment, deployment, keep_code).run(take, sign, budget, progress)
    return _run(location, name, experiment)


def _run(location: Location, name: str, experiment: Experiment) -> Run:
    """It holds what the store cannot: objects, and arguments with their passwords."""
    secret = passwords.holding(experiment.task.options.arg)
    return Run(location, name, {**experiment.task.objects, **({"arg": secret} if secret else {})})


def _exists(location: Location, name: str | None) -> bool:
    if name is None:
        raise InputError("--or-resume needs the run's --name")
    with Database(location, create=True) as database:
        return bool(list_runs(database, name))


def _code_of(given: Mapping[str, Any], forerunner: Forerunner | None) -> dict[str, Any]:
    """The code and arguments that a new run would have, those that the problem chooses included."""
    experiment = Experiment.new(given, forerunner=forerunner)
    experiment.problem.close()
    options = experiment.task.options
    code = {key: getattr(options, key) for key in CODE_OPTIONS}
    names = {key: text for key, text in code.items() if consent.is_code(text)}
    return names | named(given)[1] | {"arg": options.arg}


def _require_no_objects(objects: Mapping[str, Any], placement: Placement) -> None:
    if objects and placement.submit:
        raise InputError(f"a job cannot be given the {min(objects)} as an object; name it as file.py:name")
