"""A simulator that reseeds with a constant is named; one that is honestly random or deterministic is not."""

import random

import gymnasium
import numpy as np
import pytest
import simpy

import isac_dist as isac

shared = random.Random()
__private = random.Random()


class Base(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(4)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.noise = self.begin(seed)
        return 0, {}

    def step(self, action):
        self.t += 1
        return self.t, action + self.noise(), self.t == 3, False, {}


class Local(Base):
    """Its generator is gone when reset returns."""

    def reset(self, *, seed=None, options=None):
        rng = np.random.default_rng(42)
        self.t = 0
        self.noise = iter(rng.random(3).tolist()).__next__
        return 0, {}


def own_generator(env, seed):
    env.rng = np.random.default_rng(42)
    return env.rng.random


def gymnasiums_generator(env, seed):
    gymnasium.Env.reset(env, seed=0)
    return env.np_random.random


def drawn_in_advance(env, seed):
    np.random.seed(1)
    return iter(np.random.rand(3)).__next__


def in_a_process(env, seed):
    def process(rng):
        while True:
            yield world.timeout(rng.expovariate(1))

    world = simpy.Environment()
    world.process(process(random.Random(7)))
    return lambda: world.step() or world.peek()


def fixed_layout(env, seed):
    env.layout = np.random.default_rng(0)
    offset = env.layout.random()
    return lambda: offset + env.np_random.random()


def unused_generator(env, seed):
    env.rng = np.random.default_rng(42)
    np.random.seed(0)
    random.seed(0)
    return lambda: 0.0


def made_once(env, seed):
    if not hasattr(env, "rng"):
        env.rng = np.random.default_rng(0)
        env.offset = env.rng.random()
    return lambda: env.offset


def simulator(begin):
    return type("Model", (Base,), {"begin": begin})


FIXED = {
    "own": simulator(own_generator),
    "gymnasium": simulator(gymnasiums_generator),
    "numpy": simulator(lambda env, seed: np.random.seed(0) or np.random.rand),
    "random": simulator(lambda env, seed: random.seed(0) or random.random),
    "legacy": simulator(lambda env, seed: np.random.RandomState(3).rand),
    "global": simulator(lambda env, seed: shared.seed(0) or (lambda: shared.random())),
    "private": simulator(lambda env, seed: __private.seed(0) or (lambda: __private.random())),
    "in advance": simulator(drawn_in_advance),
    "simpy": simulator(in_a_process),
    "local": Local,
    "functions": isac.Simulator(
        lambda rng: np.random.seed(0) or 0,
        lambda state, action, rng: (0, np.random.rand(), True),
        Base.observation_space,
        Base.action_space,
    ),
}
HONEST = {
    "seeded": simulator(lambda env, seed: env.np_random.random),
    "own": simulator(lambda env, seed: random.Random(seed).random),
    "numpy": simulator(lambda env, seed: np.random.seed(seed) or np.random.rand),
    "deterministic": simulator(lambda env, seed: lambda: 0.0),
    "layout": simulator(fixed_layout),
    "unused": simulator(unused_generator),
    "made once": simulator(made_once),
    "cliff": "CliffWalking-v1",
    "cartpole": "CartPole-v1",
    "queue": "queue",
}


def seeding(problem):
    limit = {"max_episode_steps": 20} if problem == "CliffWalking-v1" else {}
    return next(finding for finding in isac.check(problem, arg=limit) if finding.check == "seeding")


@pytest.mark.parametrize("kind", FIXED)
def test_check_names_a_constant_seed(kind):
    finding = seeding(FIXED[kind])
    assert not finding.passed and "the same seed in every episode" in finding.detail


@pytest.mark.parametrize("kind", HONEST)
def test_check_passes_an_honest_simulator(kind):
    assert seeding(HONEST[kind]).passed


@pytest.mark.parametrize(("problem", "fixed"), [(FIXED["own"], True), (HONEST["deterministic"], False)])
def test_a_run_warns_and_keeps_the_fact(caplog, problem, fixed):
    run = isac.optimize(problem, algorithm="is", iterations=1, workers=0)
    assert run.record().description.get("fixed_seed", False) == fixed
    assert ("the same seed in every episode" in caplog.text) == fixed


def test_the_programs_own_random_numbers_are_left_alone():
    before = random.getstate()
    seeding(HONEST["seeded"])
    assert random.getstate() == before
