"""Masks from every source, whole-number and mixed actions, and policies that leave nothing to chance."""

import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import isac_dist as isac
from isac_dist.core.spaces import Space
from tests.support import setting


class Doors(gymnasium.Env):
    """One of three doors is locked, and would pay the most."""

    observation_space = action_space = Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.seen(), {}

    def step(self, action):
        assert action != self.locked
        return self.seen(), float(action), self.np_random.random() < 0.2, False, {}

    def seen(self):
        self.locked = int(self.np_random.integers(3))
        return self.locked


class WithMethod(Doors):
    def action_masks(self):
        return [door != self.locked for door in range(3)]


class Masker(gymnasium.Wrapper):
    def action_masks(self):
        return np.arange(3) != self.unwrapped.locked


class InObservation(Doors):
    observation_space = Dict(action_mask=MultiBinary(3), locked=Discrete(3))

    def seen(self):
        return {"locked": super().seen(), "action_mask": (np.arange(3) != self.locked).astype(np.int8)}


@pytest.mark.parametrize(
    "make",
    [
        WithMethod,
        lambda: gymnasium.wrappers.TimeLimit(WithMethod(), 9),
        lambda: gymnasium.wrappers.TimeLimit(Masker(Doors()), 9),
        InObservation,
    ],
)
def test_masks_are_obeyed_and_stored(make):
    experiment, player = setting(make)
    episodes = player.play(experiment.task.policy.initial(0), range(40))
    assert (episodes.masks == (np.arange(3) != episodes.observations[:, -1:])).all()
    np.testing.assert_allclose(episodes.log_probs, np.log(0.5))


def test_a_run_that_began_without_its_masks_goes_on_with_them(monkeypatch):
    class Lenient(InObservation):
        def step(self, action):
            return self.seen(), float(action), self.np_random.random() < 0.2, False, {}

    with monkeypatch.context() as patch:  # As 0.1.0 stored such a run.
        patch.setattr(Space, "joint_mask", lambda *_: None)
        isac.optimize(Lenient, name="a", iterations=2, batch=10, fresh=0, workers=0)
    isac.resume("a", problem=Lenient, iterations=4, workers=0)
    query = "select bool_or(action = observation[4]) from steps group by episode >= 20 order by episode >= 20"
    assert isac.sql(query).columns[0].to_pylist() == [True, False]
    assert isac.export_run("a", "a.parquet")["episodes"] == 40


def test_a_trained_policy_obeys_the_mask_in_its_observation():
    policy = isac.optimize(InObservation, episodes=200, workers=0).policy
    seen = {"locked": 0, "action_mask": [1, 0, 0]}
    assert {policy.act(seen, greedy) for greedy in [True, False] * 10} == {0}
    assert policy.probabilities([seen]).tolist() == [[1, 0, 0]]
    assert policy.act({"locked": 0, "action_mask": [1, 1, 0]}, action_mask=[0, 1, 1]) == 1
    with pytest.raises(isac.InputError, match="allows no action"):
        policy.act(seen, action_mask=[0, 1, 1])


def test_a_mask_in_some_episodes_only_is_an_error():
    class Fickle(Doors):
        resets = 0

        def reset(self, *, seed=None, options=None):
            self.resets += 1
            return 0, {"action_mask": [1, 1, 0]} if self.resets % 2 else {}

        def step(self, action):
            return 0, 0.0, True, False, {}

    with pytest.raises(isac.IsacError, match="action_mask"):
        setting(Fickle)[1].play(np.zeros(9), range(50))


def test_a_mask_may_have_the_parts_of_the_action():
    space = Space.of(Dict(a=Discrete(2), b=Box(0, 1), c=MultiDiscrete([2, 3])))
    parts = {"c": ([0, 1], np.array([1, 0, 1])), "b": None, "a": [1, 0]}
    assert space.mask(parts).tolist() == space.mask([1, 0, 0, 1, 1, 0, 1]).tolist() == [1, 0, 0, 1, 1, 0, 1]


def test_a_policy_of_ones_own_is_rescaled_over_several_masked_choices():
    class Pairs(WithMethod):
        action_space = MultiDiscrete([3, 2], start=[0, 5])

        def action_masks(self):
            return [*super().action_masks(), False, True]

        def step(self, action):
            assert action[1] == 6
            return super().step(action[0])

    uniform = isac.CustomPolicy(None, lambda p, seen, action: math.log(1 / 6), [0.0])
    episodes = setting(Pairs, policy=uniform, algorithm="collect")[1].play(np.zeros(1), range(9))
    np.testing.assert_allclose(episodes.log_probs, np.log(0.5))


def one_step(action_space, reward):
    """The observation is 0 or 1."""

    def step(state, action, rng):
        return state, reward(state, action), True

    return isac.Simulator(lambda rng: int(rng.integers(2)), step, Discrete(2), action_space)


def machine_and_speed(state, machine, speed):
    return (machine == 2 * state) - (speed[0] - 0.5 + state) ** 2


