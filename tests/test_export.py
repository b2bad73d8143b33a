"""Round trips through files, moves between stores, and steps as ordinary rows."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pyarrow as pa
import pytest
import sqlalchemy as sa
from gymnasium import spaces

import isac_dist as isac
from isac_dist.core.spaces import Space
from isac_dist.storage.exchange.facts import Facts
from isac_dist.storage.exchange.minari_spaces import from_minari, to_minari
from isac_dist.storage.store import schema
from isac_dist.storage.store.records import ALL_EPISODES
from tests.support import assert_same_episodes, contents

PATHS = ["out.parquet", "out.csv", "out.csv.gz", "out-v0"]
ISAC = {"algorithm": "isac", "workers": 0, "batch": 10, "window": 30}


class Nested(gymnasium.Env):
    observation_space = spaces.Dict(
        grid=spaces.Box(-1, np.inf, (2, 2)),
        rest=spaces.Tuple(
            [spaces.Discrete(3, start=-1), spaces.MultiBinary(2), spaces.MultiDiscrete([2, 4])]
        ),
    )
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {"action_mask": [1, 0, 1]}

    def step(self, action):
        ends = self.np_random.random(2) < 0.2
        return self.observation_space.sample(), self.np_random.normal(), *ends, {"action_mask": [0, 1, 1]}


def stored(run):
    with run.reader() as reader:
        [episodes] = reader.stretches(ALL_EPISODES)
    return replace(episodes, policies=np.zeros(0))


def sql_rows(run):
    with run.reader() as reader:
        query = schema.steps.select().where(schema.steps.c.run == run.name).order_by("episode", "t")
        return [row._asdict() for row in reader.database.rows(query)]


@pytest.mark.parametrize("problem", ["queue", "Pendulum-v1", Nested])
def test_a_round_trip_loses_nothing(problem):
    run = isac.collect(problem, name="a", episodes=5, gamma=0.9, workers=0)
    for path in PATHS:
        assert isac.export_run("a", path) == {"episodes": 5, "steps": run.summary()["steps"]}
        back = isac.import_run(path, name=path)
        assert_same_episodes(stored(back), stored(run))
        assert Facts.of_run(back.record()) == Facts.of_run(run.record()) and back.options["gamma"] == 0.9


@pytest.mark.parametrize("with_next", [True, False])
def test_one_step_and_unfinished_episodes_keep_their_ends_and_ids(store, with_next):
    log = {
        "episode": ["=1+1", "b", "b", "c"],
        "t": [0, 0, 1, 0],
        "observation": [[0.1, 1], [0.2, 2], [0.3, 3], [0.4, 4]],
        "next_observation": [[0.5, 5], [0.3, 3], [0.6, 6], [0.7, 7]] if with_next else [None] * 4,
        "action": [0, 1, 0, 1],
        "reward": [1e-300, 2.0, 3.0, 4.0],
        "log_prob": [-800.0, None, -1.0, -2.0],
        "terminated": [True, False, False, True],
        "truncated": [False, False, False, True],
    }
    first = isac.import_run(pa.table(log), name="first", store=store)
    assert stored(first).terminated.tolist() == [True, False, True]
    for path in PATHS:
        isac.export_run("first", path, store=store)
        back = isac.import_run(path, name=path, store=store)
        assert_same_episodes(stored(back), stored(first))
        assert back.episodes()["log_id"].to_pylist() == ["=1+1", "b", "c"]
        query = f"select next_observation from steps where run = '{path}' and episode = 1"
        assert isac.sql(query, store=store)[0].to_pylist() == [[0.3, 3], [0.6, 6] if with_next else None]
    with Path("out.csv").open() as file:
        assert next(csv.DictReader(file))["log_id"] == "'=1+1"


def test_spaces_survive_the_form_that_minari_gives_them():
    description = Space.of(Nested.observation_space).description
    written = json.loads(json.dumps(to_minari(description)))
    assert written["subspaces"]["rest"]["subspaces"][0] == {
        "type": "Discrete",
        "dtype": "int64",
        "start": -1,
        "n": 3,
    }
    assert from_minari(written) == description


def test_an_export_replaces_nothing_unasked():
    isac.collect("queue", name="a", episodes=2, workers=0)
    Path("mine.csv").write_text("mine")
    Path("project/data").mkdir(parents=True)
    for path, options, message in [
        ("mine.csv", {}, "--overwrite"),
        ("isac.db", {"format": "csv", "overwrite": True}, "is a store"),
        ("project", {"overwrite": True}, "not a Minari dataset"),
        ("a.xlsx", {}, "--format"),
        ("nowhere/a.csv", {}, "does not exist"),
        ("isac.db", {}, "already a run"),
    ]:
        with pytest.raises(isac.InputError, match=message):
            isac.export_run("a", path, **options)
    assert Path("mine.csv").read_text() == "mine" and len(isac.runs()) == 1
    isac.export_run("a", "mine.csv", overwrite=True)
    assert Path("mine.csv").read_text().startswith("episode,t,observation,action,reward,")


def test_a_run_moves_there_and_back_and_resumes_to_the_same_bits(store):
    isac.optimize("queue", name="whole", episodes=90, fresh=0, **ISAC)
    isac.optimize("queue", name="part", episodes=35, fresh=0, **ISAC)
    isac.export_run("part", store)
    assert contents("part", store) == contents("part")
    isac.resume("part", store=store, episodes=62, workers=0)
    isac.import_run(store, name="back")
    isac.resume("back", episodes=90, workers=0)
    assert contents("back") == contents("whole")


def test_a_td_run_takes_its_source_along(store):
    isac.collect("gridworld", name="data", episodes=40, workers=0)
    options = {"algorithm": "td", "source": "data", "batch": 10, "workers": 0}
    whole = isac.optimize("gridworld", name="whole", **options)
    isac.optimize("gridworld", name="part", episodes=20, **options)
    isac.import_run("isac.db", run="part", store=store)
    assert isac.resume("part", store=store, episodes=40, workers=0).history() == whole.history()


def test_reading_a_moved_run_runs_none_of_its_code():
    run = isac.collect("queue", name="a", episodes=2, workers=0)
    Path("trap.py").write_text("open('imported', 'w')")
    options = run.record().options | dict.fromkeys(("problem", "policy", "features"), "trap.py:x")
    with run.reader() as reader:
        reader.database.write(lambda c: c.execute(schema.runs.update().values(options=options)))
    moved = isac.import_run("isac.db", store="other.db")
    isac.export_run("a", "out.csv", store="other.db", steps_table=True)
    assert (
        isac.runs(store="other.db")
        and isac.sql("from steps", store="other.db")
        and len(moved.episodes()) == 2
    )
    assert moved.options["policy"] == "trap.py:x" and not Path("imported").exists()


@pytest.mark.parametrize("problem", ["queue", "lqr"])
def test_steps_as_rows_equal_the_chunks_whenever_they_are_asked_for(store, problem):
    def switch_on(progress):
        if progress.latest and progress.latest.iteration == 1:
            isac.export_run("during", store=store, steps_table=True)

    options = {"store": store, "iterations": 2, **ISAC, "batch": 3}
    runs = [
        isac.optimize(problem, name="before", steps_table=True, **options),
        isac.optimize(problem, name="during", progress=switch_on, **options),
        isac.optimize(problem, name="after", **options),
    ]
    assert sql_rows(runs[-1]) == []
    for _ in range(2):
        isac.export_run("after", store=store, steps_table=True)
    runs.append(isac.import_run(store, run="before", name="moved", store=store))
    for run in runs:
        assert (
            sql_rows(run)
            == isac.sql(
                f"select *, null as metrics from steps where run = '{run.name}'", store=store
            ).to_pylist()
            != []
        )
    with runs[0].reader() as reader:
        assert reader.database.rows(sa.text("select observation, count(*) from steps group by observation"))
