"""Users' code means what it means in Python, and `compiled=True` is held to that."""

import dataclasses
import enum
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numba
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import isac_dist as isac
from isac_dist.core import compiling
from isac_dist.core.compiling import CompilingError, compile_function
from isac_dist.core.errors import EpisodeError
from isac_dist.problems import inventory
from isac_dist.problems.loading import load_problem
from tests.support import assert_same_episodes, setting


def days(reward, count=60, **options):
    """Counts the days, each of which earns `reward(day, rng)`."""

    def step(day, action, rng):
        return day + 1, reward(day, rng), False

    return isac.Simulator(lambda rng: 0, step, Discrete(count + 1), Discrete(2), count, **options)


def play(problem, episodes=1, **options):
    experiment, player = setting(problem, **options)
    return player.play(experiment.task.policy.initial(0), range(episodes))


@pytest.mark.parametrize(
    "reward",
    [lambda day, rng: 10.0 * 2**-day, lambda day, rng: -min(3**day, 1000)],
    ids=["power", "overflow"],
)
def test_arithmetic_is_pythons_and_compiling_may_not_change_it(reward):
    assert play(days(reward)).rewards.tolist() == [reward(day, None) for day in range(60)]
    with pytest.raises(CompilingError, match=r"compiling changes .* the reward is .* but in Python"):
        play(days(reward, compiled=True))


@pytest.mark.parametrize(
    ("reward", "compiled_fault"),
    [
        (lambda day, rng: rng.poisson(-1), "only Python raises"),
        (lambda day, rng: math.sqrt(-1 - day), "nonnegative input"),
    ],
)
def test_errors_are_pythons(reward, compiled_fault):
    with pytest.raises(EpisodeError, match="ValueError"):
        play(days(reward))
    with pytest.raises(isac.IsacError, match=compiled_fault):
        play(days(reward, compiled=True))


def test_a_failure_of_the_machine_code_alone_blames_compiling():
    with pytest.raises(CompilingError, match="episode 0 fails only if compiled"):
        play(days(lambda day, rng: 1 / 2**day, 70, compiled=True))


def test_a_rare_difference_is_found_late_in_a_run_and_comparing_changes_nothing(monkeypatch):
    monkeypatch.setattr(compiling.Allowance, "SHARE", 1.0)
    rare = days(lambda day, rng: rng.random() - min(3 ** (41 * (rng.random() < 1e-5)), 1000), 3)
    python, compiled = (setting(dataclasses.replace(rare, compiled=c))[1] for c in (False, True))
    assert_same_episodes(compiled.play(np.zeros(8), range(500)), python.play(np.zeros(8), range(500)))
    with pytest.raises(CompilingError, match="but in Python -999"):
        compiled.play(np.zeros(8), range(500, 10**6))


def test_comparing_takes_a_bounded_share_of_the_time(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    allowance, spent = compiling.Allowance(), 0
    while clock[0] < 1000:
        clock[0] += 0.01
        if allowance.seconds > 0:
            with allowance.spending():
                clock[0] += 1
                spent += 1
    assert spent == pytest.approx(50, abs=2)


def test_rounding_that_grows_in_a_chaotic_system_is_no_difference():
    def step(x, action, rng):
        x = 3.9 * x * (1 - x) * np.sum(np.full(1000, 0.001))  # NumPy adds in pairs, Numba in turn.
        return x, x, False

    chaos = isac.Simulator(lambda rng: rng.random(), step, Box(0, 1, dtype=float), Discrete(2), 300)
    gaps = np.abs(play(chaos).rewards - play(dataclasses.replace(chaos, compiled=True)).rewards)
    assert gaps[0] < 1e-14 and gaps.max() > 0.1


def test_code_that_cannot_be_compiled_says_so():
    prices = {"bread": 2.0}
    with pytest.raises(CompilingError, match=r"simulator cannot be compiled.*Remove compiled=True"):
        play(days(lambda day, rng: prices["bread"], compiled=True))
    with pytest.raises(isac.InputError, match="cannot be compiled"):
        play(dataclasses.replace(days(None, compiled=True), action_space=Tuple([Discrete(2)])))
    policy = isac.CustomPolicy(None, lambda p, day, action: prices["bread"], [0.0], compiled=True)
    with pytest.raises(CompilingError, match="policy cannot be compiled"):
        play(days(None), policy=policy, algorithm="collect")


def test_a_policy_is_python_too():
    def log_prob(parameters, day, action):
        return math.log(0.5 * 2**-day if action else 1 - 0.5 * 2**-day)

    policy, short = isac.CustomPolicy(None, log_prob, [0.0]), days(lambda day, rng: 0.0, 3)
    family = setting(short, policy=policy, algorithm="collect")[0].task.policy
    assert family.table(np.zeros(1))[:, 1] == pytest.approx([1 / 2, 1 / 4, 1 / 8, 1 / 16])
    with pytest.raises(CompilingError, match="compiling changes what the policy does"):
        play(short, policy=dataclasses.replace(policy, compiled=True), algorithm="collect")


def test_the_built_in_policy_is_the_same_in_python():
    python = dataclasses.replace(inventory.smooth_reorder, compiled=False)
    tables = [setting("inventory", policy=p)[0].task.policy for p in (python, inventory.smooth_reorder)]
    np.testing.assert_allclose(*(policy.table(np.array([6.0, 40])) for policy in tables), rtol=1e-12)


def test_no_machine_code_of_users_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def priced(value):
        price = enum.IntEnum("Price", {"BREAD": value}).BREAD
        return lambda x: price.value * x

    assert [compile_function(priced(value))(1) for value in (20, 99)] == [20, 99]
    assert not list(tmp_path.rglob("*.nb?"))
    ours = [compile_function(inventory._log_sigmoid) for _ in range(2)]
    assert ours[0](0.0) == ours[1](0.0) == -math.log(2) and not ours[1].stats.cache_misses


def test_no_folder_for_machine_code():
    Path("file").touch()
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": "file/cache"}
    script = "from isac_dist.core.streams import Streams; print(next(Streams(0).uniforms()))"
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | nowhere, text=True)
    assert float(printed) == pytest.approx(0.88331080)  # SplitMix64's first output, 0xE220A8397B1DCDAF / 2⁶⁴.


