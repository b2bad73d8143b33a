"""A password reaches the simulator, and nothing else."""

import traceback
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import isac_dist as isac
from isac_dist.core import passwords
from isac_dist.core.literals import to_json
from tests.support import cli

SECRET = "hunter2"
DSN = f"postgresql://sim:{SECRET}@host/db"
MODEL = """
from gymnasium.spaces import Discrete
import isac_dist as isac

def make(dsn, fail=False):
    word = dsn.split(":")[2].split("@")[0]
    if fail == "early":
        raise OSError(f"{word} is refused")

    def step(state, action, rng):
        if fail:
            raise OSError(f"{word} is refused by {dsn}")
        return 0, float(len(word)), True

    return isac.Simulator(lambda rng: 0, step, Discrete(1), Discrete(2))
"""
QUICK = {"name": "a", "algorithm": "is", "batch": 2, "iterations": 1, "workers": 0, "fresh": 0}


@pytest.fixture(autouse=True)
def model(in_empty_folder):
    Path("model.py").write_text(MODEL)


def leaks():
    files = [file for file in Path().rglob("*") if file.is_file()]
    return [file for file in files if SECRET.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("value", "hidden"),
    [
        (DSN, "postgresql://sim:***@host/db"),
        ("sim:x@tcp(host:3306)/db", "sim:***@tcp(host:3306)/db"),
        ("jdbc:mysql://sim:x@host/db", "jdbc:mysql://sim:***@host/db"),
        ("redis://:p@ss/w#rd@host:6379/0", "redis://:***@host:6379/0"),
        ("https://host/a?user=me&password=x&b=1", "https://host/a?user=me&password=***&b=1"),
        (r"host=db password = 'a b\' c' user=me", "host=db password = *** user=me"),
        ("Server=db;PWD={a;b c};Uid=me", "Server=db;PWD=***;Uid=me"),
        ('{"password": "x", "ssl": true}', '{"password": ***, "ssl": true}'),
        (to_json({"db": {"password": "x"}}), to_json({"db": {"password": "***"}})),
        (Path(DSN), Path("postgresql:/sim:***@host/db")),
        ({"db_password": 1234, "api_key": "k"}, {"db_password": "***", "api_key": "***"}),
        ([({"db": {"Password": "x", "port": 1}},)], [({"db": {"Password": "***", "port": 1}},)]),
    ],
)
def test_passwords_are_hidden_wherever_they_stand(value, hidden):
    assert passwords.hide(value) == hidden == passwords.hide(hidden)


def test_other_text_stays_as_it_is():
    plain = ["http://host:8265/a?to=me@home", "postgresql://me@host:5432/db", "C:/a/b.py:f", "12:30@home"]
    plain.append({"token": 3, "secret": 7, "password_file": "a.txt", "password": None, "stop_token": "."})
    assert passwords.hide(plain) == plain and not passwords.find(plain)


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126), max_size=20))
def test_any_password_in_a_url_is_hidden(rest):
    assert passwords.hide(f"mysql://me:x{rest}@host/db") == "mysql://me:***@host/db"


def test_the_simulator_has_it_and_resume_needs_it_again(monkeypatch):
    isac.optimize("model.py:make", arg={"dsn": DSN}, **QUICK)
    with pytest.raises(isac.InputError, match=r"'dsn' again.*sim:\*\*\*@host.*ISAC_ARG_DSN"):
        isac.resume("a", iterations=2, workers=0)
    for other in ({"dsn": DSN.replace("host", "other")}, {"dsn": DSN, "fail": True}):
        with pytest.raises(isac.InputError, match="arg is fixed when a run starts"):
            isac.resume("a", iterations=2, workers=0, arg=other)
    isac.resume("a", iterations=2, workers=0, arg=[f"dsn={DSN}"])
    monkeypatch.setenv("ISAC_ARG_DSN", DSN)
    run = isac.resume("a", iterations=3, workers=0)
    assert run.episodes()["total_reward"].to_pylist() == [len(SECRET)] * 6
    isac.report("a")
    isac.export_run("a", "a.parquet")
    assert run.options["arg"] == {"dsn": "postgresql://sim:***@host/db"} and not leaks()


@pytest.mark.parametrize("fail", ["early", True])
def test_the_simulators_own_exceptions_do_not_show_it(fail):
    with pytest.raises(isac.IsacError, match=r"\*\*\* is refused") as failure:
        isac.optimize("model.py:make", arg={"dsn": DSN, "fail": fail}, **QUICK)
    assert SECRET not in "".join(traceback.format_exception(failure.value)) + repr(failure.value)
    assert not leaks()


@pytest.mark.parametrize(
    "option", ["name", "problem", "policy", "source", "seed", "config", "initial", "arg"]
)
def test_a_url_in_the_wrong_place_is_refused_and_not_echoed(option):
    url = "postgresql://sim:never-given@host/db"
    with pytest.raises(isac.InputError) as refusal:
        isac.optimize(**QUICK | {"problem": "queue", option: url})
    assert "never" not in str(refusal.value) and not Path("isac.db").exists()


def test_the_parser_does_not_echo_it_either():
    assert "sim:***@host" in cli("runs", DSN, status=2).stderr
