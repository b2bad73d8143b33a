"""Constraints, `cvar` and `quantile`, for black boxes, rules and learned policies."""

import dataclasses

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import isac_dist as isac
from benchmarks.rules import service
from isac_dist.core.formulas import Constraint, Formula
from isac_dist.core.measures import Tangent, Totals
from isac_dist.core.variables import Variables
from isac_dist.learners.auto.search.experience import Experience
from isac_dist.learners.auto.search.forecast import RuleForecast
from isac_dist.learners.auto.search.moves import most_telling
from isac_dist.learners.auto.settings import DEFAULTS
from isac_dist.offpolicy.surface.cube import Cube
from isac_dist.offpolicy.surface.surrogate import Belief, Surrogate
from isac_dist.offpolicy.surface.taming import tamed_surrogate
from isac_dist.offpolicy.surface.tries import Tries
from isac_dist.options.ranges import ranges
from tests import models
from tests.models import DIAL
from tests.support import cli, contents, filled_window, setting

HERE = {"workers": 0}
GRID = (np.arange(400) + 0.5) / 400


def earned_and_taken(run):
    chances = run.policy.probabilities(GRID[:, None])[:, 1]
    return 10 * np.mean(chances * GRID), 10 * chances.mean()


def test_a_margin_shrinks_as_the_evidence_grows():
    run = isac.optimize(**DIAL, constraints=["spent <= 0.3", "miss >= -1"], episodes=300, **HERE)
    course = [row["best"]["x"] for row in run.history()]
    early = np.mean(course[2:6])
    assert early < course[-1] and 0.28 < course[-1] <= 0.3
    near, far = run.summary()["constraints"]
    assert near["constraint"] == "spent <= 0.3" and near["interval"][0] < course[-1] < near["interval"][1]
    assert near["holds"] is not False and far["holds"] is True


def test_the_steps_forecast_a_service_level_at_settings_that_never_played():
    case = service.FILL_RATE
    experiment, player = setting(**case.options)
    task = experiment.task
    window = filled_window(
        player, task.policy, [[5, 50, 1], [20, 90, 1], [12, 70, 1]], 2, metrics=task.options.watched
    )
    cube = Cube(case.variables)
    forecast = RuleForecast(
        task, cube, Experience.of(None, window, task.options), DEFAULTS, np.random.default_rng(0)
    )
    asked = np.array([[6, 80, 1], [17, 60, 1]])
    truth = [-case.measured(parameters, range(100))[1] for parameters in asked]
    np.testing.assert_allclose(forecast(cube.points(asked))[:, 1], truth, atol=0.02)
    assert truth[1] - truth[0] > 0.04


def test_with_nothing_feasible_it_says_so_and_shows_the_nearest():
    words = "--vary x=0.0..1.0 --minimize miss --workers 0 --episodes 60 --name no --constraint"
    printed = cli("run", f"{models.__file__}:dial", *words.split(), "spent >= 1.5").stdout
    assert "nothing feasible was found" in printed and "does not hold" in printed
    summary = isac.open_run("no").summary()
    assert summary["best"]["x"] > 0.9 and summary["feasible"] is summary["constraints"][0]["holds"] is False


def test_an_event_that_a_few_episodes_never_met_is_not_ruled_out():
    run = isac.collect(lambda rng: {"cost": 7, "floods": rng.random() < 0.02}, episodes=20, seed=1, **HERE)
    (answer,) = run.evaluate(constraints=["floods <= 0.01", "floods <= 0.5", "cost <= 7"])
    assert answer["metrics"]["floods"]["value"] == 0
    assert [constraint["holds"] for constraint in answer["constraints"]] == [None, True, True]


def insure(rng, cover=0.0):
    """The mean loss is least with no cover. Its tail is least at 0.77."""
    return {"loss": cover**2 + (1 - cover) * rng.normal(0, 1.1)}


