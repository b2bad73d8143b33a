"""Logs as people have them: without ids, steps or observations, with text and dates, and in JSON Lines."""

import datetime
import gzip
import json
import math
import random
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import isac_dist as isac
from isac_dist.storage.exchange import columnar, files
from isac_dist.storage.exchange.assemble import assemble
from isac_dist.storage.exchange.roles import Hints
from tests.support import cli

OFFERS = "weather,offer,reward,prob\nsun,tea,1,0.5\nrain,soup,4,0.5\nsun,soup,2,0.5\nrain,tea,3,0.5\n"


def read(text, name="log.csv", categories=(), one_step=False, **renamed):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return assemble(files.read_log(Path(name), Hints(renamed, dict(categories))), one_step=one_step)


def rewards_by_episode(text, **options):
    episodes = read(text, **options).episodes
    return [episodes.part(i, i + 1).rewards.tolist() for i in range(len(episodes))]


def test_a_row_a_decision_is_imported_on_request_and_evaluated():
    Path("log.csv").write_text(OFFERS + OFFERS.partition("\n")[2] * 49)
    words = "import", "log.csv", "--column", "observation=weather", "--column", "action=offer"
    assert "--one-step" in cli(*words, status=2).stderr
    done = cli(*words, "--one-step", "--json")
    assert "0 = 'rain', 1 = 'sun'" in done.stderr and "0 = 'soup', 1 = 'tea'" in done.stderr
    assert json.loads(done.stdout)["categories"][1] == {
        "role": "action",
        "entry": 0,
        "column": "offer",
        "values": ["soup", "tea"],
    }
    [answer] = isac.evaluate("log", [math.log(3), 0, 0, 0], policy="tabular", estimator="is")
    assert answer["value"] == pytest.approx((0.75 * 4 + 0.25 * 3 + 0.5 * 2 + 0.5 * 1) / 2)


@pytest.mark.parametrize(
    ("header", "marks"),
    [
        ("done", "0 1 1 0 0 1"),
        ("done", "False True True False False False"),
        ("terminated,truncated", "0,0 0,1 1,0 , , 1,"),
        ("t", "0 1 0 0 1 2"),
        ("step", "1 2 1 1 2 3"),
        ("step,done", "0,0 1,1 2,1 3,0 4,0 5,1"),
        ("time,done", "0.5,0 2.5,1 0.1,1 1,0 2,0 7,1"),
        ("episode", "b b a c c c"),
    ],
)
def test_episodes_are_found_however_they_are_marked(header, marks):
    rows = [f"0,{reward},{mark}\n" for reward, mark in enumerate(marks.split())]
    assert rewards_by_episode(f"action,reward,{header}\n" + "".join(rows)) == [[0, 1], [2], [3, 4, 5]]


def test_rows_after_the_last_flag_are_an_unfinished_episode():
    episodes = read("action,reward,done\n0,1,0\n0,1,1\n0,1,0\n").episodes
    assert episodes.terminated.tolist() == [True, False] and not episodes.truncated.any()


@pytest.mark.parametrize(
    ("header", "marks"),
    [("note", "a b c"), ("done", "0 0 0"), ("step", "0 1 2"), ("t", "1700000009 1700000001 1700000001")],
)
def test_rows_that_show_no_episodes_are_ambiguous(header, marks):
    Path("log.csv").write_text(f"action,reward,{header}\n" + "".join(f"0,1,{m}\n" for m in marks.split()))
    with pytest.raises(isac.InputError, match=r"--one-step \(in Python, one_step=True\)"):
        isac.import_run("log.csv")
    assert isac.import_run("log.csv", one_step=True).episodes()["length"].to_pylist() == [1, 1, 1]


def test_one_step_does_not_cut_up_episodes_that_have_ids():
    log = {"episode": [7, 7], "action": [0, 1], "reward": [1, 2]}
    with pytest.raises(isac.InputError, match=r"episode 7 .* several steps"):
        isac.import_run(log, name="log", one_step=True)
    assert len(isac.import_run(log, name="log", one_step=True, columns={"episode": None}).episodes()) == 2


def test_a_log_without_observations_has_one_state(caplog):
    log = {"arm": ["a", "b"] * 50, "reward": [1, 5] * 50, "prob": [0.5] * 100, "age": [30] * 100}
    run = isac.import_run(log, name="log", one_step=True, columns={"action": "arm"})
    assert "has no observation" in caplog.text and "age" in caplog.text
    [answer] = run.evaluate([0, math.log(3)], policy="tabular")
    assert answer["value"] == pytest.approx(0.25 * 1 + 0.75 * 5)
    with pytest.raises(isac.InputError, match="no column 'observation'"):
        isac.import_run({"action": [0], "reward": [1]}, name="b", one_step=True, problem="gridworld")


