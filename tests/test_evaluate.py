"""`evaluate`, against padded textbook formulas, exact values, and the faults of similar tools."""

import dataclasses
import json
import math

import numpy as np
import pytest
from gymnasium import Env
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

import isac_dist as isac
from isac_dist.core.episodes import Episodes
from isac_dist.experiment import Experiment
from isac_dist.offpolicy import step_mixture
from isac_dist.offpolicy.critics import counted
from isac_dist.offpolicy.estimators.per_decision import StepWeights
from isac_dist.offpolicy.sample import Sample, Source
from isac_dist.offpolicy.step_mixture import Behaviour
from isac_dist.offpolicy.target import Target
from isac_dist.offpolicy.value import doubt
from isac_dist.offpolicy.value.evaluator import Evaluator
from tests.support import cli, cli_json, finite_differences, setting

ESTIMATORS = ("is", "wis", "pdis", "wpdis", "isac", "direct", "dr", "wdr")


def collect(problem, parameters=None, episodes=200, **options):
    return isac.collect(problem, parameters=parameters, episodes=episodes, workers=0, **options)


def exact(problem, parameters, **options):
    experiment = Experiment.new({"problem": problem, "algorithm": "isac", **options})
    return experiment.exact_value(np.array(parameters, float).ravel())


def covers(answer, truth, slack=1.5):
    low, high = answer["interval"]
    return abs(answer["value"] - truth) <= slack * (high - low) / 2


def played(problem, behaviours, each, known=True, edit=None, **options):
    """A sample made without a store, and the policy's family."""
    experiment, player = setting(problem, algorithm="is", **options)
    policy, behaviours = experiment.task.policy, np.array(behaviours, float)
    parts = [player.play(b, range(i * each, (i + 1) * each), i) for i, b in enumerate(behaviours)]
    episodes = (edit or (lambda same: same))(Episodes.join(parts))
    by_number = {i: Behaviour(policy, b) for i, b in enumerate(behaviours) if known}
    return Sample([Source(episodes, 0, by_number)], experiment.facts(), options.get("gamma", 1.0)), policy


def walk(actions=2, steps=4):
    """Three states. The reward is the action's number plus noise."""

    def step(state, action, rng):
        return int(3 * rng.random()), action + rng.random(), False

    return isac.Simulator(lambda rng: 0, step, Discrete(3), Discrete(actions), steps)


@pytest.fixture(scope="module")
def queue(tmp_path_factory):
    store = tmp_path_factory.mktemp("queue") / "isac.db"
    return collect("queue", np.linspace(10, 70, 20), 2000, name="q", store=store)


@pytest.mark.parametrize("ratios", ["own", "mixture"])
def test_plain_estimators_equal_their_formulas_on_padded_tables(ratios):
    thetas, gamma = np.array([20.0, 35.0, 60.0]), 0.999
    run = collect("queue", thetas, 30, gamma=gamma)
    steps = isac.sql("select episode, t, observation, action, reward, log_prob from steps").to_pydict()
    episode, t, seen, action, reward, logged = map(np.array, steps.values())

    def padded(values, filler):
        table = np.full((30, t.max() + 1), filler)
        table[episode, t] = values
        return table

    def prefixes(theta):
        fast = 1 / (1 + np.exp(-0.1 * (seen - theta)))
        return padded(np.where(action, fast, 1 - fast), 1.0).cumprod(axis=1)

    mixture = np.mean([prefixes(theta) for theta in thetas], axis=0)
    weights = prefixes(40) / (mixture if ratios == "mixture" else padded(np.exp(logged), 1.0).cumprod(axis=1))
    rewards, last = padded(reward * gamma**t, 0.0), weights[:, -1]
    expected = {
        "is": np.mean(last * rewards.sum(axis=1)),
        "wis": np.average(rewards.sum(axis=1), weights=last),
        "pdis": (weights * rewards).sum() / 30,
        "wpdis": (weights * rewards / weights.sum(axis=0)).sum(),
    }
    for name, value in expected.items():
        (answer,) = run.evaluate([40.0], estimator=name, ratios=ratios)
        assert answer["value"] == pytest.approx(value, rel=1e-9)
        assert answer["ess"] == pytest.approx(last.sum() ** 2 / (last @ last))


