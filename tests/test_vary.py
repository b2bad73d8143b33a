"""Rules and `vary`: ranges, names, the search, and what the store then answers."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st

import isac_dist as isac
from benchmarks.rules.cases import CASES
from benchmarks.steps import product
from isac_dist.core.measures import Totals
from isac_dist.core.variables import Variables
from isac_dist.learners.auto.settings import DEFAULTS
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import Surrogate
from isac_dist.offpolicy.surface.tries import Tries
from isac_dist.options.ranges import ranges
from tests import models
from tests.models import BOWL, SHOP
from tests.support import contents, finite_differences

HERE = {"workers": 0}


def true_cost(x, n, order):
    return 10 * (x - 0.3) ** 2 + (n - 7) ** 2 / 10 + (order != "shortest")


@pytest.fixture(scope="module")
def bowl(tmp_path_factory):
    return isac.optimize(**BOWL, store=tmp_path_factory.mktemp("bowl") / "isac.db", **HERE)


def test_a_black_box_converges_by_itself_on_common_random_numbers(bowl):
    summary = bowl.summary()
    assert bowl.best == {"x": pytest.approx(0.3, abs=0.02), "n": 7, "order": "shortest"}
    assert summary["finished"].startswith("converged") and summary["episodes"] < 400
    assert bowl.history()[12]["best"]["n"] == 7  # Noise of 1 hides a gap of 0.1 from any search without them.
    low, high = summary["value"]["interval"]
    assert summary["value"]["reliable"] and low < -true_cost(**bowl.best) < high


def test_the_store_answers_for_other_settings(bowl):
    (own,) = bowl.evaluate()
    assert own["value"] == bowl.summary()["value"]["value"] and own["settings"] == bowl.best
    for answer in bowl.evaluate(at=[{"x": 0.25}, "n=5,x=0.5", {"order": "fifo"}], fresh=30):
        for value in (answer, answer["fresh"]):
            assert value["interval"][0] < -true_cost(**answer["settings"]) < value["interval"][1]
        assert np.ptp(answer["interval"]) < 2
    with pytest.raises(isac.InputError, match="runs from 0 to 10"):
        bowl.evaluate(at={"n": 11})


def test_names_reach_sql_and_the_report(bowl):
    query = "select settings->>'order' as o, (settings->>'n')::int as n from {} order by all"
    assert {"o": "fifo", "n": 1} in isac.sql(query.format("policies"), store=bowl.location.path).to_pylist()
    assert {"o": "shortest", "n": 7} in isac.sql(
        query.format("iterations"), store=bowl.location.path
    ).to_pylist()
    assert "n = 7, order = shortest" in isac.report(bowl).read_text("utf-8")


def test_the_result_is_the_plain_rule_and_can_be_saved():
    run = isac.optimize(**SHOP, episodes=6, **HERE)
    assert list(map(type, run.best.values())) == [int] * 3
    run.policy.save("rule.json")
    for policy, stock in itertools.product(
        [run.policy, isac.load_policy("rule.json", models.reorder)], (0, 200)
    ):
        assert policy.act(stock) == models.reorder(stock, run.best["s"], run.best["S"])


@pytest.mark.parametrize(
    "options",
    [SHOP, BOWL | {"lag": 1}, {"problem": "tests.models:stall", "vary": {"size": (1, 6)}, "window": 9}],
)
def test_resuming_changes_nothing(options):
    isac.optimize(name="whole", iterations=4, fresh=0, **options, **HERE)
    isac.optimize(name="parts", episodes=5, fresh=0, **options, **HERE)
    isac.resume("parts", iterations=4, **HERE)
    assert contents("parts") == contents("whole")


def test_an_edited_rule_is_refused():
    Path("shop.py").write_text(source := Path(models.__file__).read_text())
    isac.optimize(
        **SHOP | {"problem": "shop.py:shop", "policy": "shop.py:reorder"}, name="a", episodes=4, **HERE
    )
    Path("shop.py").write_text(source.replace("S - stock if", "S + 5 - stock if"))
    with pytest.raises(isac.InputError, match="the rule has changed"):
        isac.resume("a", episodes=8, **HERE)


def test_the_steps_find_a_rule_sooner_than_returns_alone():
    case = CASES["lost_sales"]

    def regret(settings):
        runs = (product.updates(seed=seed, settings=settings, **case.options) for seed in range(3))
        return np.median([case.regret(next(p for p in run if p.episodes >= 6).parameters) for run in runs])

    assert regret(DEFAULTS) < 0.1 < regret(dataclasses.replace(DEFAULTS, rule_anchors=0))


def test_a_rule_that_needs_its_models_own_type_is_tuned_all_the_same():
    class Day(tuple):
        heat = property(lambda self: self[0])

    def model(rng, decide, record):
        for heat in rng.uniform(1, 2, 3):
            record(cost=(decide(Day([heat])) - 3 * heat) ** 2)

    run = isac.optimize(
        model, policy=lambda day, k=0.0: k * day.heat, vary={"k": (0.0, 5.0)}, episodes=16, **HERE
    )
    assert run.best["k"] == pytest.approx(3, abs=0.1)


def test_a_setting_is_tuned_beside_a_learned_policy():
    run = isac.optimize(models.stall, vary={"size": (1, 8)}, episodes=150, **HERE)
    assert run.best == {"size": 3} and [run.policy.act(mood, greedy=True) for mood in (-1, 1)] == [0, 1]
    low, high = run.summary()["value"]["interval"]
    assert low < 10 * 0.5 * 3 - 9 / 1.2 < high


def test_a_makers_keywords_and_a_list_are_varied_beside_a_rule():
    def make(weights=(0.0, 0.0)):
        assert type(weights) is tuple

        def step(state, action, rng):
            return 1 - state, action - (weights[state] - 0.2 - 0.4 * state) ** 2, False

        return isac.Simulator(lambda rng: 0, step, Discrete(2), Discrete(2), 2)

    vary = ["weights=0.0..1.0", "on=false,true"]
    run = isac.optimize(make, policy=lambda state, on=False: on, vary=vary, episodes=40, **HERE)
    assert run.best == {"weights": pytest.approx((0.2, 0.6), abs=0.05), "on": True}


def test_a_registered_environment_starts_at_its_own_default():
    options = {"policy": lambda seen: -seen[2], "vary": {"g": (8.0, 11.0)}, "arg": {"max_episode_steps": 5}}
    assert isac.collect("Pendulum-v1", episodes=1, **options, **HERE).best == {"g": 10.0}


def test_a_rule_is_valued_from_a_learned_policys_episodes():
    run = isac.collect(models.stall, arg={"size": 1}, episodes=2000, **HERE)
    (answer,) = run.evaluate(policy=lambda mood, above=9.0: int(mood > above), at={"above": 0.0})
    assert answer["interval"][0] < 5 - 1 / 1.2 < answer["interval"][1]


def test_a_failure_names_its_settings_and_can_be_priced():
    def brittle(seed, x=0.1):
        assert x < 0.5, "it broke"
        return {"cost": -x}

    with pytest.raises(isac.IsacError, match=r"failed at x=0\.[5-9].*it broke"):
        isac.optimize(brittle, vary={"x": (0.0, 0.9)}, episodes=30, **HERE)
    run = isac.optimize(brittle, vary={"x": (0.0, 0.9)}, episodes=30, on_failure=-1, **HERE)
    assert 0.25 < run.best["x"] < 0.5


def test_the_end_of_a_range_is_neared_by_steps():
    def network(rng, times=(8.0,) * 6):
        """A time of 0.01 costs 100, where the start costs 48 in all."""
        return {"cost": sum(time * rng.exponential() + 1 / time for time in times)}

    for seed in range(3):
        run = isac.optimize(network, vary={"times": (0.01, 10.0)}, episodes=24, seed=seed, fresh=0, **HERE)
        assert max(sum(x + 1 / x for x in row["parameters"]) for row in run.history()[1:]) < 48
    edge = isac.optimize(lambda rng, x=0.5: x, vary={"x": (0.0, 1.0)}, minimize="result", episodes=20, **HERE)
    assert edge.best["x"] < 1e-3


def test_an_export_of_several_settings_is_not_taken_for_one_problem(bowl):
    isac.export_run(bowl.name, "bowl.parquet", store=bowl.location.path)
    (answer,) = isac.import_run("bowl.parquet").evaluate(policy="tabular")
    assert not answer["reliable"] and "x differs" in answer["reason"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"vary": {"shelfs": (1, 3)}}, "keyword 'shelfs' to vary. Did you mean 'shelves'"),
        ({"vary": ["s=9..2"]}, "is empty"),
        ({"vary": ["s=9"]}, "needs a range"),
        ({"vary": ["s=0..x"]}, "two finite numbers"),
        ({"vary": ["s=0..5", "s=1..6"]}, "twice"),
        ({"vary": None}, "which keywords to --vary"),
        ({"policy": lambda stock, s=0.5: 0, "vary": {"s": (0, 1)}}, r"write 0\.0\.\.1\.0"),
        ({"policy": lambda stock, s, level: 0, "vary": {"s": (0, 1)}}, "level has no default"),
        ({"initial": "s=200"}, "runs from 0 to 150"),
        ({"initial": {"t": 1}}, "does not vary 't'"),
        ({"initial": [1.5, 2, 3]}, "whole numbers"),
        ({"minimize": "helt"}, "not a metric. Did you mean 'held'"),
        ({"maximize": "sold"}, "not both"),
        ({"algorithm": "isac"}, "auto can"),
    ],
)
def test_a_faulty_request_is_named_before_the_run_is_created(change, cause):
    with pytest.raises(isac.InputError, match=cause):
        isac.optimize(**SHOP | change, **HERE)
    assert not isac.runs()


def test_ranges_in_a_file():
    head = 'problem = "tests.models:bowl"\nworkers = 0\nepisodes = 4\n[vary]\norder = ["fifo", "shortest"]\n'
    Path("run.toml").write_text(head + 'n = "0..10"')
    assert list(isac.optimize(config="run.toml", vary=["x=0.0..1.0"]).best) == ["order", "n", "x"]
    Path("run.toml").write_text(head + "n = [0, 10]")
    with pytest.raises(isac.InputError, match=r'write n = "0\.\.10" for a range'):
        isac.optimize(config="run.toml")


def test_choices_in_a_foreign_store_need_consent(bowl, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(tmp_path))
    theirs = isac.open_run(bowl.name, store=bowl.location.path)
    assert theirs.evaluate(at={"n": 6})
    with pytest.raises(isac.InputError, match=r"choices: .*shortest"):
        theirs.evaluate(fresh=1, problem=models.bowl)


@given(st.lists(st.floats(-2, 3), min_size=3, max_size=3), st.integers(-9, 9), st.integers(1, 10**6))
def test_any_point_gives_values_of_the_right_types_within_the_ranges(point, low, span):
    variables = Variables(ranges({"n": (low, low + span), "x": (0.1, 0.3), "c": ["a", 2, None]}))
    parameters = Cube(variables).parameters(np.array(point))
    named = variables.named(parameters)
    assert type(named["n"]) is int and low <= named["n"] <= low + span and 0.1 <= named["x"] <= 0.3
    assert variables.changed([low, 0.1, 0], named) == parameters.tolist()


def test_the_surrogates_gradient_agrees_with_differences():
    rng = np.random.default_rng(0)
    cube = Cube(Variables(ranges(BOWL["vary"])))
    parameters = cube.parameters(rng.random((12, 3)))
    tries = Tries(parameters, np.arange(12), np.repeat([1, 3], 6), np.arange(12) // 3, np.arange(12) < 5)
    measure = Totals(rng.normal(size=14), {}).objective(None)
    surrogate = Surrogate(cube, tries, measure, forecast=lambda points: points[:, 0])
    shape = rng.normal(-0.5, 0.3, 10)
    expected = finite_differences(lambda at: surrogate._loss(at)[0], shape)
    np.testing.assert_allclose(surrogate._loss(shape)[1], expected, atol=1e-4)


def test_a_search_on_a_plateau_converges_though_its_result_wanders():
    shop = CASES["shop"]
    points = itertools.takewhile(
        lambda p: p.episodes < 450, product.updates(seed=4, width=16, **shop.options)
    )
    last = next(point for point in points if point.diagnostics.finished)
    assert last.diagnostics.finished.startswith("converged") and shop.regret(last.parameters) < 0.02
