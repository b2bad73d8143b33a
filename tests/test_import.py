"""Reading logs: what is accepted, what is refused, and that a refusal leaves nothing behind."""

import base64
import itertools
import json
import math
import pickle
import random
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import isac_dist as isac
from isac_dist.storage.exchange import arrival, files
from isac_dist.storage.exchange.assemble import assemble
from isac_dist.storage.exchange.roles import Hints

HEADER = "episode,t,observation,action,reward,prob\n"
CLEAN = HEADER + "0,0,0,1,-1234.5,0.5\n0,1,2,0,2,0.25\n1,0,1,1,0.125,1\n"


def read(text, name="log.csv", encoding="utf-8", decimal=None, **renamed):
    """Without a store, which keeps the many cases quick."""
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return assemble(files.read_log(Path(name), Hints(renamed, {}, encoding, decimal)))


def steps(name, store=None):
    return isac.sql(f"select * exclude run from steps where run = '{name}'", store=store).to_pydict()


def test_the_least_log_becomes_a_run(store):
    Path("log.csv").write_text(CLEAN)
    run = isac.import_run("log.csv", store=store)
    assert steps("log", store) == {
        "episode": [0, 0, 1],
        "t": [0, 1, 0],
        "observation": [0, 2, 1],
        "action": [1, 0, 1],
        "reward": [-1234.5, 2, 0.125],
        "next_observation": [2, None, None],
        "log_prob": [math.log(0.5), math.log(0.25), 0],
    }
    rows = run.episodes().select(["iteration", "policy", "length", "total_reward", "terminated", "log_id"])
    assert [tuple(row.values()) for row in rows.to_pylist()] == [
        (None, None, 2, -1232.5, True, None),
        (None, None, 1, 0.125, True, None),
    ]
    spaces = [run.record().description[space] for space in ("observation_space", "action_space")]
    assert [(space["type"], space["high"]) for space in spaces] == [("discrete", [2]), ("discrete", [1])]
    [listed] = isac.runs(store=store)
    assert [listed[key] for key in ("algorithm", "problem", "episodes", "steps")] == [
        "import",
        "<imported>",
        2,
        3,
    ]
    with pytest.raises(isac.InputError, match="already a run 'log'"):
        isac.import_run("log.csv", store=store)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").rstrip(),
        CLEAN.replace("-1234.5", '"−1,234.5"').replace("0.25", "25%"),
        CLEAN.replace("-1234.5", "($1234.50)"),
        CLEAN.replace("\n", ",\n").replace("prob,", "prob"),
        CLEAN.replace("prob", "prob,note").replace("0.25", '0.25,"two\nlines"'),
        CLEAN.replace("\n1,0", "\n\n,,,,,\n" + HEADER + "1.0,0") + "# the end\n",
        "sep=,\nRewards by episode, March,,\n\n" + CLEAN,
        CLEAN.replace(HEADER, "Episode ID,Step,State,Action, Reward ,Probability\n"),
        HEADER + "1,1,1,1,0.125,1\n0,2,2.0,0,2,0.25\n0,1,0,1,-1234.5,0.5\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(text):
    episodes, ids, facts = read(text)
    assert episodes.rewards.tolist() == [-1234.5, 2, 0.125] and episodes.lengths.tolist() == [2, 1]
    assert episodes.observations.tolist() == [[0], [2], [1]] and ids is None
    assert np.exp(episodes.log_probs) == pytest.approx([0.5, 0.25, 1]) and facts == read(CLEAN).facts


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", "-0.69"), "row 3, column 'prob': it holds -0.69.*log_prob=NAME"),
        (CLEAN.replace("prob", "log_prob"), "row 2, column 'log_prob': it holds 0.5.*at most 0"),
        (CLEAN.replace("0.25", "0"), "row 3, column 'prob'.*above 0"),
        (CLEAN.replace("0.25", "25"), "row 3, column 'prob'.*at most 1"),
        (
            "Title\n\n" + CLEAN.replace("\n1,0,1,1,0.125", "\n\n1,0,1,1,much"),
            "row 7, column 'reward': 'much'",
        ),
        (CLEAN.replace("0.125", ""), "row 4, column 'reward': it has no number"),
        (CLEAN.replace("0,1,2,0", "0,1,nan,0"), "row 3, column 'observation'"),
        (CLEAN.replace("0,1,2", "0,0,2"), "row 3, column 't'.*twice"),
        (CLEAN.replace("0,1,2", "0,2,2"), "row 3, column 't'.*lacks the step before"),
        (CLEAN + ",0,1,1,1,1\n", "row 5, column 'episode'"),
        (CLEAN + "2,0,1,1,0,5,1\n", "row 5 has 7 cells"),
        (CLEAN.replace("0.25", '"0,25"'), "decimal comma"),
        (HEADER + '0,0,0,0,"1,234",1\n', "'1,234' can be read in two ways"),
        (CLEAN.replace("reward", "profit"), "no column 'reward'; name it with --column reward=NAME"),
        (CLEAN.replace("prob", "reward"), "reward must be one column"),
        (CLEAN.replace("observation", "observation_0").replace("prob", "observation_2"), "without a gap"),
        (CLEAN.replace("prob", "terminated").replace("0.5", "1").replace("0.25", "0"), "row 2.*goes on"),
        (CLEAN.replace("prob", "next_obs").replace("0.5", "1").replace("0.25", "0"), "row 2.*another obs"),
        (HEADER, "no steps"),
        (HEADER.strip(), "no steps"),
        ("", "no header"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (b"PK\3\4", "not CSV"),
        (b"PAR1 cut short", "cannot be read as Parquet"),
    ],
)
def test_a_bad_log_is_refused_with_its_place(text, message):
    with pytest.raises(isac.InputError, match=message):
        read(text)


