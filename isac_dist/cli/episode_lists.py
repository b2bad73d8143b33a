"""Episodes and their steps. Tables for people speak of costs if the problem does; CSV and JSON never do."""

import pyarrow as pa
import pyarrow.compute as pc

from isac_dist.api.queries import episode_steps, episodes
from isac_dist.api.run import Run
from isac_dist.cli.output import ROWS_SHOWN, print_batches
from isac_dist.options.keywords import EpisodeFilters


def print_episodes(run: Run, filters: EpisodeFilters, form: str) -> None:
    if form != "table":
        print_batches(episodes(run, filters).to_reader(65_536), form)
        return
    asked = filters["last"] if filters["limit"] is None else filters["limit"]
    rows = episodes(run, {**filters, "limit": ROWS_SHOWN + 1} if asked is None else filters)
    print_batches(_for_people(run, rows).to_reader(), form, ROWS_SHOWN if asked is None else None)


def print_steps(run: Run, episode: int, form: str) -> None:
    steps = episode_steps(run, episode)
    shown = _for_people(run, steps.drop_columns("episode")) if form == "table" else steps
    print_batches(shown.to_reader(65_536), form, None)


def _for_people(run: Run, rows: pa.Table) -> pa.Table:
    costs = run.record().description["costs"]
    columns = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if costs and "reward" in name:
            columns[name.replace("reward", "cost")] = pc.subtract(0.0, column)
        elif name != "run" and (column.null_count < len(column) or not len(column)):
            columns[name] = column
    return pa.table(columns)