@given(
    st.lists(st.integers(1, 5), min_size=2, max_size=6), st.integers(0, 99), st.sampled_from([-900, 0, 900])
)
def test_influence_is_the_derivative_by_an_episodes_log_weight(lengths, seed, shift):
    rng, offsets = np.random.default_rng(seed), np.append(0, np.cumsum(lengths))
    logs, terms = rng.normal(size=(2, offsets[-1]))

    def weighted(change):
        return StepWeights.of_logs(logs + shift + np.repeat(change, lengths), offsets).weighted(terms)

    origin = np.zeros(len(lengths))
    slopes = finite_differences(lambda change: weighted(change)[0], origin)
    np.testing.assert_allclose(weighted(origin)[1], slopes, atol=1e-6)


def test_every_estimator_holds_the_truth_and_the_default_is_far_sharper(queue):
    answers = {name: queue.evaluate([30.0, 50.0], estimator=name) for name in ESTIMATORS}
    for pair in answers.values():
        for answer in pair:
            assert answer["reliable"] and covers(answer, exact("queue", answer["parameters"])), answer
    assert queue.evaluate([30.0, 50.0]) == answers["wdr"]
    assert answers["wdr"][0]["stderr"] < answers["wis"][0]["stderr"] / 5


def test_the_default_stays_right_with_a_poor_critic_and_direct_admits_that_it_does_not(queue):
    def useless(length):
        return [1.0, length % 2]

    truth = exact("queue", [30])
    (default,), (direct,) = (
        queue.evaluate([30], features=useless, estimator=name) for name in ("wdr", "direct")
    )
    assert default["reliable"] and covers(default, truth)
    assert not direct["reliable"] and "critic" in direct["reason"] and covers(direct, truth)


@pytest.mark.parametrize(
    ("problem", "behaviours", "target"),
    [
        ("inventory", [[7.5, 35.6], [8.5, 36.4]], [8, 36]),
        ("lqr", [np.zeros(12), np.eye(12)[2] * -0.2], np.eye(12)[2] * -0.1),
        ("gridworld", [np.zeros(484)], np.random.default_rng(0).normal(size=484) / 10),
    ],
)
def test_built_in_problems(problem, behaviours, target):
    run = collect(problem, behaviours, 600)
    (answer,), (plain,) = run.evaluate(target), run.evaluate(target, estimator="wis")
    assert answer["reliable"] and covers(answer, exact(problem, target)), answer
    assert answer["stderr"] < plain["stderr"]


@pytest.mark.parametrize("problem", ["queue", "lqr"])
def test_on_the_behaviour_itself_every_weight_is_one(problem):
    run = collect(problem, episodes=50)
    mean = run.episodes()["total_reward"].to_numpy().mean()
    for name in ESTIMATORS[:4]:
        (answer,) = run.evaluate(estimator=name)
        assert (answer["ess"], answer["tail"], answer["value"]) == (50, 0, pytest.approx(mean, rel=1e-12))
    assert run.evaluate() == run.evaluate()


@pytest.mark.parametrize("logits", [[0, 0], [0, -1e6], [-1e300, 1e300]])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_extreme_log_probabilities_give_no_nan(name, logits):
    def edit(episodes):
        return dataclasses.replace(episodes, log_probs=np.append(-800.0, episodes.log_probs[1:]))

    sample, policy = played(walk(steps=12), [np.zeros(6)], 40, known=False, edit=edit)
    answer = Evaluator(sample, policy).answer(np.tile(np.array(logits, float), 3), name)
    assert np.isfinite(answer[:3]).all() == (answer.ess > 0) == (logits[0] == 0)
    assert answer.ess < 2 and answer.reason


