"""What the commands print, and their exit statuses."""

import subprocess
import sys

import pytest

import isac_dist as isac
from tests.support import cli, cli_json


def test_run_show_runs_and_sql():
    assert cli_json("runs") == []
    words = "run", "queue", "--name", "[b]x", "--algorithm", "isac", "--initial", 60, "--iterations", 3
    done = cli(*words, "--workers", 0, "--arg", "price=35")
    assert "cost 3561.37 at [36.3348]" in done.stdout and "[b]x: done" in done.stdout and "ESS" in done.stderr
    shown = cli_json("show", "[b]x")
    assert list(shown)[:4] == ["name", "status", "parameters", "history"]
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
        "print({'gymnasium', 'ray', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