@pytest.mark.parametrize(
    "times",
    [
        ("2023-12-31", "2024-01-02", "2024-02-01"),
        ("2024-01-01T12:00:00+05:00", "2024-01-01T08:00:00Z", "2024-01-01 04:00:00.5-04:00"),
        ("31/12/2023", "2/1/2024", "1/2/2024"),
        ("12/31/2023", "1/2/2024", "2/1/2024"),
        ("31.12.2023 9:05", "31.12.2023 10:00", "01.01.2024 00:00"),
        ("1/13/2024 12:10 AM", "1/13/2024 11:00 AM", "1/13/2024 1:00:30 PM"),
        ("31-Dec-2023", "2-Jan-2024", "1-Feb-2024"),
        ("2023-12", "2024-01", "2024-02"),
        ("20231231", "20240102", "20240201"),
        ("999999999.5", "1700000000", "1700000001"),
    ],
)
@pytest.mark.parametrize("name", ["t", "Timestamp"])
def test_a_date_puts_the_steps_in_order(times, name):
    rows = "".join(f"{e},{times[i]},0,{i}\n" for e, i in ("a2", "b1", "a0", "a1", "b0") for i in [int(i)])
    assert rewards_by_episode(f"episode,{name},action,reward\n{rows}") == [[0, 1, 2], [0, 1]]


def test_a_date_and_a_time_of_day_count_together():
    rows = "0,2024-01-02,0:10,0,2\n0,2024-01-01,23:50,0,1\n0,2024-01-01,9:00,0,0\n"
    assert rewards_by_episode(f"episode,date,time,action,reward\n{rows}") == [[0, 1, 2]]


@pytest.mark.parametrize("kind", [pa.date32(), pa.timestamp("ns", "Europe/Paris"), pa.string()])
def test_a_table_may_hold_dates_as_such(kind):
    days = pa.array([datetime.date(2024, 1, day) for day in (9, 2, 30)]).cast(kind)
    table = pa.table({"episode": [0] * 3, "t": days, "action": [0] * 3, "reward": [1, 0, 2]})
    assert assemble(columnar.read_table(table, Hints(), "it")).episodes.rewards.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (("01/02/2024", "02/01/2024"), "row 2, column 't': '01/02/2024' can be read in two ways"),
        (("2024-01-01", "2024-01-01"), "row 3, column 't': episode 0 has two steps at that time"),
        (("2024-01-01", "soon"), "row 3, column 't': 'soon' is not a date"),
        (("2024-01-01", ""), "row 3, column 't': every step needs a time"),
        (("2024-01-01T00:00Z", "2024-01-02"), "row 3.*no time zone"),
        (("23:50", "00:10"), "row 2.*'23:50' is not a date"),
        (("0.5", "1.5"), "--column time=t"),
    ],
)
def test_times_that_give_no_sure_order_are_refused(times, message):
    text = "episode,t,action,reward\n" + "".join(f"0,{time},0,{i}\n" for i, time in enumerate(times))
    with pytest.raises(isac.InputError, match=message):
        read(text)
    assert rewards_by_episode(text, t=[]) == [[0, 1]]


def test_flags_need_their_rows_in_order_of_time():
    with pytest.raises(isac.InputError, match="row 4, column 'date': it is not after the row before"):
        read("date,action,reward,done\n2024-01-03,0,1,1\n2024-01-02,0,1,0\n2024-01-01,0,1,0\n")


@given(st.lists(st.text("aAbZé ,-", min_size=2).map("x{}".format), min_size=1, max_size=8), st.integers())
def test_categories_decode_to_their_text_whatever_the_order_of_rows(texts, seed):
    def imported(texts):
        table = pa.table({"action": pa.array(texts).dictionary_encode(), "reward": [0] * len(texts)})
        return assemble(columnar.read_table(table, Hints(), "it"), one_step=True)

    episodes, _, facts = imported(texts)
    assert [facts.categories[0].values[number] for number in episodes.actions[:, 0]] == texts
    assert imported(random.Random(seed).sample(texts, len(texts))).facts == facts


def test_words_that_elsewhere_mean_numbers_stay_text_among_text():
    episodes, _, facts = read("state,action,reward\nnone,N,1\nlow,S,1\nNA,E,1\n", one_step=True)
    assert [category.values for category in facts.categories] == [["NA", "low", "none"], ["E", "N", "S"]]
    assert episodes.observations.tolist() == [[2], [1], [0]]


def test_a_next_observation_shares_the_numbers():
    episodes, _, facts = read("state,action,reward,next_state,done\nok,0,1,worn,0\nworn,0,1,broken,1\n")
    assert facts.categories[0].values == ["broken", "ok", "worn"]
    assert episodes.observations.tolist() == [[1], [2]] and episodes.last_observations.tolist() == [[0]]


def test_text_among_numbers_is_a_slip_unless_it_is_listed():
    text = "state,action,reward\n1,0,1\n3+,0,1\n2,0,1\n"
    with pytest.raises(isac.InputError, match=r"row 3, column 'state': '3\+' is not a number.*--categories"):
        read(text, one_step=True)
    episodes, _, facts = read(text, one_step=True, categories={"state": ["0", "1", "2", "3+", "never"]})
    assert episodes.observations.tolist() == [[1], [3], [2]] and facts.observation_space.high == [4]
    with pytest.raises(isac.InputError, match=r"row 3.*not among its --categories"):
        read(text, one_step=True, categories={"observation": ["1", "2"]})
    with pytest.raises(isac.InputError, match="row 3, column 'action': it is empty"):
        read("action,reward\nbuy,1\n,2\n", one_step=True)


