"""Starting and resuming runs."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from isac_dist.actors.loop.progress import Listener
from isac_dist.actors.loop.session import Session
from isac_dist.actors.placement.deployment import Deployment
from isac_dist.actors.shipping.gathering import gather
from isac_dist.actors.workers.simulator import close_problem
from isac_dist.api.continuity import require_unchanged, source_facts
from isac_dist.api.run import Run
from isac_dist.api.trust import consent
from isac_dist.core import passwords
from isac_dist.core.errors import InputError, IsacError, nearest
from isac_dist.experiment import Experiment, make_learner, named
from isac_dist.learners.base import Plan
from isac_dist.options.config import with_config
from isac_dist.options.settings import CODE_OPTIONS, Budget, Options, Placement, require_no_password, split
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location, StoreName
from isac_dist.storage.store.ownership import create_run, take_over
from isac_dist.storage.store.reader import RunReader, list_runs
from isac_dist.storage.store.records import IMPORTED, Lease

if TYPE_CHECKING:
    from isac_dist.actors.placement.jobs import Handover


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


@_causes_without_passwords()
def optimize(
    problem: Any = None, *, progress: Listener | None = None, or_resume: bool = False, **options: Any
) -> Run:
    """Start a run on `problem`, and return it when its budget is spent or, with `submit`, a job has it.

    The problem is a name, `file.py:name`, `module:name`, an environment, a Simulator, or a function that
    makes one. `options` are those of `isac run`, as keywords: `name`, `store`, `max_steps`, `lambda_`,
    `arg={"key": value}`. `progress` is called several times a second with how far the run has come.
    With `or_resume`, a run of that name is continued, with the code and arguments that are given here.
    """
    given, budget, placement = split(with_config({"problem": problem, **options}))
    name = given.pop("name", None)
    location = Location.of(given.pop("store", None))
    if "problem" not in given:
        raise InputError("name a problem, such as queue, CartPole-v1 or file.py:name")
    for option, text in {"name": name, **named(given)[0], "arg": None}.items():
        require_no_password(option, text)
    if or_resume and _exists(location, name):
        return _resume(name, location, _code_of(given), budget, placement, progress)
    _require_no_objects(named(given)[1], placement)
    with (
        Deployment.reached(placement, location) as deployment,
        _closing(Experiment.new(given, deployment.width)) as experiment,
    ):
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
            create = functools.partial(create_run, database, name, columns, state, plans)
            keep_code = not named(given)[1]
            claim = _as_own(create, database, experiment, deployment, keep_code, [])
            name = Session(database, experiment, deployment, keep_code).run(claim, budget, progress)
    return _run(location, name, experiment)


def collect(
    problem: Any = None, *, parameters: Any = None, progress: Listener | None = None, **options: Any
) -> Run:
    """Play fixed policies into the store, sharing `episodes` equally among them.

    `parameters` is one vector or a list of vectors. For a policy of one parameter, a list of numbers is
    that many policies.
    """
    given = with_config({"problem": problem, "parameters": parameters, **options})
    given["behaviour"] = given.pop("parameters", None)
    given["algorithm"] = "collect"
    return optimize(progress=progress, **given)


@_causes_without_passwords()
def resume(
    name: str,
    *,
    store: StoreName = None,
    progress: Listener | None = None,
    allow_changes: bool = False,
    trust: bool = False,
    handover: "Handover | None" = None,
    **options: Any,
) -> Run:
    """Continue a run. `options` are a placement, and a budget of totals that replaces the stored one.

    Whatever was passed as an object (`problem`, `policy`, `features`, `restart`) is passed again, as is an
    `arg` that holds a password, and a file that has moved can be named again. Code that somebody else's
    run names or holds needs `trust`. A simulator or policy that no longer agrees with the stored episodes
    is refused, unless `allow_changes`. `handover` is for a submitted job.
    """
    again, budget, placement = split(options)
    for key in again.keys() - CODE_OPTIONS - {"arg"}:
        if key in Options.model_fields:
            raise InputError(f"{key} is fixed when a run starts; resume takes only a budget and a placement")
        raise InputError(
            f"unknown option {key!r}.{nearest(key, [*Budget.model_fields, *Placement.model_fields])}"
        )
    if handover:
        store = handover.store
        again["arg"] = handover.arg
    location = Location.of(store)
    return _resume(name, location, again, budget, placement, progress, allow_changes, trust, handover)


def _resume(
    name: str,
    location: Location,
    again: Mapping[str, Any],
    budget: Budget,
    placement: Placement,
    progress: Listener | None,
    allow_changes: bool = False,
    trust: bool = False,
    handover: "Handover | None" = None,
) -> Run:
    _require_no_objects(named(again)[1], placement)
    vouched = handover.fingerprints if handover else None
    offered = handover.token if handover else None
    with Database(location) as database:
        reader = RunReader(database, name)
        record = reader.record()
        if record.algorithm == IMPORTED:
            raise InputError(
                f"the run {name!r} was imported, so there is nothing to resume. Use its episodes with "
                "`isac evaluate`, or as the --source of a td run."
            )
        budget = budget or Budget.parse(record.budget)
        with (
            consent.permitted(reader, CODE_OPTIONS, again, trust, vouched) as code,
            _closing(Experiment.of(code.options, code.objects)) as experiment,
        ):
            require_unchanged(reader, experiment, allow_changes, placement.step_timeout)
            placement = placement.model_copy(update={"include": placement.include + code.files})
            take = functools.partial(take_over, database, name, budget.model_dump(), offered)
            keep_code = not (code.objects or code.copied)
            with Deployment.reached(placement, location) as deployment:
                claim = _as_own(take, database, experiment, deployment, keep_code, code.fingerprints)
                Session(database, experiment, deployment, keep_code).run(claim, budget, progress)
    return _run(location, name, experiment)


def _as_own(
    claim: Callable[[], Lease],
    database: Database,
    experiment: Experiment,
    deployment: Deployment,
    keep_code: bool,
    allowed: list[str],
) -> Callable[[], Lease]:
    """`claim`, after which the run's code is signed as this user's, and any job is told so."""
    options = experiment.task.options
    is_kept = keep_code and deployment.cpus is not None
    kept = gather(experiment, deployment.placement.include, database.location.path) if is_kept else None

    def claim_and_sign() -> Lease:
        lease = claim()
        fingerprints = consent.own(RunReader(database, lease.run).record(), options, kept)
        if deployment.jobs:
            deployment.jobs.entrust(allowed + fingerprints, options.arg)
        return lease

    return claim_and_sign


@contextlib.contextmanager
def _closing(experiment: Experiment) -> Iterator[Experiment]:
    try:
        yield experiment
    finally:
        close_problem(experiment.problem)


def _run(location: Location, name: str, experiment: Experiment) -> Run:
    """It holds what the store cannot: objects, and arguments with their passwords."""
    secret = passwords.holding(experiment.task.options.arg)
    return Run(location, name, {**experiment.task.objects, **({"arg": secret} if secret else {})})


def _exists(location: Location, name: str | None) -> bool:
    if name is None:
        raise InputError("--or-resume needs the run's --name")
    with Database(location, create=True) as database:
        return bool(list_runs(database, name))


def _code_of(given: Mapping[str, Any]) -> dict[str, Any]:
    """The code and arguments that a new run would have, those that the problem chooses included."""
    with _closing(Experiment.new(given)) as experiment:
        options = experiment.task.options
    code = {key: getattr(options, key) for key in CODE_OPTIONS}
    names = {key: text for key, text in code.items() if consent.is_code(text)}
    return names | named(given)[1] | {"arg": options.arg}


def _require_no_objects(objects: Mapping[str, Any], placement: Placement) -> None:
    if objects and placement.submit:
        raise InputError(f"a job cannot be given the {min(objects)} as an object; name it as file.py:name")