KNOWN_ANSWERS = {  # The action space, the reward, and the best actions as rows, with a tolerance.
    "whole": (Box(0, 20, (1,), int), lambda s, a: -abs(a[0] - 4 - 11 * s), [[4], [15]], 0),
    "wide": (Box(0, 10**6, (1,), int), lambda s, a: -abs(a[0] - 200_000 * (1 + s)), [[2e5], [4e5]], 5000),
    "tuple": (
        Tuple([Discrete(3), Box(-1, 1)]),
        lambda s, a: machine_and_speed(s, *a),
        [[0, 0.5], [2, -0.5]],
        0.1,
    ),
    "dict": (
        Dict(count=Box(0, 9, (1,), np.uint8), way=Discrete(2)),
        lambda s, a: 3 * (a["way"] != s) - abs(a["count"][0] - 7),
        [[7, 1], [7, 0]],
        0,
    ),
}


@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_whole_and_mixed_actions_from_check_to_export(name):
    space, reward, best, tolerance = KNOWN_ANSWERS[name]
    problem, rows = one_step(space, reward), Space.of(space)
    family = None if name == "dict" else "gaussian"  # The default takes long to compile for each space.
    assert [finding for finding in isac.check(problem, policy=family) if not finding.passed] == []
    run = isac.optimize(problem, policy=family, batch=200, iterations=4, workers=0)
    assert len(run.parameters) < (20 if family else 300)  # Not a logit for each whole number.
    run.policy.save("policy.json")
    policy = isac.load_policy("policy.json")
    actions = [policy.act(state, greedy=True) for state in (0, 1)]
    assert all(action in space for action in [*actions, policy.act(0)])
    np.testing.assert_allclose([rows.flatten(action) for action in actions], best, atol=tolerance)

    def widened(action):
        return rows.plain(rows.flatten(action))

    policy.parameters, rng = np.array(run.options["initial"]), np.random.default_rng(0)
    drawn = [float(reward(i % 2, widened(policy.act(i % 2, rng=rng)))) for i in range(4000)]
    (answer,) = run.evaluate([policy.parameters.tolist()])
    assert abs(answer["value"] - np.mean(drawn)) < 4 * math.hypot(answer["stderr"], np.std(drawn) / 4000**0.5)
    isac.export_run(run.name, "steps.parquet")
    isac.import_run("steps.parquet", name="back")
    actions = [
        isac.sql(f"select action from steps where run = '{n}' order by episode") for n in (run.name, "back")
    ]
    assert actions[0].equals(actions[1])


def rule(parameters, length):
    return int(length > parameters[0])


DETERMINISTIC = {
    "sure": (lambda p, s, rng: rule(p, s), lambda p, s, a: 0.0 if a == rule(p, s) else -math.inf),
    "careless": (lambda p, s, rng: rule(p, s), lambda p, s, a: 0.0),
    "with mistakes": (
        lambda p, s, rng: rule(p, s) ^ (rng.random() < 0.1),
        lambda p, s, a: math.log(0.9 if a == rule(p, s) else 0.1),
    ),
}


@pytest.mark.parametrize("algorithm", ["auto", "isac", "is"])
@pytest.mark.parametrize("name", DETERMINISTIC)
def test_a_deterministic_rule_is_refused_before_the_run_is_created(name, algorithm):
    policy = isac.CustomPolicy(*DETERMINISTIC[name], [30.0])
    with pytest.raises(isac.InputError, match=r"Write a deterministic rule as a plain function"):
        isac.optimize("queue", policy=policy, algorithm=algorithm, workers=0)
    assert not Path("isac.db").exists()


def test_a_deterministic_quantity_is_refused_whatever_its_log_prob():
    policy = isac.CustomPolicy(
        lambda p, x, rng: p * x[:2], lambda p, x, a: -sum((a - p * x[:2]) ** 2), [1, 1]
    )
    with pytest.raises(isac.InputError, match="is deterministic"):
        setting("lqr", policy=policy)


def test_a_deterministic_rule_can_be_collected_and_evaluated():
    run = isac.collect(
        "queue", policy=isac.CustomPolicy(*DETERMINISTIC["sure"], [30.0]), episodes=50, workers=0
    )
    assert run.evaluate([30.0])[0]["value"] < 0


def test_a_policy_that_is_random_only_near_its_threshold_is_not_refused():
    def chance(parameters, seen):
        return min(max(seen[0] - parameters[0], 0.0), 1.0)

    policy = isac.CustomPolicy(
        lambda p, seen, rng: int(
            rng.random() < chance(p, seen) if 0 < chance(p, seen) < 1 else chance(p, seen)
        ),
        lambda p, seen, action: math.log(chance(p, seen) if action else 1 - chance(p, seen)),
        [54321.0],
    )
    problem = isac.Simulator(lambda rng: 0, lambda *_: (0, 0, True), Box(0, 1e6), Discrete(2))
    assert setting(problem, policy=policy)[0].task.options.initial == [54321.0]