@pytest.mark.parametrize("slip", ["Ann", "ann.", "ann ", "ａnn"])
@pytest.mark.parametrize("role", ["episode", "action"])
def test_texts_that_look_alike_are_kept_apart_and_mentioned(role, slip, caplog):
    table = pa.table({"episode": [0, 1, 2], "action": [0] * 3, "reward": [0] * 3, role: ["ann", "bob", slip]})
    episodes = assemble(columnar.read_table(table, Hints(), "it")).episodes
    assert len(episodes) == 3 and len(set(episodes.actions[:, 0])) == (3 if role == "action" else 1)
    assert "look alike, but are kept apart" in caplog.text and repr(slip) in caplog.text


def test_a_row_of_totals_is_no_decision():
    with pytest.raises(isac.InputError, match="row 4, column 'action': 'Total' looks like a row of totals"):
        read("action,reward\nbuy,1\nsell,2\nTotal,3\n", one_step=True)


def test_text_for_a_named_problem_needs_its_order():
    log = {"observation": [0, 1], "action": ["up", "down"], "reward": [0, 0]}
    with pytest.raises(isac.InputError, match="--categories action="):
        isac.import_run(log, name="log", one_step=True, problem="gridworld")
    isac.import_run(
        log, name="log", one_step=True, problem="gridworld", categories="action=up,right,down,left"
    )
    assert isac.sql("select action from steps")[0].to_pylist() == [0, 2]


def test_categories_beside_amounts_are_kept_through_every_export(store):
    seen = [{"size": [0.5, 2], "sky": "sun"}, {"size": [1.5, 3], "sky": "rain"}]
    log = {"observation": seen, "action": [["b", "x"], ["a", "x"]], "reward": [1, 2]}
    description = isac.import_run(log, name="log", one_step=True, store=store).record().description
    assert [part["type"] for part in description["observation_space"]["parts"]] == ["box", "box", "discrete"]
    assert [(c["column"], c["entry"], c["values"]) for c in description["categories"]] == [
        ("observation.sky", 2, ["rain", "sun"]),
        ("action.0", 0, ["a", "b"]),
        ("action.1", 1, ["x"]),
    ]
    for path in ("out.csv", "out.parquet", "out-v0", "out.db"):
        isac.export_run("log", path, store=store)
        run = isac.import_run(path, name=path, store=store, run="log" if path == "out.db" else None)
        assert run.record().description == description


def test_logs_that_number_their_text_differently_are_not_pooled():
    for name, actions in (("a", ["buy", "hold"]), ("b", ["hold", "sell"])):
        isac.import_run({"action": actions, "reward": [1, 2], "prob": [0.5] * 2}, name=name, one_step=True)
    with pytest.raises(isac.InputError, match="numbers its text in its own way"):
        isac.evaluate(["a", "b"], [0, 0], policy="tabular")


STEPS = [
    {"episode": "2024-01-01", "t": 1, "obs": [0.5, 1], "action": "sell", "reward": 2.5, "note": [1]},
    {
        "episode": "2024-01-01",
        "t": 0,
        "obs": [1, 2],
        "action": "buy",
        "reward": "-1",
        "prob": 0.5,
        "note": "x",
    },
]
LINES = "".join(json.dumps(step) + "\n" for step in STEPS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.jsonl", LINES),
        ("log.txt", "\ufeff\n" + LINES.replace("\n", "\r\n\r\n").rstrip()),
        ("log.json", json.dumps(STEPS, indent=1)),
        ("log.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
    ],
)
def test_json_lines_are_read(name, content):
    episodes, ids, _ = read(content, name)
    assert ids == ["2024-01-01"] and episodes.rewards.tolist() == [-1, 2.5]
    assert episodes.observations.tolist() == [[1, 2], [0.5, 1]] and episodes.actions.tolist() == [[0], [1]]
    assert episodes.log_probs[0] == math.log(0.5) and math.isnan(episodes.log_probs[1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES[:-9], "line 2 is not JSON"),
        (LINES + "\n7\n", "line 4 is not an object"),
        ("\n" + LINES.replace('"-1"', "null"), "line 3, column 'reward': it has no number"),
        (LINES.replace("[1, 2]", "[1]"), "line 2, column 'obs': it holds 1 numbers"),
        (LINES.replace("sell", "é").encode("latin-1"), "not utf-8 text"),
        (LINES.replace("2024-01-01", "", 1), "line 1, column 'episode': it is empty"),
        ("", "no steps"),
    ],
)
def test_bad_json_lines_are_refused_with_their_place(content, message):
    with pytest.raises(isac.InputError, match=message):
        read(content, "log.jsonl")
