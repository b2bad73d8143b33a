"""Metrics, from any simulator to SQL and files, and the objectives that are made of them."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st

import isac_dist as isac
from isac_dist.core.formulas import Formula
from tests.support import finite_differences

HERE = {"workers": 0}


def kiosk_step(day, action, rng):
    metrics = {"sold": 1 + action + rng.random(), "hours": 1 + 3 * action}
    return day + 1, 10.0 * action, day == 2, metrics | ({"rare": True} if rng.random() < 0.05 else {})


KIOSK = isac.Simulator(lambda rng: 0, kiosk_step, Discrete(4), Discrete(2))
EVERY_STEP = "select episode, t, reward, metrics from steps where run = '{}' order by all"


def test_steps_and_episodes_agree_in_sql(store):
    isac.collect("queue", episodes=1, store=store, **HERE)
    assert "metrics" not in isac.sql("from steps", store=store).column_names
    isac.collect(KIOSK, name="kiosk", episodes=50, batch=2, store=store, steps_table=True, **HERE)
    query = """select bool_and(abs(total - episodes.metrics.sold) < 1e-9), sum(episodes.metrics.rare) as rare
        from episodes join (select run, episode, sum(steps.metrics.sold) as total from steps group by all)
        using (run, episode) group by run order by run"""
    kiosk, queue = (list(row.values()) for row in isac.sql(query, store=store).to_pylist())
    assert kiosk[0] and 0 < kiosk[1] < 20 and queue == [None, None]


def test_only_the_plain_numbers_of_an_info_are_metrics():
    class Chatty(gymnasium.Wrapper):
        def step(self, action):
            info = {"n": np.int8(3), "N": 4, "gap": np.inf, "text": "x", "row": np.ones(2), 5: 1.0, "a\0": 1}
            return *self.env.step(action)[:4], info

    run = isac.collect(Chatty(gymnasium.make("CartPole-v1", max_episode_steps=2)), episodes=1, **HERE)
    assert isac.sql("select metrics from episodes").to_pylist() == [
        {"metrics": {"N": 8, "gap": None, "n_1": 6}}
    ]
    with pytest.raises(isac.IsacError, match="the metric gap is inf"):
        isac.collect(run.objects["problem"], minimize="gap", episodes=1, **HERE)


@pytest.mark.parametrize("path", ["log.csv", "log.parquet", "dataset", "other.db"])
def test_metrics_travel(path):
    isac.collect(KIOSK, name="a", episodes=30, batch=3, **HERE)
    isac.export_run("a", path)
    isac.import_run(path, name="b")
    assert isac.sql(EVERY_STEP.format("a")) == isac.sql(EVERY_STEP.format("b"))
    assert isac.open_run("a").episodes()["metrics"] == isac.open_run("b").episodes()["metrics"]


def test_a_logs_own_columns_and_a_querys_answer_become_metrics():
    Path("log.csv").write_text("episode;action;reward;Sold;Metrics.waste\n0;1;2;3,5;\n0;0;1;2;1\n")
    assert isac.import_run("log.csv", name="a").episodes()["metrics"].to_pylist() == [{"waste": 1}]
    isac.import_run("log.csv", name="b", columns={"metrics": "Sold"})
    copy = isac.import_run(isac.sql("select * exclude run from steps where run = 'b'"), name="c")
    assert copy.episodes()["metrics"].to_pylist() == [{"Sold": 5.5}]


@pytest.mark.parametrize(
    ("objective", "action", "value"),
    [
        ({"maximize": "reward - 4 * hours"}, 0, -12),
        ({"minimize": "hours - 4 * sold + 2"}, 1, 16),
        ({"maximize": "sold / hours"}, 0, 1.5),
        ({"minimize": "1 / sold"}, 1, -1 / 7.5),
    ],
)
def test_a_policy_is_learned_and_valued_for_an_objective(objective, action, value):
    run = isac.optimize(KIOSK, episodes=40, fresh=100, **objective, **HERE)
    assert [run.policy.act(day, greedy=True) for day in range(3)] == [action] * 3
    for found in (run.summary()["value"], run.evaluate()[0]):
        assert abs(found["value"] - value) <= 3 * found["stderr"] < abs(value) / 20


def test_an_objective_is_of_means_not_the_mean_of_an_objective():
    """The mean of (x · luck − 1)² is least at 5/9, and the square of its mean at 1."""

    def model(rng, x=0.1):
        return {"made": x * rng.uniform(0, 2) ** 2 * 0.75}

    run = isac.optimize(model, vary={"x": (0.0, 3.0)}, minimize="(made - 1) ** 2", episodes=400, **HERE)
    assert run.best["x"] == pytest.approx(1, abs=0.25)


@given(st.lists(st.floats(0.5, 9), min_size=3, max_size=3))
def test_an_objective_and_its_slopes(means):
    objective = Formula.objective("-yield / (2 + größe) + 1e1 * m0 ** 2 - yield", minimised=True)
    a, b, c = means
    assert objective.value(np.array(means)) == pytest.approx(a / (2 + b) - 10 * c**2 + a)
    np.testing.assert_allclose(
        objective.slopes(np.array(means)), finite_differences(objective.value, np.array(means)), rtol=1e-5
    )


@pytest.mark.parametrize(
    "text",
    [
        "held +",
        "__import__('os').mkdir('x')",
        "a.b",
        "a ^ 2",
        "a < 1",
        "3",
        "a / 0",
        "9**9**9 * a",
        "-" * 999 + "a",
    ],
)
def test_an_objective_is_only_arithmetic(text):
    with pytest.raises(isac.InputError, match="the objective"):
        isac.optimize("queue", minimize=text, **HERE)
    assert not list(Path().iterdir())
