"""The gain over a baseline, each metric before and after, the top of the report, and notebooks."""

import html
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jupyter_client.manager import start_new_kernel
from matplotlib.figure import Figure

import isac_dist as isac
from isac_dist.actors.loop.final_check import paired
from isac_dist.core.formulas import Formula
from isac_dist.core.measures import Totals
from isac_dist.offpolicy.value.own import paired_gain
from tests import models
from tests.models import DIAL
from tests.support import cli, contents

HERE = {"workers": 0}


def covers(value, truth):
    return value["interval"][0] < truth < value["interval"][1]


def miss(x):
    return (x - 0.5) ** 2


@pytest.fixture(scope="module")
def dial(tmp_path_factory):
    store = tmp_path_factory.mktemp("answer") / "isac.db"
    return isac.optimize(**DIAL, constraints="spent <= 0.4", name="dial", episodes=200, store=store, **HERE)


def test_the_gain_is_from_paired_episodes_within_the_fifth(dial):
    summary = dial.summary()
    x = summary["best"]["x"]
    gain, before = summary["gain"], summary["baseline"]
    assert (
        gain["reliable"]
        and covers(gain, miss(0.2) - miss(x))
        and gain["stderr"] < summary["value"]["stderr"] / 4
    )
    assert (gain["episodes"], summary["value"]["episodes"], len(dial.episodes())) == (20, 20, 240)
    assert before["settings"] == {"x": 0.2} and covers(before["value"], -miss(0.2))
    assert covers(before["metrics"]["spent"], 0.2) and covers(summary["metrics"]["spent"], x)
    assert before["constraints"][0]["holds"] is True


def test_evaluate_gives_every_metric_any_objective_and_any_baseline(dial):
    x = dial.best["x"]
    (own,) = dial.evaluate(baseline={})
    assert own["gain"]["interval"] == dial.summary()["gain"]["interval"]
    assert own["metrics"] == dial.summary()["metrics"]
    asked = {"minimize": "miss + spent", "constraints": "spent >= 0.45", "baseline": "x=0.4", "fresh": 40}
    (other,) = dial.evaluate(at={"x": 0.3}, **asked)
    for answer in (other, other["fresh"]):
        assert covers(answer, -miss(0.3) - 0.3) and covers(answer["metrics"]["spent"], 0.3)
        assert covers(answer["gain"], 0.07) and answer["constraints"][0]["holds"] is False
    (repriced,) = dial.evaluate(maximize="spent", baseline={})
    assert repriced["gain"]["value"] == pytest.approx(x - 0.2)
    with pytest.raises(isac.InputError, match="Did you mean 'spent'"):
        dial.evaluate(maximize="spend")


def test_any_two_policies_are_compared_on_the_stored_episodes():
    logs = isac.collect("queue", name="logs", parameters=[20, 30, 40, 50, 60], episodes=1500, **HERE)
    exact = [isac.optimize("queue", initial=x, iterations=1, **HERE).summary()["exact"] for x in (40, 37)]
    (answer,) = logs.evaluate(40, baseline=37)
    assert covers(answer["gain"], exact[0] - exact[1]) and answer["gain"]["stderr"] < answer["stderr"]
    assert "gain " in cli("evaluate", "logs", "--parameters", 40, "--baseline", 25).stdout


def test_a_learned_policy_is_compared_with_todays_rule():
    run = isac.optimize(models.offers, maximize="earned - 0.3 * taken", episodes=30, **HERE)
    (answer,) = run.evaluate(baseline=models.above, fresh=100)
    assert covers(answer["fresh"]["gain"], 5 * 0.7**2 - 0.65) and not answer["gain"]["reliable"]
    assert covers(answer["fresh"]["metrics"]["taken"], 7)


def test_a_given_baseline_is_played_as_often_as_the_result_and_survives_an_interrupt():
    def interrupt(progress):
        if progress.episodes > 6 + 5:
            raise KeyboardInterrupt

    options = DIAL | {"baseline": {"x": 0.9}, "episodes": 6, "fresh": 5, **HERE}
    summary = isac.optimize(name="whole", **options).summary()
    assert summary["gain"]["episodes"] == 5 and covers(
        summary["gain"], miss(0.9) - miss(summary["best"]["x"])
    )
    with pytest.raises(KeyboardInterrupt):
        isac.optimize(name="cut", progress=interrupt, **options)
    assert isac.resume("cut", **HERE).summary()["gain"] == summary["gain"]
    assert contents("cut") == contents("whole")