@pytest.mark.parametrize(("kind", "depth"), [("cvar", stats.norm.pdf(0.8416) / 0.2), ("quantile", 0.8416)])
def test_a_tail_is_minimised(kind, depth):
    options = {"vary": {"cover": (0.0, 1.0)}, "episodes": 300, "fresh": 400}
    run = isac.optimize(insure, minimize=f"{kind}(loss, 0.8)", **options, **HERE)
    cover = run.best["cover"]
    assert cover == pytest.approx(1.1 * depth / 2, abs=0.2)
    value = run.summary()["value"]
    assert (
        value["reliable"]
        and value["interval"][0] < -(cover**2) - 1.1 * depth * (1 - cover) < value["interval"][1]
    )
    (thin,) = run.evaluate(minimize=f"{kind}(loss, 0.99)")
    assert "needs 1,000 independent episodes" in thin["reason"]


def test_a_learned_policy_meets_a_constraint():
    run = isac.optimize(models.offers, maximize="earned", constraints="taken <= 3", episodes=400, **HERE)
    earned, taken = earned_and_taken(run)
    assert taken <= 3 and earned > 0.8 * 5 * (1 - 0.7**2)  # A margin of so few episodes costs the rest.
    assert "The price of taken &lt;= 3" in isac.report(run).read_text("utf-8")


def test_the_best_policy_under_a_constraint_may_be_a_lottery():
    def step(state, action, rng):
        return 0, float(action), True, {"used": action}

    arms = isac.Simulator(lambda rng: 0, step, Discrete(1), Discrete(2))
    run = isac.optimize(arms, constraints=["used <= 0.3", "reward >= 0"], episodes=1000, fresh=0, **HERE)
    assert 0.22 < run.policy.probabilities([0])[0, 1] <= 0.3


def test_a_learned_policy_shuns_a_risk_that_its_mean_would_take():
    def bets(rng, decide, record):
        for shock in rng.normal(size=4).tolist():
            record(loss=decide(0, actions=2) * (2 * shock - 0.3))

    policy = isac.optimize(bets, minimize="cvar(loss, 0.8)", episodes=100, fresh=0, **HERE).policy
    assert policy.probabilities([[0]])[0, 1] < 0.05


@pytest.mark.parametrize(
    "options",
    [
        DIAL | {"constraints": "quantile(spent, 0.9) <= 0.4"},
        {"problem": "tests.models:offers", "maximize": "earned", "constraints": "taken <= 3"},
        {"problem": "tests.models:stall", "vary": {"size": (1, 6)}, "constraints": "cost >= -2"},
    ],
)
def test_resuming_changes_nothing(options):
    isac.optimize(name="whole", iterations=5, fresh=0, **options, **HERE)
    isac.optimize(name="parts", episodes=5, fresh=0, **options, **HERE)
    isac.resume("parts", iterations=5, **HERE)
    assert contents("parts") == contents("whole")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"constraints": "spent = 1"}, "must have one >= or <="),
        ({"constraints": "0 <= spent <= 1"}, "two constraints"),
        ({"constraints": "1 <= 2"}, "names no metric"),
        ({"constraints": "spend <= 1"}, "a constraint names 'spend'.*Did you mean 'spent'"),
        ({"constraints": "spent) + (miss <= 1"}, "does not parse"),
        ({"constraints": "open('x') <= spent"}, "is not arithmetic"),
        ({"constraints": [1]}, "must be a text"),
        ({"minimize": "cvar(miss, 95)"}, "a level between 0 and 1"),
        ({"minimize": "cvar(cvar(miss, 0.9), 0.9)"}, "takes arithmetic on metrics"),
        ({"minimize": "quantile(miss)"}, "a level"),
        ({"baseline": models.above}, "use `isac evaluate"),
        ({"baseline": "x=2"}, "runs from 0.0 to 1.0"),
    ],
)
def test_a_faulty_request_is_named_before_the_run_is_created(change, cause):
    with pytest.raises(isac.InputError, match=cause):
        isac.optimize(**DIAL | change, **HERE)
    assert not isac.runs()


