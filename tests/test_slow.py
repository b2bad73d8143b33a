"""Slow is normal: no limit fails an honest step, and what a run simulates for itself is small and shown."""

import contextlib
import signal
import threading
from pathlib import Path

import psutil
import pytest

import isac_dist as isac
from isac_dist.core.errors import Interrupted
from isac_dist.storage.store import liveness
from tests.support import cli, launch, wait_until

FLAKY = {"problem": "tests.flaky:Flaky", "algorithm": "is", "batch": 2, "fresh": 0, "workers": 0}
MODEL = Path(__file__).with_name("flaky.py")


def letters():
    return Path("log").read_text() if Path("log").exists() else ""


@contextlib.contextmanager
def stuck(how, *flags, command=("run", "--name=a", "--algorithm=is", "--workers=0")):
    """A process whose simulator has just gone into a step that does not end."""
    process = launch(*command, f"{MODEL}:Flaky", "--arg=share=1", f"--arg=how={how}", "--arg=log=log", *flags)
    try:
        wait_until(lambda: "!" in letters())
        yield process
    finally:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.posix
def test_a_signal_ends_a_hang_that_holds_the_gil(number):
    with stuck("spin") as process:
        process.send_signal(number)
        assert "would not be interrupted" in process.communicate(timeout=60)[1]
    assert process.returncode != 0 and isac.open_run("a").status == "interrupted"


def test_a_run_lives_and_is_shown_while_the_gil_is_held_and_stop_ends_it(store):
    with stuck("spin", "--store", store) as process:
        with isac.open_run("a", store=store).reader() as reader:
            wait_until(
                lambda: "episode 0 has taken" in (liveness.owner_of(reader.database, "a").activity or "")
            )
        with pytest.raises(isac.IsacError, match="is live"):
            isac.resume("a", workers=0, store=store, problem=f"{MODEL}:Flaky")
        assert isac.stop("a", store=store).status == "interrupted"
        assert "a: a step of episode 0 has taken" in process.communicate(timeout=10)[1]


def test_a_timeout_ends_a_hang_that_holds_the_gil_and_is_stored():
    with stuck("spin", "--step-timeout=1", "--on-failure=skip") as process:
        assert (
            "episode 0 failed: the simulator did not return within 1 s" in process.communicate(timeout=60)[1]
        )
    wait_until(lambda: isac.open_run("a").status == "failed")
    rows = isac.sql("select episode, attempt, handling from failures").to_pylist()
    assert rows == [{"episode": 0, "attempt": 0, "handling": "skipped"}]


def test_steps_that_hold_the_gil_are_timed_one_by_one():
    arguments = {"share": 1, "how": "hold", "at": "all", "seconds": 0.8}
    run = isac.collect(
        **FLAKY | {"algorithm": None, "fresh": None}, arg=arguments, episodes=2, step_timeout=1.5
    )
    assert run.status == "done"


def test_stop_does_not_call_a_suspended_run_stopped(monkeypatch):
    monkeypatch.setattr(liveness, "STALE_SECONDS", 2.0)
    with stuck("sleep") as process:
        psutil.Process(process.pid).suspend()
        with pytest.raises(isac.IsacError, match=f"has not stopped: its process, {process.pid}"):
            isac.stop("a")
        psutil.Process(process.pid).resume()
        process.communicate(timeout=60)
    assert process.returncode == 130 and letters().count("c") == 1


def test_progress_shows_a_long_step_and_a_run_in_a_thread_can_be_stopped_in_one():
    shown, ends = [], []

    def work():
        try:
            isac.optimize(
                name="a", arg={"share": 1, "how": "sleep", "seconds": 8}, progress=shown.append, **FLAKY
            )
        except Interrupted:
            ends.append("interrupted")

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    wait_until(lambda: any("a step of episode 0 has taken" in (progress.doing or "") for progress in shown))
    isac.stop("a")
    thread.join(60)
    assert ends == ["interrupted"] and not len(isac.sql("from failures"))


def test_slow_resets_are_not_drawn_a_thousand_times_unless_that_is_asked(caplog):
    options = FLAKY | {"algorithm": "isac", "iterations": 1}
    slow = {"share": 1, "how": "sleep", "at": -1, "seconds": 0.3, "log": "log"}
    isac.optimize(arg=slow, **options)
    assert letters().count("r") <= 2 + 5 and "--starts 0" in caplog.text
    for name, arguments, starts in (("quick", {}, None), ("asked", slow | {"seconds": 0.1}, 60)):
        with isac.optimize(name=name, arg=arguments, starts=starts, **options).reader() as reader:
            assert len(reader.arrays("starts")["observations"]) == (starts or 1000)


def test_the_replay_after_an_edit_is_short_shown_and_remembered(caplog):
    model = Path("model.py")
    model.write_text(MODEL.read_text())
    run = ("--algorithm=is", "--batch=50", "--iterations=1", "--fresh=0", "--workers=0")
    cli("run", "model.py:Flaky", "--name=a", "--arg=log=log", *run)
    model.write_text(model.read_text().replace("self.t += 1", "self.t += 1; time.sleep(0.2)"))
    replayed = []
    for expected in (True, False):
        Path("log").unlink()
        assert ("has been edited" in cli("resume", "a", "--workers=0").stderr) == expected
        replayed.append(letters().count("s"))
    assert 1 <= replayed[1] <= 5 and replayed[0] <= 15


def test_check_cuts_a_slow_episode_short_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr("isac_dist.api.check._EPISODE_SECONDS", 1.0)
    arguments = {"share": 1, "how": "sleep", "at": "all", "seconds": 1, "log": "log"}
    findings = isac.check("tests.flaky:Flaky", arg=arguments)
    assert all(finding.passed for finding in findings) and "not played to its end" in findings[0].detail
    assert (
        letters().replace("!", "") == "rss" + "rs" + "r" + "c" and "checking the simulator: " in caplog.text
    )


def test_check_closes_the_simulator_when_it_fails():
    assert not isac.check("tests.flaky:Flaky", arg={"share": 1, "log": "log"})[0].passed
    assert letters().count("c") == 1


@pytest.mark.posix
def test_check_closes_the_simulator_when_it_is_interrupted():
    with stuck("sleep", command=["check"]) as process:
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert letters().count("c") == 1


def test_a_run_in_this_process_closes_its_simulator_once():
    isac.optimize(arg={"log": "log"}, iterations=1, **FLAKY)
    assert letters().count("c") == 1
