"""`isac.delete` and `isac.prune`."""

from pathlib import Path

import pyarrow as pa
import pytest
import sqlalchemy as sa

import isac_dist as isac
from isac_dist.api.queries import episode_steps
from isac_dist.storage.store import metrics, schema

ISAC = {"algorithm": "isac", "workers": 0, "batch": 10, "window": 25}


def rows_by_table(run):
    with run.reader() as reader:
        return {
            name: reader.database.rows(sa.select(sa.func.count()).where(table.c[0] == run.name))[0][0]
            for name, table in schema.metadata.tables.items()
        }


def kept(name, store=None):
    query = f"select distinct episode from steps where run = '{name}' and episode < 1e9 order by 1"
    return isac.sql(query, store=store)[0].to_pylist()


def test_delete_removes_one_run_from_every_table(store):
    options = {"store": store, "iterations": 1, "steps_table": True, **ISAC}
    gone, other = (isac.optimize("queue", name=name, **options) for name in "ab")
    failures = [{"run": name, "episode": 0, "attempt": 0, "handling": "skip", "cause": "x"} for name in "ab"]
    with gone.reader() as reader:
        reader.database.write(lambda connection: connection.execute(schema.failures.insert(), failures))
        reader.database.write(
            lambda connection: [metrics.add_names(connection, name, ["x"]) for name in "ab"]
        )
    before = rows_by_table(other)
    isac.delete("a", store=store)
    assert (
        set(rows_by_table(gone).values()) == {0} and rows_by_table(other) == before and all(before.values())
    )
    with pytest.raises(isac.InputError, match="no run 'a'"):
        isac.delete("a", store=store)


def test_a_live_run_is_not_deleted(store):
    def try_to_delete(_):
        with pytest.raises(isac.IsacError, match="is live"):
            isac.delete("a", store=store)
        tried.append(True)

    tried = []
    assert isac.optimize(
        "queue", name="a", store=store, iterations=1, progress=try_to_delete, **ISAC
    ).history()
    assert tried


@pytest.mark.parametrize("lag", [0, 2])
def test_a_pruned_run_resumes_to_the_same_bits(store, lag):
    options = {"store": store, "lag": lag, "fresh": 5, **ISAC}
    whole = isac.optimize("queue", name="whole", episodes=120, **options)
    run = isac.optimize("queue", name="pruned", episodes=75, steps_table=True, **options)
    summaries = run.episodes()
    assert isac.prune("pruned", store=store, keep=1000) == {"episodes": 0, "steps": 0, "bytes": 0}
    dropped = isac.prune("pruned", store=store)
    assert 35 < dropped["episodes"] <= 45 and kept("pruned", store) == list(range(dropped["episodes"], 75))
    lengths = summaries["length"].to_pylist()
    assert (
        dropped["steps"] == sum(lengths[: dropped["episodes"]]) == sum(lengths) - rows_by_table(run)["steps"]
    )
    with pytest.raises(isac.InputError, match="pruned"):
        episode_steps(run, 0)
    assert isac.resume("pruned", store=store, workers=0).episodes() == summaries

    def prune(_):
        isac.prune("pruned", store=store)

    assert (
        isac.resume("pruned", store=store, episodes=120, workers=0, progress=prune).history()
        == whole.history()
    )


def test_prune_keeps_what_a_td_run_has_yet_to_learn_from():
    isac.collect("gridworld", name="data", episodes=60, batch=10, workers=0)
    options = {"algorithm": "td", "source": "data", "batch": 10, "window": 10, "workers": 0}
    whole = isac.optimize("gridworld", **options).history()
    isac.optimize("gridworld", name="part", episodes=30, **options)
    assert isac.prune("data")["episodes"] == 20
    assert isac.resume("part", episodes=60, workers=0).history() == whole


def test_a_log_is_pruned_only_to_a_stated_size_and_the_file_shrinks():
    numbers = list(range(200_000))
    log = {"episode": [n // 100 for n in numbers], "t": [n % 100 for n in numbers], "action": numbers}
    isac.import_run(pa.table(log | {"observation": numbers, "reward": [n**0.5 for n in numbers]}), name="log")
    size = Path("isac.db").stat().st_size
    with pytest.raises(isac.InputError, match="--keep"):
        isac.prune("log")
    isac.prune("log", keep=10)
    assert kept("log")[-10:] == list(range(1990, 2000)) and Path("isac.db").stat().st_size < size / 2
