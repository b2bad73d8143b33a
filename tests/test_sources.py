"""`source=`: new questions of stored episodes, with more simulation or none."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import isac_dist as isac
from benchmarks import reuse
from benchmarks.rules import service
from isac_dist.learners.auto.dispatch import Auto
from isac_dist.learners.auto.settings import DEFAULTS
from tests import models
from tests.models import DIAL
from tests.support import cli, cli_json, contents, set_data_folder

HERE = {"workers": 0}
OFFERS = {"problem": "tests.models:offers", "maximize": "earned - 0.3 * taken"}
GRID = (np.arange(400) + 0.5) / 400
FILE = Path(models.__file__).read_text()


def copied(run):
    """Into this test's own store."""
    isac.import_run(run.location.path, run=run.name)
    return run.name


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("sources") / "isac.db"


@pytest.fixture(scope="module")
def dial(home):
    return isac.optimize(
        **DIAL | {"minimize": "miss + 0.2 * spent"}, name="dial", episodes=100, store=home, **HERE
    )


@pytest.fixture(scope="module")
def tosses(home):
    return isac.collect(**OFFERS, policy="softmax", name="tosses", episodes=400, store=home, **HERE)


def test_a_new_price_needs_no_simulation(store):
    Path("m.py").write_text(FILE)
    isac.optimize(**DIAL | {"problem": "m.py:dial"}, name="a", episodes=100, store=store, **HERE)
    Path("m.py").write_text("raise SystemExit('it was loaded')")
    heir = cli_json(
        "run", "--source", "a", "--minimize", "miss + 0.4 * spent", "--episodes", 0, "--store", store
    )
    x = heir["best"]["x"]
    assert x == pytest.approx(0.3, abs=0.05) and heir["episodes"] == 0 and heir["status"] == "done"
    for value, truth in ((heir["value"], -((x - 0.5) ** 2) - 0.4 * x), (heir["metrics"]["spent"], x)):
        assert value["interval"][0] < truth < value["interval"][1]
    assert heir["gain"]["value"] > 0.02

    Path("m.py").write_text(FILE.replace("0.05 * (1 + x)", "0.5"))
    with pytest.raises(isac.InputError, match="has changed"):
        isac.resume(heir["name"], episodes=4, store=store, **HERE)


def test_constraints_are_taken_over_replaced_or_dropped(dial):
    limited = isac.optimize(source=dial, constraints="spent <= 0.25", episodes=0)
    assert 0.15 < limited.best["x"] <= 0.25 and limited.options["source"] == ["dial"]
    grown = isac.resume(limited.name, episodes=4, store=dial.location.path, **HERE)
    assert isac.optimize(source=grown, episodes=0).options["constraints"] == ["spent <= 0.25"]
    freed = isac.optimize(source=[grown, dial], constraints=[], episodes=0)
    assert freed.best["x"] == pytest.approx(0.4, abs=0.05) and freed.summary()["constraints"] == []


def test_an_heir_resumes_exactly_after_its_source_has_gone(dial):
    options = {"source": copied(dial), "maximize": "-miss", "fresh": 0, "lag": 1, **HERE}
    isac.optimize(name="whole", iterations=5, **options)
    isac.optimize(name="parts", episodes=0, **options)
    isac.delete("dial")
    isac.resume("parts", episodes=3, **HERE)
    isac.resume("parts", iterations=5, **HERE)
    assert contents("parts") == contents("whole")


def test_another_simulators_episodes_guide_but_enter_no_value(dial):
    changed = {"source": dial, "arg": {"centre": 0.6}, **HERE}
    blind = isac.optimize(episodes=0, **changed)
    assert blind.summary()["value"]["value"] is blind.evaluate()[0]["value"] is None
    warm = isac.optimize(episodes=8, **changed)
    assert warm.best["x"] == pytest.approx(0.5, abs=0.06)
    (answer,) = warm.evaluate(at={"x": 0.4})
    assert answer["episodes"] == len(warm.episodes())


def worth_of(run, price):
    return 10 * np.mean(run.policy.probabilities(GRID[:, None])[:, 1] * (GRID - price))


def test_a_policy_is_learned_from_an_imported_log(tosses):
    isac.export_run("tosses", "log.csv", store=tosses.location.path)
    isac.import_run("log.csv", name="log")
    heir = isac.optimize(source="log", maximize="earned - 0.6 * taken", episodes=0)
    assert worth_of(heir, 0.6) > 0.95 * 5 * 0.4**2
    assert not heir.summary()["value"]["reliable"]  # Ten tosses of a coin seldom match it.
    with pytest.raises(isac.InputError, match="names no simulator"):
        isac.optimize(source="log", episodes=5)


def test_a_policy_from_a_source_meets_a_constraint_and_goes_on(tosses):
    heir = isac.optimize(source=tosses, policy="flexible", constraints="taken <= 4", episodes=0)
    assert 3 < 10 * heir.policy.probabilities(GRID[:, None])[:, 1].mean() < 4.2
    (answer,) = heir.evaluate(fresh=50)
    assert answer["fresh"]["metrics"]["taken"]["value"] == pytest.approx(3.6, abs=1)
    assert worth_of(isac.resume(heir.name, episodes=6, store=tosses.location.path, **HERE), 0.3) > 1


