"""Helpers that several test files use."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np

import isac_dist as isac
from isac_dist.core.episodes import PER_EPISODE, PER_STEP
from isac_dist.experiment import Experiment
from isac_dist.offpolicy.window import Window
from isac_dist.rollout.player import Player

COMMAND = [sys.executable, "-m", "isac_dist"]


def set_data_folder(monkeypatch, folder):
    """Where platformdirs looks, on Linux and macOS, and on Windows."""
    for name in ("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(folder))


def cli(*words, status=0):
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def cli_json(*words):
    return json.loads(cli(*words, "--json").stdout)


def launch(*words):
    """In a process group of its own, as a shell would start it."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    if os.name == "posix":  # A test run in the background would pass on its own deafness to Ctrl-C.
        pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen([*COMMAND, *map(str, words)], text=True, start_new_session=True, **pipes)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def iterations_done(name, store=None):
    try:
        return isac.open_run(name, store=store).summary()["iteration"]
    except isac.InputError:
        return 0


def contents(name, store=None):
    """Everything about a run that must repeat to the bit."""
    order = {"episodes": "episode", "steps": "episode, t", "policies": "policy"}
    tables = {
        table: isac.sql(f"select * exclude run from {table} where run = '{name}' order by {key}", store=store)
        for table, key in order.items()
    }
    return {"history": isac.open_run(name, store=store).history(), **tables}


def setting(problem, **options):
    """The experiment, and a player for it."""
    experiment = Experiment.new({"problem": problem, **options})
    return experiment, Player(experiment.problem, experiment.task.policy, experiment.task.options.seed)


def filled_window(player, policy, behaviours, episodes_each, capacity=None, metrics=()):
    window = Window(policy, capacity or len(behaviours) * episodes_each, metrics)
    for number, parameters in enumerate(np.array(behaviours, float)):
        numbers = range(number * episodes_each, (number + 1) * episodes_each)
        window.extend(player.play(parameters, numbers, number), {number: parameters})
    return window


def assert_same_episodes(left, right):
    for name in PER_EPISODE + PER_STEP:
        np.testing.assert_array_equal(getattr(left, name), getattr(right, name), name, strict=True)


def finite_differences(function, point, step=1e-5):
    return np.array(
        [(function(point + step * e) - function(point - step * e)) / (2 * step) for e in np.eye(len(point))]
    )
