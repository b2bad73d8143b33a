"""A stored run, as users read it."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from isac_dist.core.errors import InputError
from isac_dist.storage.store import failures
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location, StoreName
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import IMPORTED, Iteration, RunRecord

if TYPE_CHECKING:
    import pyarrow as pa

    from isac_dist.api.trust.consent import Permitted
    from isac_dist.core.arrays import Array
    from isac_dist.policies.trained import TrainedPolicy


def open_run(name: str, *, store: StoreName = None, policy: Any = None, trust: bool = False) -> "Run":
    """`policy` is needed only to use the policy of a run that was given its own as an object.

    `trust` allows the code that somebody else's run names or holds, should its policy be used.
    """
    run = Run(Location.of(store), name, None if policy is None else {"policy": policy}, trust)
    run.record()
    return run


class Run:
    """Each property reads the store afresh, so it follows a run that is still going."""

    def __init__(
        self, location: Location, name: str, objects: Mapping[str, Any] | None = None, trust: bool = False
    ) -> None:
        self.location, self.name, self.objects, self.trust = location, name, objects or {}, trust

    def __repr__(self) -> str:
        return f"<Run {self.name!r} in {self.location}>"

    @property
    def status(self) -> str:
        """One of running, done, interrupted and failed."""
        return self.record().status

    @property
    def parameters(self) -> "Array":
        """After the last update."""
        import numpy as np

        return np.array(self.summary()["parameters"])

    @property
    def options(self) -> dict[str, Any]:
        """The options that define the run, defaults included."""
        from isac_dist.options.settings import Options

        return dict(Options.from_json(self.record().options))

    @property
    def policy(self) -> "TrainedPolicy":
        """The final policy; for `td`, the target."""
        return self._policy(self.parameters)

    def policy_at(self, iteration: int) -> "TrainedPolicy":
        """The policy after that update; 0 gives the initial one."""
        if iteration == 0:
            return self._policy(self.record().options["initial"])
        with self.reader() as reader:
            rows = reader.history(iteration, iteration)
        if not rows:
            raise InputError(f"the run {self.name!r} has no iteration {iteration}")
        return self._policy(rows[0].parameters)

    def history(self, last: int | None = None) -> list[dict[str, Any]]:
        """A row for each update, or for the `last` few."""
        with self.reader() as reader:
            return [history_row(row) for row in (reader.history() if last is None else reader.latest(last))]

    def episodes(self, **filters: Any) -> "pa.Table":
        """A row for each episode. The filters are those of `isac episodes`, as keywords."""
        from isac_dist.api.queries import episodes

        return episodes(self, **filters)

    def evaluate(self, parameters: Any = None, **options: Any) -> list[dict[str, Any]]:
        """What each of these policies would have earned; see `isac.evaluate`."""
        from isac_dist.api.evaluate import evaluate

        return evaluate(self, parameters, **options)

    def summary(self) -> dict[str, Any]:
        """The run's state and its latest update."""
        with self.reader() as reader:
            return summarise(reader, reader.record())

    def record(self) -> RunRecord:
        with self.reader() as reader:
            return reader.record()

    @contextlib.contextmanager
    def reader(self) -> Iterator[RunReader]:
        with Database(self.location) as database:
            yield RunReader(database, self.name)

    @contextlib.contextmanager
    def code(self, option: str, **given: Any) -> "Iterator[Permitted]":
        """Load what an option names inside this. `given` replaces what the store or this Run holds."""
        from isac_dist.api.trust.consent import permitted

        known = {**self.objects, **{key: value for key, value in given.items() if value is not None}}
        with self.reader() as reader, permitted(reader, [option], known, self.trust) as code:
            yield code

    def _policy(self, parameters: Any) -> "TrainedPolicy":
        from isac_dist.policies.trained import TrainedPolicy

        record = self.record()
        if record.algorithm == IMPORTED:
            raise InputError(f"{self.name!r} is an imported log, so it has no policy")
        parameters = record.options["target"] if record.algorithm == "td" else parameters
        with self.code("policy") as code:
            source = code.source("policy")
            is_elsewhere = source != record.options["policy"]
            return TrainedPolicy(
                record.options["policy"], record.description, parameters, source if is_elsewhere else None
            )


def history_row(row: Iteration) -> dict[str, Any]:
    """Without times, so that the histories of two runs with one seed are equal."""
    return {
        "iteration": row.iteration,
        "episodes": row.episodes,
        "steps": row.steps,
        "parameters": row.parameters,
        "estimate": row.estimate,
        "stderr": row.stderr,
        "interval": [row.low, row.high],
        "ess": row.ess,
        "reliable": row.doubt is None,
        "doubt": row.doubt,
    }


def summarise(reader: RunReader, record: RunRecord) -> dict[str, Any]:
    """Once there is a `value`, it stands in for the last update's estimate too, so that there is only one."""
    unstarted = {"iteration": 0, "episodes": 0, "steps": 0, "parameters": record.options["initial"]}
    latest = reader.latest()
    value = record.outcome.get("value")
    episodes, steps = failures.stored_totals(reader)
    return {
        "name": record.name,
        "status": record.status,
        "problem": record.problem,
        "algorithm": record.algorithm,
        "created": record.created,
        "message": record.message,
        "costs": record.description["costs"],
        **(history_row(latest[0]) if latest else unstarted),
        **({} if record.options.get("source") else {"episodes": episodes, "steps": steps}),
        "failures": failures.counts(reader)._asdict(),
        "value": value or _no_value(record),
        **(_as_estimate(value) if value else {}),
        "finished": latest[0].finished if latest else None,
        "repeatable": record.description.get("repeatable"),
        "optimum": record.description["optimum"],
        **{key: record.outcome[key] for key in ("exact", "fresh") if key in record.outcome},
    }


def _as_estimate(value: Mapping[str, Any]) -> dict[str, Any]:
    """In the words of a history's row."""
    shared = {key: value[key] for key in ("stderr", "interval", "ess", "reliable")}
    return {"estimate": value["value"], "doubt": value["reason"], **shared}


def _no_value(record: RunRecord) -> dict[str, Any]:
    reason = "the result has not been checked yet; a run does that as it ends, also after `isac resume`"
    if record.algorithm == IMPORTED:
        reason = "a log has no policy of its own; `isac evaluate --policy` values one"
    return {"value": None, "stderr": None, "interval": [None, None], "reliable": False, "reason": reason}


def as_runs(given: Any, store: StoreName, trust: bool = False) -> list[Run]:
    """From a name, a Run, or a list of either. A run that is given twice counts once."""
    items = given if isinstance(given, list | tuple) else [given]
    if not items or not all(isinstance(item, str | Run) for item in items):
        raise InputError("name a run, or give a list of runs")
    runs = [item if isinstance(item, Run) else Run(Location.of(store), item) for item in items]
    runs = [Run(run.location, run.name, run.objects, run.trust or trust) for run in runs]
    return list({(run.location, run.name): run for run in runs}.values())