def test_long_gaussian_episodes_far_from_the_origin_have_finite_weights():
    def step(state, action, rng):
        return np.array([12_000 + rng.random()]), -(action[0] ** 2), False

    spaces = Box(0, 2e4, (1,), np.float64), Box(-np.inf, np.inf, (1,), np.float64)
    far = isac.Simulator(lambda rng: np.array([12_000.0]), step, *spaces, 2000)
    sample, policy = played(far, [[0, 0, 0], [1e-4, 0, 0]], 3)
    target = np.array([1e-3, 0, 0])
    assert np.isfinite(Target(sample, policy, target).log_weights).all()
    for name in ESTIMATORS:
        answer = Evaluator(sample, policy).answer(target, name)
        assert np.isfinite(answer[:5]).all() and answer.reason


@pytest.mark.parametrize("ends", [False, True], ids=["truncated", "goal on the last step"])
def test_the_time_limit_is_the_end(ends):
    def step(t, action, rng):
        return t + 1, 1.0, ends and t == 4

    steady = isac.Simulator(lambda rng: 0, step, Discrete(1), Discrete(2), 5, observe=lambda t: 0)
    run = collect(steady, episodes=30, gamma=0.9)
    for name in ESTIMATORS:
        assert run.evaluate(estimator=name)[0]["value"] == pytest.approx(4.0951)
    assert run.evaluate(gamma=1)[0]["value"] == pytest.approx(5)


def test_a_long_time_limit_is_extrapolated(monkeypatch):
    sample, policy = played(walk(steps=300), [np.zeros(6)], 30)
    whole = Evaluator(sample, policy).answer(np.zeros(6), "direct")
    monkeypatch.setattr(counted, "_KEPT", 50)
    short = Evaluator(sample, policy).answer(np.zeros(6), "direct")
    assert short[:3] == pytest.approx(whole[:3], rel=1e-3) and whole.value == pytest.approx(300, rel=0.03)


@pytest.mark.parametrize("ratios", ["own", "mixture"])
def test_actions_that_the_data_never_could_take(ratios):
    run = collect(walk(3), [np.tile([0, 0, -1000], 3)], 300)
    for logit, reliable in ((0, False), (-7, False), (-1000, True)):
        (answer,) = run.evaluate(np.tile([0, 0.1, logit], (3, 1)), ratios=ratios)
        assert answer["reliable"] == reliable and (reliable or "never could" in answer["reason"])


def test_such_actions_on_continuous_observations():
    left = np.eye(10)[4] * 1000
    (answer,) = collect("CartPole-v1", [left], 40).evaluate(np.eye(10)[4] * 4)
    assert "never" in answer["reason"]


def test_actions_unseen_by_chance_do_not_count_against_the_data():
    run, target = collect(walk(200, 1), episodes=300), np.tile(np.linspace(0, 1, 200), 3)
    (answer,) = run.evaluate(target)
    assert answer["reliable"] and covers(answer, 0.5 + np.average(range(200), weights=np.exp(target[:200])))


def test_poor_overlap_is_reported(queue):
    (answer,) = queue.evaluate([200.0])
    assert not answer["reliable"] and "overlap" in answer["reason"]


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_the_tail_index_of_pareto_weights(shape):
    logs = shape * np.random.default_rng(0).exponential(size=40_000)
    assert doubt.tail_index(logs, 5000) == pytest.approx(shape, rel=0.1)


def test_groups_of_policies_keep_the_weights_honest(monkeypatch):
    monkeypatch.setattr(step_mixture, "_WORK", 1)
    monkeypatch.setattr(step_mixture, "_NUMBERS_AT_ONCE", 1000)
    thetas = np.linspace(20, 50, 24)
    sample, policy = played("queue", thetas[:, None], 2)
    for group in range(3):
        members = np.flatnonzero(sample.episodes.policies % 3 == group)
        weights = [
            np.exp(Target(sample, policy, theta).log_weights[members]) for theta in thetas[group::3, None]
        ]
        np.testing.assert_allclose(np.mean(weights, axis=0), 1)


