"""Simulation that runs ahead of learning."""

import pytest

import isac_dist as isac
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


def test_a_budget_of_steps_ends_lag_updates_later_and_wastes_no_episode():
    run = isac.optimize(lag=2, max_steps=5000, **QUEUE)
    history = run.history()
    assert [row["steps"] >= 5000 for row in history[-4:]] == [False, True, True, True]
    assert len(run.episodes()) == history[-1]["episodes"]


def test_collect_still_shares_equally():
    run = isac.collect("queue", parameters=[10, 50, 90], episodes=39, batch=12, lag=2, workers=0)
    assert sorted(run.episodes()["policy"].to_pylist()) == [0] * 13 + [1] * 13 + [2] * 13
