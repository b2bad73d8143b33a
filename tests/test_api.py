"""The public API is typed and explained, and its options are those of the CLI and of TOML."""

import dataclasses
import inspect
import pydoc
import subprocess
import sys
import typing
from pathlib import Path

import pytest
import typer

import isac_dist as isac
from isac_dist.cli import app
from isac_dist.core.batches import Plan
from isac_dist.learners.base import Diagnostics, Learner
from isac_dist.learners.catalogue import ALGORITHMS, Algorithm
from isac_dist.learners.loop import LearningLoop
from isac_dist.options import keywords, settings
from isac_dist.options.definitions import options_in
from tests.support import setting

GROUPS = {
    "run": (isac.optimize, isac.OptimizeOptions),
    "resume": (isac.resume, isac.ResumeOptions),
    "collect": (isac.collect, isac.CollectOptions),
    "evaluate": (isac.evaluate, isac.EvaluateOptions),
}


@pytest.mark.parametrize("command", GROUPS)
def test_every_option_is_a_keyword_and_a_flag_with_one_explanation(command):
    function, group = GROUPS[command]
    flags = {flag.name: flag for flag in typer.main.get_command(app).commands[command].params}
    shown = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert options_in(group).keys() == group.__optional_keys__
    for name, option in options_in(group).items():
        assert name in inspect.signature(function).parameters
        assert f"{name}: {option.help}" in shown
        assert flags[name].help.startswith(option.help)


def test_every_public_signature_can_be_read():
    methods = [member for name, member in vars(isac.Run).items() if not name.startswith("_")]
    functions = list(filter(inspect.isfunction, [*(getattr(isac, name) for name in isac.__all__), *methods]))
    assert len(functions) > 15
    assert all(
        inspect.signature(function).return_annotation is not inspect.Signature.empty for function in functions
    )


@pytest.mark.parametrize(
    ("record", "group", "more"),
    [
        (settings.Options, keywords.DefiningOptions, {"problem"}),
        (settings.Budget, keywords.BudgetOptions, set()),
        (settings.Placement, keywords.PlacementOptions, set()),
    ],
)
def test_every_option_has_a_place_once_it_is_checked(record, group, more):
    assert {field.name for field in dataclasses.fields(record)} == group.__optional_keys__ | more


def test_results_have_the_keys_of_their_types():
    def assert_fits(result, kind):
        assert kind.__required_keys__ <= result.keys() <= typing.get_type_hints(kind).keys()

    run = isac.optimize("queue", iterations=2, fresh=3, workers=0)
    assert_fits(run.summary(), isac.Summary)
    assert_fits(run.summary()["value"], isac.Value)
    assert_fits(run.history()[0], isac.HistoryRow)
    assert_fits(run.evaluate(fresh=3)[0], isac.Evaluation)


def test_a_type_checker_knows_the_options_and_the_results(pytestconfig, tmp_path):
    pytest.importorskip("mypy")
    (script := tmp_path / "script.py").write_text(
        "import isac_dist as isac\n"
        "run = isac.optimize('queue', initial=[60], max_steps=9, arg={'price': 3})\n"
        "isac.resume(run.name, max_step=9)\n"
        "isac.evaluate(run, [25, 35], estimator='best')\n"
        "run.summary()['value']['margin']\n"
    )
    # Reading the libraries' types would take a minute, and change nothing here.
    quickly = "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"
    command = [sys.executable, "-m", "mypy", *quickly, f"--cache-dir={tmp_path / 'cache'}", script]
    lines = subprocess.run(
        command, cwd=pytestconfig.rootpath, capture_output=True, text=True
    ).stdout.splitlines()
    assert [line.split(":")[1] for line in lines if ": error:" in line] == ["3", "4", "5"], lines


def test_asking_for_help_loads_no_heavy_library():
    script = "import sys, isac_dist.cli; print({'numpy', 'pydantic', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


class Climber(Learner):
    """Lowers its one parameter by one at each update."""

    OPTIONS = frozenset({"initial", "fresh"})

    def __init__(self, task):
        self.initial = task.policy.checked(task.options.initial, "initial")

    @staticmethod
    def defaults(task):
        return {"batch": 30, "window": 60}

    def init(self, episodes=None):
        return {"parameters": self.initial}

    def plan(self, state):
        return Plan(30, state["parameters"][None])

    def step(self, state, window):
        return {"parameters": state["parameters"] - 1}, Diagnostics()


def test_a_new_learner_needs_only_a_row_in_the_table(monkeypatch):
    monkeypatch.setitem(sys.modules, "isac_dist.learners.climber", sys.modules[__name__])
    monkeypatch.setattr("isac_dist.learners.climber", sys.modules[__name__], raising=False)
    monkeypatch.setitem(ALGORITHMS, "climb", Algorithm("climber:Climber", optimises=True))
    run = isac.optimize("queue", algorithm="climb", initial=40, iterations=2, workers=0)
    run = isac.resume(run.name, iterations=5, workers=0)
    assert run.parameters == [35] and run.summary()["fresh"]["episodes"]
    assert run.evaluate()[0]["value"] == run.summary()["value"]["value"]
    assert "its policies are fixed" not in Path(isac.report(run)).read_text("utf-8")


@pytest.mark.parametrize("algorithm", ["auto", "isac"])
def test_the_loop_in_memory_is_that_of_a_run(algorithm):
    history = isac.optimize("queue", algorithm=algorithm, iterations=4, fresh=0, workers=0).history()
    experiment, player = setting("queue", algorithm=algorithm)
    loop = LearningLoop(experiment.task)
    for row, _ in zip(history, loop.run(player.play), strict=False):
        assert loop.state["parameters"].tolist() == row["parameters"]