def test_masks_and_another_family():
    class Masked(Env):
        observation_space, action_space = Discrete(1), Discrete(3)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {"action_mask": np.array([1, 1, self.np_random.random() < 0.5], np.int8)}

        def step(self, action):
            return 0, float(action), True, False, {"action_mask": np.ones(3, np.int8)}

    run, odds = collect(Masked(), episodes=400), np.array([1.0, 2.0, 3.0])
    share = np.mean(isac.sql("select log_prob from steps")["log_prob"].to_numpy() < -1)
    (answer,) = run.evaluate(np.column_stack([np.log(odds), np.zeros(3)]), policy="softmax")
    assert answer["reliable"] and answer["value"] == pytest.approx(share * 8 / 6 + (1 - share) * 2 / 3)


def test_windows_and_pools(store):
    runs = [
        collect("queue", [30], 40, name=name, seed=seed, store=store)
        for name, seed in zip("abc", (1, 1, 2), strict=True)
    ]
    alone, twice, apart = (
        isac.evaluate(names, store=store)[0] for names in ("a", ["a", "b"], ["a", runs[2]])
    )
    assert (alone["ess"], twice["ess"], apart["ess"]) == (40, 40, 80)
    assert twice["interval"] == pytest.approx(alone["interval"])
    (recent,) = runs[0].evaluate(window=10, estimator="wis")
    assert recent["value"] == pytest.approx(runs[0].episodes()["total_reward"].to_numpy()[-10:].mean())
    assert not recent["reliable"]
    collect("queue", [30], 5, name="dear", store=store, arg={"price": 99})
    with pytest.raises(isac.InputError, match="not runs of one problem"):
        isac.evaluate(["a", "dear"], store=store)


def test_the_isac_estimator_repeats_the_learners_estimate():
    run = isac.optimize("queue", algorithm="isac", initial=[50], iterations=1, fresh=0, workers=0)
    (answer,) = run.evaluate([50], estimator="isac")
    values = json.loads(isac.sql("select details from iterations")["details"][0].as_py())["profile"]["values"]
    assert answer["value"] == pytest.approx(values[len(values) // 2])
    assert run.evaluate()[0]["parameters"] == run.parameters.tolist()


SIMULATOR = """
from gymnasium.spaces import Discrete
observation_space, action_space, max_steps = Discrete(1), Discrete(2), 1
def reset(rng): return 0
def step(state, action, rng): return 0, action + rng.random() + {shift}, True
"""


def test_only_fresh_loads_the_simulator_and_its_episodes_are_new(tmp_path):
    (file := tmp_path / "bandit.py").write_text(SIMULATOR.format(shift=0))
    run = collect(str(file), episodes=100)
    (answer,) = run.evaluate(fresh=100, estimator="wis")
    assert answer["reliable"] and answer["fresh"]["value"] != answer["value"] and covers(answer["fresh"], 1)
    assert len(run.episodes()) == 100
    file.write_text(SIMULATOR.format(shift=3))
    assert "fresh episodes disagree" in run.evaluate(fresh=100)[0]["reason"]
    file.unlink()
    assert run.evaluate()[0]["reliable"]
    with pytest.raises(isac.InputError, match="no file"):
        run.evaluate(fresh=1)


def test_objects_are_passed_again(caplog):
    def coin(chance):
        return isac.CustomPolicy(
            lambda p, seen, rng: int(rng.random() < chance * p[0]),
            lambda p, seen, action: math.log(chance * p[0] if action else 1 - chance * p[0]),
            [0.5],
        )

    run = collect(walk(), [0.4, 0.6], 100, name="own", policy=(own := coin(1.0)))
    with pytest.raises(isac.InputError, match="policy="):
        isac.evaluate("own", [0.5])
    with pytest.raises(isac.InputError, match="problem="):
        isac.evaluate("own", [0.5], policy=own, fresh=5)
    assert isac.evaluate("own", [0.5], policy=own, problem=walk(), fresh=5) == run.evaluate([0.5], fresh=5)
    (other,) = isac.evaluate("own", [1.0], policy=coin(0.5))
    assert "logged probabilities" in caplog.text
    assert other["interval"] == pytest.approx(run.evaluate([0.5], ratios="own")[0]["interval"])


@pytest.mark.parametrize(("problem", "size", "truth"), [(walk(), 6, 4.0), ("CartPole-v1", 10, 22.2)])
def test_missing_probabilities_are_never_invented(problem, size, truth):
    def edit(episodes):
        return dataclasses.replace(episodes, log_probs=np.full(episodes.steps, np.nan))

    evaluator = Evaluator(*played(problem, [np.zeros(size)], 200, known=False, edit=edit))
    for name in set(ESTIMATORS) - {"direct"}:
        with pytest.raises(isac.InputError, match="needs the probability"):
            evaluator.answer(np.zeros(size), name)
    answer = evaluator.answer(np.zeros(size), "direct")
    assert (
        answer.value == pytest.approx(truth, rel=0.15)
        and answer.margin > 0
        and "no probabilities" in answer.reason
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "wdrr"}, "Did you mean 'wdr'"),
        ({"windw": 3}, "Did you mean 'window'"),
        ({"parameters": [float("nan")]}, "finite"),
        ({"parameters": []}, "no numbers"),
        ({"parameters": "a,b"}, "numbers"),
        ({"parameters": [1, 2], "policy": "tabular"}, "takes 202"),
        ({"window": 0}, "window"),
    ],
)
def test_bad_input(queue, options, message):
    with pytest.raises(isac.InputError, match=message):
        queue.evaluate(**options)