def test_options_settle_what_a_file_leaves_in_doubt():
    doubtful = HEADER + '0,0,0,0,"1,234",1\n'
    assert [read(doubtful, decimal=mark).episodes.rewards[0] for mark in ".,"] == [1234, 1.234]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").episodes.steps == 3
    text = "day,hour,x,y,u,profit,p\nmon,0,0.5,1,0.3,7,2.5\n"
    names = {
        "episode": ["day"],
        "t": ["hour"],
        "observation": ["y", "x"],
        "action": ["u"],
        "reward": ["profit"],
    }
    episodes, ids, facts = read(text, prob=["p"], **names)
    assert episodes.observations.tolist() == [[1, 0.5]] and ids == ["mon"]
    assert facts.action_space.type == "box" and episodes.log_probs[0] == math.log(2.5)  # A density.


def test_missing_probabilities_are_not_invented(caplog):
    log = {
        "episode": [0, 0],
        "t": [0, 1],
        "observation": [[1.5, 2], [3, 4]],
        "action": [0, 1],
        "reward": [1, 2],
    }
    isac.import_run(pa.table(log), name="none")
    assert steps("none")["log_prob"] == [None, None] and "2 of 2 steps have no probability" in caplog.text
    assert steps("none")["next_observation"] == [[3, 4], None]
    assert np.isnan(read(CLEAN.replace("0.25", "")).episodes.log_probs).tolist() == [False, True, False]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 2**32), st.sampled_from([(2, 9, 10), ("e2", "e9", "e10")]))
def test_the_order_of_rows_does_not_matter(seed, ids):
    rows = [
        f"{episode},{t},{t % 7},{t % 2},{length + t / 1024},0.5\n"
        for episode, length in zip(ids, (1, 3, 500), strict=True)
        for t in range(length)
    ]
    episodes, kept, _ = read(HEADER + "".join(random.Random(seed).sample(rows, len(rows))))
    assert episodes.rewards.tolist() == [float(row.split(",")[4]) for row in rows]
    assert episodes.lengths.tolist() == [1, 3, 500] and kept == list(map(str, ids))


def test_a_named_problem_gives_the_spaces_and_feeds_td():
    played = isac.collect("gridworld", name="played", episodes=30, workers=0)
    query = "select episode, t, observation, action, reward, log_prob, next_observation from steps"
    run = isac.import_run(isac.sql(query), name="log", problem="gridworld")
    for key in ("observation_space", "action_space", "time_limit", "starts"):
        assert run.record().description[key] == played.record().description[key]
    options = {"algorithm": "td", "ratios": "own", "workers": 0}
    learned = [isac.optimize("gridworld", source=name, **options).parameters for name in ("played", "log")]
    assert np.abs(learned[0]).max() > 0 and learned[0].tolist() == learned[1].tolist()
    Path("log.csv").write_text(CLEAN.replace("0,1,2,0", "0,1,2,9"))
    with pytest.raises(isac.InputError, match=r"row 3, column 'action'.*runs from 0 to 3"):
        isac.import_run("log.csv", name="other", problem="gridworld")


