"""A stored run, as users read it."""

from typing import TYPE_CHECKING, Any, Unpack

from isac_dist.api.stored_run import StoredRun
from isac_dist.core.errors import InputError
from isac_dist.core.results import Evaluation, HistoryRow, Summary
from isac_dist.evaluation.summary import history_row, summarise
from isac_dist.learners.catalogue import algorithm
from isac_dist.options.definitions import documented
from isac_dist.options.keywords import EpisodeFilters, EvaluateOptions, Numbers
from isac_dist.options.settings import Options
from isac_dist.storage.store.location import Location, StoreName

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.figure import Figure

    from isac_dist.core.arrays import Array
    from isac_dist.policies.trained import TrainedPolicy
    from isac_dist.reporting.facts import ReportData


def open_run(name: str, *, store: StoreName = None, policy: Any = None, trust: bool = False) -> Run:
    """`policy` is needed only to use the policy of a run that was given its own as an object.

    `trust` allows the code that somebody else's run names or holds, should its policy be used.
    """
    run = Run(Location.of(store), name, {} if policy is None else {"policy": policy}, trust)
    run.record()
    return run


class Run(StoredRun):
    """Each property reads the store afresh, so it follows a run that is still going."""

    @property
    def status(self) -> str:
        """One of running, done, interrupted and failed."""
        return self.record().status

    @property
    def parameters(self) -> Array:
        """After the last update."""
        import numpy as np

        return np.array(self.summary()["parameters"])

    @property
    def best(self) -> dict[str, Any]:
        """The values of the varied keywords after the last update, by name. It is empty if none is varied."""
        summary = self.summary()
        return self.record().variables.keywords(summary["parameters"])

    @property
    def options(self) -> dict[str, Any]:
        """The options that define the run, defaults included."""
        record = self.record()
        options = vars(Options.from_json(record.options))
        return options | {"source": record.description.get("sources", options["source"])}

    @property
    def policy(self) -> TrainedPolicy:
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

    def history(self, last: int | None = None) -> list[HistoryRow]:
        """A row for each update, or for the `last` few."""
        with self.reader() as reader:
            variables = reader.record().variables
            rows = reader.history() if last is None else reader.latest(last)
        return [history_row(row, variables) for row in rows]

    @documented
    def episodes(self, **filters: Unpack[EpisodeFilters]) -> "pa.Table":
        """A row for each episode: filtered, cut to the `last` few, sorted, and cut to the first `limit`."""
        from isac_dist.api.queries import episodes

        return episodes(self, filters)

    @documented
    def evaluate(
        self, parameters: Numbers | None = None, **options: Unpack[EvaluateOptions]
    ) -> list[Evaluation]:
        """What each of these policies would have earned; see `isac.evaluate`."""
        from isac_dist.api.evaluate import evaluate

        return evaluate(self, parameters, **options)

    def summary(self) -> Summary:
        """The run's state and its latest update."""
        with self.reader() as reader:
            return summarise(reader, reader.record())

    def figures(self) -> "dict[str, Figure]":
        """The report's plots, by their titles."""
        from isac_dist.reporting.page import figures

        return figures(self._report_data())

    def _repr_html_(self) -> str:
        from isac_dist.reporting.answer import answer_html

        with self.reader() as reader:
            record = reader.record()
            return answer_html(record, summarise(reader, record), titled=True)

    def _report_data(self) -> "ReportData":
        from isac_dist.reporting.facts import gather

        with self.reader() as reader:
            return gather(reader)

    def _policy(self, parameters: Any) -> TrainedPolicy:
        from isac_dist.policies.trained import TrainedPolicy

        record = self.record()
        if record.is_log:
            raise InputError(f"{self.name!r} is an imported log, so it has no policy")
        if algorithm(record.algorithm).learns_values:
            parameters = record.options["target"]
        with self.code("policy") as code:
            source = code.source("policy")
            is_elsewhere = source != record.options["policy"]
            spec, ranges = record.options["policy"], record.options.get("vary")
            return TrainedPolicy(
                spec, record.description, parameters, source if is_elsewhere else None, ranges
            )
