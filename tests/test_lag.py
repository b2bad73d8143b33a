"""Simulation that runs ahead of learning."""

import pytest

import isac_dist as isac
from isac_dist.actors.loop import runner
from tests.models import DIAL, SHOP
from tests.support import contents

QUEUE = {"problem": "queue", "initial": 60, "batch": 10, "window": 50, "fresh": 0, "workers": 0}


def test_a_batch_is_played_by_the_policy_of_lag_updates_before():
    run = isac.optimize(algorithm="isac", lag=2, iterations=7, **QUEUE)
    played = isac.sql(
        "select distinct iteration, parameters from episodes join policies using (run, policy) order by 1"
    )
    updates = [row["parameters"] for row in run.history()]
    assert played["parameters"].to_pylist() == [[60.0]] * 3 + updates[:4]


@pytest.mark.parametrize("end", [{"iterations": 9}, {"episodes": 87}, {"max_steps": 8000}])
def test_budgets_on_the_way_change_nothing(end):
    isac.optimize(name="whole", lag=2, **end, **QUEUE)
    isac.optimize(name="parts", lag=2, episodes=14, **QUEUE)
    for budget in ({"iterations": 2}, {"max_steps": 1}, {"episodes": 55}, end, end):
        isac.resume("parts", workers=0, **budget)
    assert contents("parts") == contents("whole")


def test_a_budget_of_steps_counts_what_is_under_way_and_wastes_no_episode():
    run = isac.optimize(lag=2, max_steps=5000, **QUEUE)
    history = run.history()
    assert abs(history[-1]["steps"] - 5000) < 1500  # A batch has about 1,000.
    assert len(run.episodes()) == history[-1]["episodes"]


def test_many_actors_run_ahead_and_the_run_still_says_why_it_stopped():
    summary = (run := isac.optimize(**DIAL, width=16, workers=0)).summary()
    assert summary["finished"].startswith("converged") and summary["best"]["x"] == pytest.approx(0.5, abs=0.1)
    assert summary["value"]["reliable"] and summary["gain"]["reliable"]
    tries = isac.sql(
        "select parameters[1] x from episodes join policies using (run, policy) where iteration < 5"
    )
    assert len(tries) == 16 and len(tries["x"].unique()) > 12 and run.history()[0]["episodes"] == 4


@pytest.mark.parametrize("options", [SHOP, {"problem": "tests.models:stall", "vary": {"size": (1, 5)}}])
def test_a_wide_search_resumes_to_the_same_bits(options):
    isac.optimize(name="whole", **options, width=8, episodes=24, fresh=0, workers=0)
    isac.optimize(name="parts", **options, width=8, episodes=9, fresh=0, workers=0)
    isac.resume("parts", episodes=24, workers=0)
    assert contents("parts") == contents("whole")


@pytest.mark.parametrize(("cores", "words"), [(1, None), (4, "resume it with --workers 4"), (16, "new run")])
def test_a_slow_run_says_once_what_would_use_idle_cores(cores, words, monkeypatch, caplog):
    monkeypatch.setattr("os.process_cpu_count", lambda: cores)
    monkeypatch.setattr(runner, "_SLOW_RUN_SECONDS", 0)
    monkeypatch.setattr(runner, "_SLOW_EPISODE_SECONDS", 0)
    isac.optimize(**DIAL, episodes=8, workers=0)
    assert [words in message for message in caplog.messages] == [True] * bool(words)


def test_collect_still_shares_equally():
    run = isac.collect("queue", parameters=[10, 50, 90], episodes=39, batch=12, lag=2, workers=0)
    assert sorted(run.episodes()["policy"].to_pylist()) == [0] * 13 + [1] * 13 + [2] * 13