def test_a_rule_that_never_played_is_tuned_on_the_steps(tosses):
    heir = isac.optimize(source=tosses, policy=models.above, vary={"least": (0.0, 1.0)}, episodes=0)
    assert heir.best["least"] == pytest.approx(0.3, abs=0.06)


def test_it_stays_with_the_actions_that_the_steps_have_shown():
    """The rule never lets stock run out, so to its steps, never ordering looks cheapest."""
    options = {"policy": lambda stock: 4 * (stock <= 4), "minimize": reuse.objective(12), "episodes": 40}
    source = isac.collect(reuse.stockroom, **options, **HERE)
    learned = isac.optimize(source=source, policy="flexible", episodes=0)
    assert [learned.policy.act(stock, greedy=True) for stock in range(7)] == [4] * 5 + [0] * 2
    rule = isac.optimize(
        source=source, policy=lambda stock, s=12: 4 * (stock <= s), vary="s=-1..20", episodes=0
    )
    assert rule.best == {"s": 4}


def test_episodes_can_be_collected_before_any_objective_is_known():
    logs = isac.collect(models.offers, episodes=100, **HERE)
    assert worth_of(isac.optimize(source=logs, maximize="earned - 0.5 * taken", episodes=0), 0.5) > 1.2
    isac.export_run(logs.name, "log.csv")
    assert isac.import_run("log.csv", problem=models.offers).summary()["episodes"] == 100


def test_a_threshold_is_found_from_other_thresholds():
    logs = isac.collect("queue", parameters=[20, 40, 60], episodes=600, **HERE)
    assert 27.3 < isac.optimize(source=logs, episodes=0).parameters[0] < 45.7  # Within 0.1% of the best cost.


def test_the_same_question_begins_at_the_same_answer():
    source = isac.optimize(**OFFERS, episodes=12, fresh=0, **HERE)
    assert (
        isac.optimize(source=source, episodes=4, **HERE).history()[0]["parameters"]
        == source.parameters.tolist()
    )


def test_held_out_episodes_give_an_honest_value():
    def once(rng, decide, record):
        record(reward=(worth := rng.uniform(-1, 1)) * decide(worth, actions=2) + rng.normal())

    summary = isac.optimize(source=isac.collect(once, episodes=2000, **HERE), episodes=0).summary()
    for value in (summary["value"], summary["gain"]):
        assert value["reliable"] and value["interval"][0] < 0.24 < value["interval"][1] < 0.5


def test_an_edited_rule_is_not_taken_for_the_one_that_played():
    def heir(rule):
        return isac.optimize(source=source, policy=rule, episodes=0).summary()["value"]["value"]

    source = isac.optimize(**OFFERS, policy=models.above, vary={"least": (0.0, 1.0)}, episodes=8, **HERE)
    assert heir(lambda worth, least=0.9: int(least < worth)) is not None
    assert heir(lambda worth, least=0.9: int(worth < least)) is None


def test_somebody_elses_source_needs_consent(dial, monkeypatch, tmp_path):
    set_data_folder(monkeypatch, tmp_path / "stranger")
    with pytest.raises(isac.InputError, match=r"tests\.models:dial"):
        isac.optimize(source=copied(dial), episodes=0)
    assert isac.optimize(source="dial", episodes=0, trust=True).status == "done"


def test_faults_are_named_before_the_run_is_created(dial, tosses):
    for options, cause in (
        (DIAL, "needs a --source"),
        ({"source": "nobody"}, "no run 'nobody'"),
        ({"source": "dial", "minimize": "mis"}, "Did you mean 'miss'"),
        ({"source": "dial", "vary": {"centre": (0.0, 1.0)}}, "never varied 'centre'"),
        ({"source": ["dial", tosses]}, "the source 'tosses' cannot be used"),
        ({"source": "dial", "algorithm": "isac"}, "only auto"),
    ):
        if not isac.runs():
            copied(dial)
        with pytest.raises(isac.InputError, match=cause):
            isac.optimize(episodes=0, **options)
    assert "name a problem" in cli("run", status=2).stderr and len(isac.runs()) == 1


def test_a_result_that_met_its_constraints_is_not_given_up_for_a_wider_margin(monkeypatch):
    question = {"minimize": "spent", "constraints": ["miss <= 0.05"], "episodes": 30, "seed": 1}
    source = isac.optimize(**DIAL | question, **HERE)
    warier = dataclasses.replace(DEFAULTS, margin=6.0, reachable=1.0)  # As a new fit's doubts may be.
    monkeypatch.setattr(Auto.for_task.__func__, "__defaults__", (warier,))
    same = isac.optimize(source=source, minimize="2 * spent", episodes=0)
    anew = isac.optimize(source=source, constraints=["miss <= 0.0501"], episodes=0)
    assert same.best["x"] <= source.best["x"] < anew.best["x"]


def test_a_source_whose_rule_was_an_object_asks_for_it():
    options = {"vary": {"s": (0, 150)}, "minimize": "held", "episodes": 4, "fresh": 0}
    isac.optimize(service.store, policy=service.reorder, name="a", **options, **HERE)
    with pytest.raises(isac.InputError, match="pass it again as policy="):
        isac.optimize(source="a", episodes=0)