def test_a_log_gives_the_answers_of_its_run(queue):
    columns = "episode, t, observation, action, reward, exp(log_prob) prob"
    log = isac.import_run(isac.sql(f"select {columns} from steps", store=queue.location.path), name="log")
    logits = np.column_stack([np.zeros(101), 0.1 * (np.arange(101) - 40)])
    for name in ("wis", "pdis"):
        (ours,), (theirs,) = (
            log.evaluate(logits, policy="tabular", estimator=name),
            queue.evaluate(40, estimator=name, ratios="own"),
        )
        assert ours["interval"] == pytest.approx(theirs["interval"])
    (answer,) = log.evaluate(logits, policy="tabular", problem="queue", fresh=200)
    assert covers(answer, exact("queue", [40])) and answer["fresh"]["agrees"]
    with pytest.raises(isac.InputError, match="--policy"):
        log.evaluate()
    assert "imported log" in isac.report(log).read_text(encoding="utf-8")


def test_unfinished_episodes_are_a_reason():
    def edit(episodes):
        return dataclasses.replace(episodes, truncated=episodes.numbers % 4 > 0)

    evaluator = Evaluator(*played(walk(), [np.zeros(6)], 40, edit=edit))
    assert "25% of the episodes are unfinished" in evaluator.answer(np.zeros(6), "wdr").reason


def test_a_pruned_run_answers_from_the_steps_that_it_keeps():
    run = isac.optimize("queue", name="cut", algorithm="isac", batch=20, window=40, iterations=6, workers=0)
    before = run.evaluate([30], window=40), run.evaluate()
    isac.prune("cut")
    assert (run.evaluate([30], window=40), run.evaluate()) == before and run.evaluate([30])[0][
        "episodes"
    ] < 120
    assert run.episodes(iteration=6, last=3)["episode"].to_pylist() == [117, 118, 119]


def test_the_command(queue):
    words = "evaluate", "q", "--store", queue.location
    np.save("sweep.npy", np.zeros((3, 202)))
    answers = cli_json(*words, "--policy", "tabular", "--parameters", "sweep.npy")
    assert answers == json.loads(json.dumps(queue.evaluate(policy="tabular"))) * 3
    assert {"value", "stderr", "interval", "ess", "reliable", "estimator"} <= answers[0].keys()
    lines = cli(*words, "--parameters", "30,200", "--fresh", 50).stdout.splitlines()
    assert "cost" in lines[1] and lines[2].endswith("yes") and "no: poor overlap" in lines[3]