@pytest.mark.parametrize(
    ("text", "truth"), [("a", 0.5), ("a / b", 0.25), ("cvar(a, 0.5)", 0.5 + np.log(2) / 2)]
)
def test_paired_intervals_cover(text, truth):
    def measure(size, luck):
        return Totals(0 * luck[0], {"a": size * luck[0], "b": 1 + luck[1]}).measure(Formula(text, "it"))

    lucks = np.random.default_rng(0).exponential(size=(300, 2, 20))
    gains = [paired_gain(measure(1.5, luck), measure(1.0, luck)).as_json() for luck in lucks]
    assert 0.9 <= np.mean([covers(gain, truth) for gain in gains]) < 1


@given(st.integers(0, 2000))
def test_the_baseline_never_costs_the_value_its_reliability(episodes):
    own = episodes - paired(episodes)
    assert (
        own >= paired(episodes) and (own >= 20 or episodes < 20) and (paired(episodes) >= 20 or episodes < 40)
    )


def test_the_page_opens_with_the_answer_and_its_plots_are_true(dial):
    page = html.unescape(isac.report(dial).read_text("utf-8"))
    order = [
        "The result is <b>x=",
        "Against x=0.2, it saves",
        "spent <= 0.4",
        "Changing x",
        "The price of",
        "Learning",
    ]
    assert sorted(order, key=page.index) == order
    figures = dial.figures()
    assert all(isinstance(figure, Figure) for figure in figures.values())
    x, cost = figures["Changing x"].axes[0].lines[0].get_data()
    near = (x > 0.2) & (x < 0.5)
    np.testing.assert_allclose(cost[near], miss(x[near]), atol=0.025)
    level, cost = figures["The price of spent <= 0.4"].axes[0].lines[0].get_data()
    assert level.min() < 0.35 and level.max() > 0.42
    np.testing.assert_allclose(cost, miss(level), atol=0.025)


def test_the_policy_is_drawn_against_what_matters_and_names_stay_text():
    def model(rng, decide, record):
        for noise, level in rng.random((20, 2)).tolist():
            record(**{"cost": (decide({"noise": noise, "<b>$x^$": level}) - level) ** 2, "<script>": 1})

    run = isac.optimize(
        model, policy=lambda seen, k=0.0: k * seen["<b>$x^$"], vary={"k": (0.0, 2.0)}, episodes=10, **HERE
    )
    axes = run.figures()["The policy"].axes[0]
    seen, done = axes.lines[-1].get_data()
    np.testing.assert_allclose(done, run.best["k"] * np.array(seen))
    assert axes.get_xlabel() == "<b>$x^$"
    assert "<script" not in isac.report(run).read_text("utf-8") + run._repr_html_()


def test_the_callback_ends_a_run_which_is_still_checked_and_can_go_on():
    run = isac.optimize(
        **DIAL, name="a", episodes=60, progress=lambda progress: progress.episodes >= 20, **HERE
    )
    summary = run.summary()
    assert run.status == "done" and 20 <= summary["episodes"] < 30 and summary["value"]["value"]
    assert isac.resume("a", **HERE).history() == isac.optimize(**DIAL, episodes=60, **HERE).history()


CELL = """
import isac_dist as isac
from m import above, offers
run = isac.optimize(offers, policy=above, vary="least=0.0..1.0", maximize="earned", episodes=10, workers=0)
display(run, run.policy, run.figures()["Changing least"])
stopped = isac.optimize("queue", workers=0, episodes=10**6, progress=lambda progress: progress.episodes > 4)
display(stopped.status)
"""


def test_in_a_real_kernel():
    Path("m.py").write_text(Path(models.__file__).read_text())
    messages = []
    manager, client = start_new_kernel()
    try:
        reply = client.execute_interactive(CELL, output_hook=messages.append, timeout=300)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]

    def shown(kind):
        return [message["content"]["data"] for message in messages if message["msg_type"] == kind]

    _, run, policy, figure, status = shown("display_data")
    assert "iteration 1, 4 episodes" in str(shown("update_display_data"))
    assert "The result is <b>least=" in run["text/html"] and "<svg" in figure["image/svg+xml"]
    assert policy["text/plain"].startswith("<rule above(least=") and status["text/plain"] == "'done'"