@pytest.mark.parametrize("text", ["a / b >= 0.5", "0.5 <= a / b", "a/b ≥ .5", "1 / 2 < a / b"])
def test_a_constraint_reads_either_way(text):
    constraint = Constraint.parse(text)
    assert (constraint.is_floor, constraint.level, constraint.slack.value(np.array([3.0, 4.0]))) == (
        True,
        0.5,
        0.25,
    )


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=30), st.sampled_from([0.13, 0.51, 0.93]))
def test_tails_are_what_sorting_gives(values, level):
    totals = Totals(np.zeros(len(values)), {"x": np.array(values, float)})
    measure = totals.measure(Formula(f"cvar(2 * x, {level}) + 100 * quantile(x, {level})", "it"))
    expected = service.cvar(2.0 * np.array(values), level) + 100 * sorted(values)[int(level * len(values))]
    assert measure.samples(measure.tangent()).mean() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("gamma", [1.0, 0.8])
def test_the_steps_shares_add_up_to_each_episodes_sample(gamma):
    experiment, player = setting("queue", algorithm="isac")
    episodes = player.play(np.array(experiment.task.options.initial), range(40))
    episodes = dataclasses.replace(episodes, metrics={"a": episodes.rewards, "b": np.ones(episodes.steps)})
    formula = Formula("cvar(a / b, 0.7) * b + quantile(a, 0.4) / a", "it")
    table = Totals.of(episodes, gamma).table(formula)
    tangent = Tangent(formula, table, np.full(40, 1 / 40))
    paid = dataclasses.replace(episodes, rewards=tangent.paid(episodes, gamma))
    np.testing.assert_allclose(paid.returns(gamma), tangent.samples(table), atol=1e-8)


def slack_of_tries(places, slacks):
    """What both surrogates take, for one episode at each place in a range from 0 to 1."""
    cube = Cube(Variables(ranges({"x": (0.0, 1.0)})))
    numbers = np.arange(len(places))
    return cube, Tries.of(numbers, numbers, places[:, None]), Totals(slacks, {}).objective(None)


def test_a_wait_that_explodes_far_away_does_not_blur_the_edge_of_its_constraint():
    def worst_error(fit):
        rng = np.random.default_rng(0)
        places = np.append(rng.uniform(0, 0.4, 8), rng.uniform(0.5, 1, 24))
        waits = np.exp(12 * (0.7 - places)) * rng.lognormal(-0.045, 0.3, len(places))
        surrogate = fit(*slack_of_tries(places, 1 - waits), None, None, np.array([0.75]))
        belief = surrogate.belief(near := np.array([[0.7], [0.8], [0.9]]))
        return np.max(np.abs(belief.means - 1 + np.exp(12 * (0.7 - near[:, 0]))) + belief.deviations)

    assert worst_error(tamed_surrogate) < 0.5 < worst_error(Surrogate)


def test_rare_disasters_count_in_full_towards_a_constraint():
    places = np.random.default_rng(0).random(200)
    floods = np.arange(200) % 10 == 0
    surrogate = tamed_surrogate(*slack_of_tries(places, 0.05 - floods), None, None, np.array([0.5]))
    assert surrogate.means(GRID[:, None]).mean() == pytest.approx(-0.05, abs=0.01)


def test_news_of_a_slack_is_never_taken_to_do_harm():
    """The best of two settings has no slack to spare, and the try of the other tells nothing."""
    doubt = np.diag([1.0, 1e-12])
    objective = Belief(np.array([1.0, -9.0]), 0 * doubt, 0 * doubt, np.eye(2))
    slack = Belief(np.array([0.0, 1.0]), doubt, doubt, doubt + np.eye(2))
    _, promise = most_telling([objective, slack], np.array([5.0]), 0.0, 2)
    assert promise > -1e-3