def test_a_discrete_log_answers_for_a_tabular_policy():
    """Every path of three steps, equally often. The next state is the action, and the reward s + 2a."""
    paths = list(itertools.product((0, 1), repeat=3)) * 20
    rows = [
        f"{episode},{t},{state},{action},{state + 2 * action},0.5\n"
        for episode, path in enumerate(paths)
        for t, (state, action) in enumerate(itertools.pairwise((0, *path)))
    ]
    Path("log.csv").write_text(HEADER + "".join(rows))
    run, logits = isac.import_run("log.csv"), [0, math.log(3)] * 2
    for estimator in ("is", "wpdis", "direct", None):
        [answer] = run.evaluate(logits, policy="tabular", estimator=estimator)
        assert answer["value"] == pytest.approx(2 * 0.75 + 3 * 2 * 0.75, rel=0.01), estimator


def test_an_import_that_fails_while_writing_leaves_nothing(store, monkeypatch):
    Path("log.csv").write_text(CLEAN)
    insert, calls = arrival.insert_rows, []

    def failing(*arguments):
        if calls:
            raise KeyboardInterrupt
        calls.append(insert(*arguments))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(arrival, "_STEPS_A_CHUNK", 1)
        patch.setattr(arrival, "insert_rows", failing)
        isac.import_run("log.csv", store=store)
    assert isac.runs(store=store) == []
    assert len(isac.import_run("log.csv", store=store).episodes()) == 2


class _Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_rllib_columns_are_read_in_order_and_pickles_never():
    def record(folder, observations):
        Path(folder, "run-1").mkdir(parents=True)
        table = pa.table(
            {
                "eps_id": ["z", "a", "z"],
                "obs": observations[:3],
                "new_obs": observations[2:],
                "actions": pa.array([0, 1, 1], pa.int32()),
                "rewards": [1.0, 2.0, 3.0],
                "terminateds": [False, False, True],
                "truncateds": [False, False, False],
                "action_logp": pa.array([-0.5, -1, -2], pa.float32()),
            }
        )
        for i, part in enumerate((table[:2], table[2:])):
            pq.write_table(part, f"{folder}/run-1/{i}.parquet")

    record("plain", [[0.5], [1.5], [2.5], [3.5], [4.5]])
    rows = isac.import_run("plain").episodes()
    assert rows.select(["log_id", "total_reward", "terminated"]).to_pydict() == {
        "log_id": ["z", "a"],
        "total_reward": [4, 2],
        "terminated": [True, False],
    }
    assert steps("plain")["next_observation"] == [[2.5], [4.5], [3.5]]
    record("packed", [base64.b64encode(pickle.dumps(_Trap())).decode()] * 5)
    with pytest.raises(isac.InputError, match=r"output_compress_columns=\[\]"):
        isac.import_run("packed")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("form", ["hdf5", "hdf5 with T infos", "arrow"])
def test_minari_infos_belong_to_the_action_before(form):
    discrete = json.dumps({"type": "Discrete", "dtype": "int64", "start": 0, "n": 9})
    metadata = {"total_episodes": 1, "total_steps": 2, "data_format": form.split()[0]}
    metadata |= {"observation_space": discrete, "action_space": discrete}
    metadata["env_spec"] = json.dumps({"entry_point": "trap:Env", "max_episode_steps": 2})
    Path("set/data/0").mkdir(parents=True)
    Path("set/data/metadata.json").write_text(json.dumps(metadata))
    Path("trap.py").write_text("open('imported', 'w')")
    short = {
        "actions": [1, 2],
        "rewards": [3.0, 4.0],
        "terminations": [False] * 2,
        "truncations": [False, True],
    }
    log_probs = [math.nan, -1.0, -2.0]
    if form == "arrow":
        columns = {name: [*values, values[0]] for name, values in short.items()}
        columns |= {"observations": [5, 6, 7], "infos": [{"action_logp": x} for x in log_probs]}
        pyarrow.feather.write_feather(pa.table(columns), "set/data/0/part-0.arrow")
    else:
        with h5py.File("set/data/main_data.hdf5", "w") as file:
            arrays = short | {"observations": [5, 6, 7], "infos/action_logp": log_probs["T" in form :]}
            file.create_group("episode_0").update(arrays)
    run = isac.import_run("set")
    found = steps("set")
    assert [found[name] for name in ("action", "log_prob", "next_observation")] == [[1, 2], [-1, -2], [6, 7]]
    assert run.record().description["time_limit"] == 2 and run.episodes()["truncated"].to_pylist() == [True]
    assert not Path("imported").exists()
