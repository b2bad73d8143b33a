"""What the commands print, and their exit statuses."""

import csv
import importlib.metadata
import subprocess
import sys
from pathlib import Path

import pytest

import isac_dist as isac
from tests.support import COMMAND, cli, cli_json


def test_run_show_runs_and_sql():
    assert cli_json("runs") == []
    words = "run", "queue", "--name", "[b]x", "--algorithm", "isac", "--initial", 60, "--iterations", 3
    done = cli(*words, "--workers", 0, "--arg", "price=35", "--fresh", 0)
    assert "cost 3561.37 at [36.3348]" in done.stdout and "[b]x: done" in done.stdout and "±" in done.stderr
    shown = cli_json("show", "[b]x")
    assert shown.keys() >= {"name", "status", "parameters", "value", "failures", "history"}
    assert [(row["iteration"], row["episodes"]) for row in shown["history"]] == [(1, 100), (2, 200), (3, 300)]
    assert shown["parameters"] == shown["history"][-1]["parameters"] and shown["history"][0]["estimate"] < 0
    assert "[b]x" in cli("runs").stdout and "cost" in cli("show", "[b]x").stdout
    query = "select sum(length) n, 'nan'::double x from episodes"
    assert cli_json("sql", query) == [{"n": shown["history"][-1]["steps"], "x": None}]
    assert cli_json("sql", "select * from steps where false") == []
    assert "isac resume" in cli(*words, status=2).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("run", "queu"), "Did you mean 'queue'"),
        (("run", "queue", "--batch", "many"), "--batch"),
        (("show", "a", "--store", "gone.db"), "no store"),
    ],
)
def test_bad_input_exits_with_2(words, message):
    assert message in cli(*words, status=2).stderr


def test_reading_a_store_loads_no_simulator():
    isac.optimize("CartPole-v1", name="a", iterations=1, workers=0)
    script = (
        "import sys, isac_dist as isac; isac.runs(); isac.open_run('a').history(); isac.sql('from steps');"
        "isac.export_run('a', 'a-v0'); isac.import_run('a-v0'); isac.prune('a');"
        "print({'gymnasium', 'ray', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_sql_prints_csv_in_which_text_stays_text():
    isac.collect("queue", name="=a", episodes=1, workers=0)
    query = "select run, -1.5 \"x,y\", [1, 2] l, null n, date '2020-01-02' d from steps limit 1"
    assert list(csv.reader(cli("sql", query, "--csv").stdout.splitlines())) == [
        ["run", "x,y", "l", "n", "d"],
        ["'=a", "-1.5", "[1,2]", "", "2020-01-02"],
    ]


def test_episodes_import_and_delete():
    Path("log.csv").write_text("episode,t,observation,action,gain\n0,0,0,1,5\n1,0,1,0,7\n1,1,2,0,1\n")
    assert cli_json("import", "log.csv", "--column", "reward=gain")["steps"] == 3
    assert [
        row["total_reward"] for row in cli_json("episodes", "log", "--sort", "reward", "--descending")
    ] == [8, 5]
    lines = [line.split() for line in cli("episodes", "log", "--episode", 1).stdout.splitlines()]
    assert lines[:2] == [
        ["t", "observation", "action", "reward", "next_observation"],
        ["0", "1", "0", "7", "2"],
    ]
    for answer, status, left in (("", 2, 1), ("n\n", 1, 1), ("y\n", 0, 0)):
        done = subprocess.run([*COMMAND, "delete", "log"], input=answer, text=True, capture_output=True)
        assert (done.returncode, len(isac.runs())) == (status, left) and "2 episodes" in done.stderr


def test_a_result_prints_in_any_encoding(monkeypatch):
    isac.collect("queue", name="a", episodes=30, workers=0)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert r"\xb1" in cli("show", "a").stdout


def test_it_names_its_version():
    assert cli("--version").stdout.split() == ["isac-dist", importlib.metadata.version("isac-dist")]