def test_functions_get_numbers_that_neither_overflow_nor_round():
    space = Dict(a=Discrete(1, start=99), b=Box(200, 200, (2,), np.uint8), c=Box(1, 1), d=MultiBinary(1))
    value, got = {"a": np.int8(99), "b": [200, 200], "c": 1, "d": [True]}, []

    def note(given):
        first, second = given["b"]
        got.append([3 ** given["a"], 3 ** given["b"][0], first + second, (given["b"] * 2)[0]])
        assert float(given["c"][0] + 1e-9) == 1 + 1e-9 and type(given["d"][0]) is int
        return 0.0

    policy = isac.CustomPolicy(
        lambda p, seen, rng: note(seen) or value, lambda p, *both: sum(map(note, both)), [0]
    )
    problem = isac.Simulator(lambda rng: value, lambda s, action, rng: (s, note(action), True), space, space)
    play(problem, policy=policy, algorithm="collect")
    assert got == [[3**99, 3**200, 400, 400]] * 4


@pytest.mark.parametrize("at", [0, 1, 2], ids=["reset", "step", "last"])
@pytest.mark.parametrize("functions", [True, False])
@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (Discrete(3), 1.0, 0.9),
        (Discrete(3), np.int8(1), "1"),
        (MultiDiscrete([3, 3]), np.array([1.0, 2.0]), np.array([1.0, 1.5])),
        (MultiBinary(2), (True, 0), (1, 0.5)),
        (Box(0, 255, (1,), np.uint8), [255], np.array([256])),
        (Box(0, 9, (1,), int), 2, 2.5),
        (Box(0, 9, (2,)), (1, 2.5), 1.0),
        (Box(0, 9, (1,)), 1.0, 1 + 2j),
        (Dict(x=Box(0, 1), n=Discrete(3)), {"x": 0.5, "n": 2}, {"x": 0.5, "n": 1.5}),
        (Tuple([Box(0, 1), Box(0, 2**60, (1,), int)]), (0.5, 2**52), (0.5, 2**53 + 1)),
        (Tuple([Box(0, 1, (2,)), Box(0, 1)]), ([0, 1], [1]), ([0], [1, 1])),
    ],
)
def test_an_observation_that_storing_would_change_is_an_error(space, good, bad, functions, at):
    def problem(odd):
        if functions:
            return isac.Simulator(
                lambda rng: 0,
                lambda t, a, rng: (t + 1, 0, False),
                space,
                Discrete(2),
                2,
                lambda t: (good, odd)[t == at],
            )
        return gymnasium.wrappers.TransformObservation(
            days(lambda day, rng: 0, 2).env(), lambda t: (good, odd)[t == at], space
        )

    assert play(problem(good)).steps == 2
    with pytest.raises(EpisodeError, match="observation") as caught:
        play(problem(bad))
    assert (caught.value.played.steps if caught.value.played else 0) == at


def test_a_fraction_is_an_error_in_machine_code_and_from_a_policy():
    drifting = days(lambda day, rng: 0.0, 3, observe=lambda day: 0.9 * day, compiled=True)
    with pytest.raises(EpisodeError, match=r"has 0\.9 where its space has only whole numbers"):
        play(drifting)
    policy = isac.CustomPolicy(lambda p, seen, rng: 0.9, lambda p, seen, action: 0.0, [0.0])
    with pytest.raises(EpisodeError, match=r"the policy's action has 0\.9"):
        play("CartPole-v1", policy=policy, algorithm="collect")


def test_an_object_is_closed_if_it_was_built_here():
    closed = []

    class Plant:
        observation_space = action_space = Discrete(2)
        reset = step = staticmethod(lambda *arguments: 0)

        def close(self):
            closed.append(self)

    load_problem(Plant(), {}).close()
    assert not closed
    load_problem(Plant, {}).close()
    assert len(closed) == 1
