"""Every family of policies against its contract, on every kind of space."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import isac_dist as isac
from isac_dist.core.episodes import Decisions
from isac_dist.core.spaces import Space
from isac_dist.policies import base, checks
from isac_dist.policies.catalogue import make_policy

BOX = spaces.Box(-2, 2, (3,))
MIXED = spaces.Dict(
    grid=spaces.Box(0, 255, (2, 2), np.uint8),
    rest=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2), spaces.MultiDiscrete([2, 4])]),
)
WHOLE = spaces.Box(np.array([-3, 0, 7, 0]), np.array([3, 10**12, 7, 1]), dtype=int)
CASES = [
    ("threshold:0.5", spaces.Box(0, 9, (1,)), spaces.Discrete(2, start=3)),
    ("tabular", spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)]), spaces.Discrete(4)),
    ("softmax:2", BOX, spaces.MultiDiscrete([2, 3])),
    ("softmax", MIXED, spaces.Discrete(9)),
    ("gaussian", BOX, spaces.Box(np.float32([-1, 0]), np.float32([1, np.inf]))),
    ("network:9,5", BOX, spaces.Box(-1, 1, (2,))),
    ("network", MIXED, spaces.Discrete(3)),
    ("flexible", MIXED, spaces.MultiDiscrete([2, 3])),
    ("flexible", BOX, spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(0, 500))),
    ("gaussian", BOX, WHOLE),
    ("gaussian", BOX, spaces.Box(0, 6, (1,), np.uint8)),
    ("gaussian", BOX, spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3, start=1), WHOLE])),
    ("network:4", BOX, spaces.Dict(a=spaces.MultiBinary(2), b=spaces.Box(0, 5))),
    ("tabular", spaces.Discrete(3), spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 5, (), int))),
    ("isac_dist.problems.inventory:smooth_reorder", spaces.Discrete(30), spaces.Discrete(101)),
]


def family(spec, seen, done):
    return make_policy(
        spec, {"observation_space": Space.of(seen).description, "action_space": Space.of(done).description}
    )


def sampled(policy, parameters, observations):
    actions = np.zeros((len(observations), policy.action_space.width), policy.action_space.dtype)
    sampler, stream = policy.direct_sampler(parameters), np.ones(1, np.uint64)
    for i in range(len(actions)):
        sampler.callable()(sampler.arguments, observations, actions, i, np.empty(0, bool), stream)
    return Decisions.plain(observations, actions)


@pytest.mark.parametrize(("spec", "seen", "done"), CASES, ids=[case[0] for case in CASES])
def test_the_contract(spec, seen, done, monkeypatch):
    policy, rng = family(spec, seen, done), np.random.default_rng(0)
    seen.seed(0)
    space = policy.observation_space
    rows = np.array([space.flatten(seen.sample()) for _ in range(150)], space.dtype)
    assert space.restore(rows[0]) in seen and (space.flatten(space.restore(rows[0])) == rows[0]).all()
    start = policy.calibrated(policy.initial(0), rows)
    parameters = start + rng.normal(size=policy.size) * (
        0.003 if seen is MIXED and spec == "softmax" else 0.2
    )
    decisions = sampled(policy, parameters, rows)
    assert policy.action_space.restore(decisions.actions[0]) in done
    for fault in (checks.total_fault, checks.sampling_fault, checks.gradient_fault):
        assert fault(policy, parameters, decisions) is None
    whole = policy.linearise(parameters, decisions)
    alone = [policy.log_probs(parameters, decisions.part(slice(i, i + 1)))[0] for i in range(150)]
    assert whole.log_probs.tolist() == alone
    weights, direction = rng.normal(size=150), rng.normal(size=policy.size)
    assert whole.pull(weights) @ direction == pytest.approx(weights @ whole.push(direction))
    assert (policy.draws(parameters, rows, decisions.masks, rng) != decisions.actions).any()
    pairs = decisions.actions.reshape(75, 2, -1)
    several = policy.alternatives(parameters, rows[:75], decisions.masks[:75], pairs)
    singly = policy.linearise(parameters, Decisions.several(rows[:75], decisions.masks[:75], pairs))
    np.testing.assert_allclose(several.log_probs.ravel(), singly.log_probs, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(
        several.pull(weights.reshape(75, 2)), singly.pull(weights), rtol=1e-7, atol=1e-9
    )
    likeliest = [
        policy.greedy(one, rows, decisions.masks) for one in (parameters, policy.sharpened(parameters, 9))
    ]
    np.testing.assert_array_equal(*likeliest)
    monkeypatch.setattr(base, "_KEPT", 0)
    monkeypatch.setattr(base, "_PIECE", 1)
    np.testing.assert_allclose(
        policy.linearise(parameters, decisions).pull(weights), whole.pull(weights), atol=1e-9
    )


def test_a_gaussian_gives_its_bounds_the_tails():
    policy, parameters = (
        family("gaussian", spaces.Box(0, 1, (1,)), spaces.Box(-1, 1, (1,))),
        np.array([0, 0.9, 0.0]),
    )

    def probability(action):
        return np.exp(policy.log_probs(parameters, Decisions.plain(np.zeros((1, 1)), np.array([[action]]))))[
            0
        ]

    assert (probability(1.0), probability(-1.0)) == pytest.approx((stats.norm.sf(0.1), stats.norm.cdf(-1.9)))
    assert probability(1.0) + probability(-1.0) + integrate.quad(probability, -1, 1)[0] == pytest.approx(1)
    actions = sampled(policy, parameters, np.zeros((4000, 1), np.float32)).actions
    assert (actions == 1).mean() == pytest.approx(probability(1.0), abs=0.03)


@pytest.mark.parametrize(("mean", "deviation"), [(0.3, 1.0), (-9.0, 0.4), (2.5, 0.01), (40.0, 2000.0)])
def test_a_whole_number_has_the_probability_of_the_draws_that_round_to_it(mean, deviation):
    policy = family("gaussian", spaces.Box(0, 1, (1,)), spaces.Box(-5, 5, (1,), int))
    parameters, edges = np.array([0, mean, np.log(deviation)]), [-np.inf, *np.arange(-4.5, 5), np.inf]
    every = Decisions.plain(np.zeros((11, 1)), np.arange(-5, 6)[:, None])
    expected, log_probs = np.diff(stats.norm.cdf(edges, mean, deviation)), policy.log_probs(parameters, every)
    np.testing.assert_allclose(np.exp(log_probs), expected, rtol=1e-6, atol=1e-15)
    assert np.isfinite(log_probs).all() and checks.gradient_fault(policy, parameters, every) is None
    actions = sampled(policy, parameters, np.zeros((4000, 1), np.float32)).actions[:, 0]
    np.testing.assert_allclose(np.bincount(actions + 5, minlength=11) / 4000, expected, atol=0.03)


@given(st.floats(-1e150, 1e150), st.floats(-1e150, 1e150) | st.floats(-40, 40))
@settings(derandomize=True, deadline=None, database=None)
def test_whole_numbers_have_probabilities_and_scores_at_any_parameters(mean, log_deviation):
    policy = family("gaussian", spaces.Box(0, 1, (1,)), spaces.Box(-5, 5, (1,), int))
    every = Decisions.plain(np.zeros((11, 1)), np.arange(-5, 6)[:, None])
    linear = policy.linearise(np.array([0, mean, log_deviation]), every)
    assert np.exp(linear.log_probs).sum() == pytest.approx(1) and np.isfinite(linear.push(np.ones(3))).all()


@pytest.mark.parametrize(("problem", "policy"), [("Pendulum-v1", "network:4"), ("inventory", None)])
def test_a_saved_policy_works_without_ray_or_the_store(problem, policy):
    run = isac.optimize(problem, policy=policy, algorithm="is", batch=3, iterations=2, workers=0)
    observation = [0.6, 0.8, 1.0] if policy else -3
    expected = run.policy.act(observation, greedy=True)
    run.policy.save("policy.json")
    Path("isac.db").unlink()
    script = (
        "import sys, isac_dist; policy = isac_dist.load_policy('policy.json');"
        f"policy.act({observation});"
        f"print(policy.act({observation}, greedy=True), {{'ray', 'sqlalchemy'}} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{expected} set()\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1]", "not a policy"),
        ('{"format": "isac-dist policy 1", "policy": "own.py:p"}', "pass that as policy="),
    ],
)
def test_a_policy_file_runs_no_code(text, message):
    Path("own.py").write_text("open('ran', 'w')")
    Path("policy.json").write_text(text)
    with pytest.raises(isac.InputError, match=message):
        isac.load_policy("policy.json")
    assert not Path("ran").exists()
