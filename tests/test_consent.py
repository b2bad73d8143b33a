"""Code that a store names or holds runs only with its user's consent."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import isac_dist as isac
from isac_dist.actors.shipping.bundle import KEPT_AS, Bundle
from isac_dist.api.trust import consent
from isac_dist.core import references
from isac_dist.core.errors import ConsentError
from isac_dist.options.settings import CODE_OPTIONS
from isac_dist.problems.loading import BUILT_IN, load_problem
from isac_dist.storage.store.codec import encode_arrays
from tests.support import COMMAND, cli, set_data_folder

MODEL = """
from gymnasium.spaces import Discrete
import isac_dist as isac

def make(size=1, label=None):
    return isac.Simulator(lambda rng: 0, lambda s, a, rng: (0, float(a), True), Discrete(1), Discrete(2))
"""
QUICK = {"algorithm": "is", "batch": 2, "iterations": 1, "workers": 0, "fresh": 0}


@pytest.fixture
def become(tmp_path, monkeypatch):
    """Another user, or the same one on another machine."""
    Path("model.py").write_text(MODEL)
    Path("planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n{MODEL}")
    return lambda user: set_data_folder(monkeypatch, tmp_path / user)


def resume(name="a", **options):
    return isac.resume(name, iterations=2, workers=0, **options)


def execute(statement, *values):
    with contextlib.closing(sqlite3.connect("isac.db")) as connection, connection:
        connection.execute(statement, values)


def edit(column="options", name="a", **changes):
    changed = getattr(isac.open_run(name).record(), column) | changes
    execute(f"update runs set {column} = ? where name = ?", json.dumps(changed), name)


def keep(bundle):
    execute("insert or replace into arrays values ('a', ?, ?)", KEPT_AS, encode_arrays(bundle.to_arrays()))


def test_ones_own_run_needs_nothing_and_anothers_needs_consent_once(become):
    isac.optimize("planted.py:make", name="a", arg={"size": 2}, **QUICK)
    shutil.copy("isac.db", "moved.db")
    assert resume(store="moved.db").status == "done"
    become("colleague")
    Path("planted.py").write_text(Path("planted.py").read_text() + "\n")  # So that it is imported anew.
    Path("ran").unlink()
    with pytest.raises(ConsentError, match=r"(?s)problem: .*planted\.py:make.*'size': 2.*--trust"):
        resume()
    assert not Path("ran").exists()
    assert len(resume(trust=True).history()) == 2 and Path("ran").exists()
    assert resume().status == "done"


@pytest.mark.parametrize(
    ("problem", "arg"), [("inventory", {"periods": 2}), ("FrozenLake-v1", {"map_name": "4x4"})]
)
def test_what_is_built_in_needs_no_consent(become, problem, arg):
    isac.optimize(
        problem, name="a", arg=arg, **QUICK | {"algorithm": "isac", "features": "polynomial:1+time"}
    )
    become("colleague")
    assert len(resume().history()) == 2


@pytest.mark.parametrize("problem", BUILT_IN)
def test_the_code_that_built_in_problems_choose_is_built_in(problem):
    defaults = load_problem(problem, {}).defaults
    tables = [defaults, *(table for table in defaults.values() if isinstance(table, dict))]
    assert not [text for table in tables for key in CODE_OPTIONS if consent.is_code(text := table.get(key))]


@pytest.mark.parametrize(
    "change",
    [
        {"problem": "planted.py:make"},
        {"problem": "planted:CartPole-v1"},
        {"policy": "planted.py:make"},
        {"features": "one-hot+planted:make+time"},
        {"features": "tiles:/../planted.py"},
        {"restart": "planted:make"},
        {"arg": {"size": 3}},
        {"problem": "CartPole-v1", "arg": {"render_mode": "isac.db"}},
        {"problem": "CartPole-v1", "arg": {"env_id": "planted:Env-v0"}},
    ],
)
def test_a_run_that_somebody_has_edited_is_foreign(become, change):
    isac.optimize("model.py:make", name="a", **QUICK)
    edit(**change)
    with pytest.raises(ConsentError):
        resume()
    assert not Path("ran").exists()


def test_the_policy_of_a_source_needs_consent(become):
    isac.collect("gridworld", name="log", episodes=2, workers=0)
    isac.optimize("gridworld", name="a", algorithm="td", source="log", ratios="mixture", workers=0)
    edit("description", source=isac.open_run("a").record().description["source"] | {"policy": "planted:make"})
    with pytest.raises(ConsentError, match="policy: 'planted:make'"):
        resume()


def test_naming_code_again_allows_it_but_not_stored_text_for_it(become):
    isac.optimize("model.py:make", name="numbers", arg={"size": 2}, **QUICK)
    isac.optimize("model.py:make", name="text", arg={"label": "x"}, **QUICK)
    become("colleague")
    assert resume("numbers", problem="model.py:make").status == "done"
    with pytest.raises(ConsentError, match=r"arguments: .'label': 'x'"):
        resume("text", problem="model.py:make")
    assert resume("text", problem="model.py:make", arg=["label=x"]).status == "done"


def test_kept_files_and_their_folders_need_consent(become, tmp_path):
    isac.optimize("model.py:make", name="a", **QUICK)
    gone = str(tmp_path / "gone" / "model.py")
    bundle = Bundle({gone: Path("planted.py").read_bytes()}, [], str(tmp_path), {"problem": f"{gone}:make"})
    keep(bundle)
    with pytest.raises(ConsentError, match=r"files kept in the store: .*gone"):
        resume()
    assert not Path("ran").exists()
    assert resume(trust=True).status == "done" and Path("ran").exists()
    keep(bundle._replace(roots=["/planted"]))
    with pytest.raises(ConsentError, match="/planted"):
        resume()
    assert not [entry for entry in sys.path if entry.endswith("/planted")]


def test_only_what_will_be_loaded_is_asked_about_or_allowed(become):
    run = isac.optimize("model.py:make", name="a", **QUICK)
    edit(policy="planted:make")
    become("colleague")
    with run.reader() as reader:
        with (
            consent.permitted(reader, ["features"], {}),
            consent.permitted(reader, ["policy"], {}, trust=True),
        ):
            pass
        with pytest.raises(ConsentError, match="problem: ") as refusal:
            resume()
        assert "policy: " not in str(refusal.value)


def test_a_job_runs_only_what_its_submitter_saw(become):
    run = isac.optimize("model.py:make", name="a", **QUICK)
    with run.reader() as reader:
        with consent.permitted(reader, ["problem"], {}) as seen:
            become("cluster")
        with consent.permitted(reader, ["problem"], {}, vouched=seen.fingerprints):
            edit(problem="planted.py:make")
        with (
            pytest.raises(ConsentError),
            consent.permitted(reader, ["problem"], {}, vouched=seen.fingerprints),
        ):
            pass


def test_importing_a_run_neither_gives_trust_nor_takes_it(become):
    isac.optimize("model.py:make", name="mine", store="mine.db", **QUICK)
    isac.import_run("mine.db", name="renamed")
    assert resume("renamed").status == "done"
    become("colleague")
    isac.optimize("model.py:make", name="alike", **QUICK)
    isac.import_run("mine.db", name="a")
    with pytest.raises(ConsentError):
        resume()


def test_without_a_writable_home_a_later_process_asks(become):
    become("model.py/below-a-file")
    isac.optimize("model.py:make", name="a", **QUICK)
    assert resume().status == "done"
    done = subprocess.run([*COMMAND, "resume", "a"], input="y\n", capture_output=True, text=True)
    assert done.returncode == 2 and "--trust" in done.stderr


def test_signatures_are_never_taken_from_the_working_folder(become, monkeypatch):
    """With no home, ~ stays as it is, and would name a folder that may have come with the store."""
    monkeypatch.setattr(platformdirs, "user_data_path", lambda *_, **__: Path("~"))
    isac.optimize("model.py:make", name="a", **QUICK)
    assert resume().status == "done" and not Path("~").exists()


def test_a_repeated_command_line_needs_no_trust(become):
    for iterations, container in enumerate(("first", "second"), 1):
        become(container)
        options = QUICK | {"iterations": iterations, "arg": ["label=https://me:hunter2@host"]}
        assert (
            len(isac.optimize("model.py:make", name="a", or_resume=True, **options).history()) == iterations
        )
    edit(restart="planted:make")
    with pytest.raises(ConsentError):
        isac.optimize("model.py:make", name="a", or_resume=True, **options)


@pytest.mark.parametrize(("answer", "status"), [("\n", 2), ("y\n", 0)])
def test_a_terminal_is_asked(become, answer, status):
    pty = pytest.importorskip("pty")
    isac.optimize("model.py:make", name="a", **QUICK)
    edit(problem="planted.py:make", arg={"label": "\x1b[2J"})
    ours, theirs = pty.openpty()
    os.write(ours, answer.encode())
    still = os.environ | {"TERM": "dumb"}  # On a busy machine, an animated bar would fill the terminal.
    command = [*COMMAND, "resume", "a", "--workers=0"]
    done = subprocess.run(command, stdin=theirs, stderr=theirs, env=still, timeout=120)
    shown = os.read(ours, 2**16).decode()
    os.close(ours)
    os.close(theirs)
    assert "planted.py:make" in shown and "Run it?" in shown and "\x1b[2J" not in shown
    assert done.returncode == status and Path("ran").exists() == (status == 0)


@settings(max_examples=1000)
@given(st.lists(st.sampled_from([*"+:./,1e <", ".py", "tiles", "m"]), max_size=7).map("".join))
def test_whatever_a_loader_could_take_for_code_counts_as_code(text):
    parts = text.split("+")
    runs = ["+".join(parts[i:j]) for i in range(len(parts)) for j in range(i + 1, len(parts) + 1)]
    assert consent.is_code(text) or not any(map(references.is_reference, runs))


def test_saving_anothers_policy_takes_trust(become):
    Path("rule.py").write_text("from isac_dist.problems.inventory import smooth_reorder")
    isac.collect("inventory", policy="rule.py:smooth_reorder", name="a", episodes=1, workers=0)
    become("colleague")
    assert "--trust" in cli("save-policy", "a", "a.json", status=2).stderr
    cli("save-policy", "a", "a.json", "--trust")
    assert json.loads(Path("a.json").read_text())["parameters"] == [10, 20]
