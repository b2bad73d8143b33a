"""The time of `evaluate` on data of unusual shapes: for one policy, and for each further one of a sweep."""

import tempfile
import time

import numpy as np
from gymnasium.spaces import Box, Discrete
from threadpoolctl import threadpool_limits

import isac_dist as isac
from benchmarks.common import Row
from isac_dist.experiment import Experiment


def chain(states, actions, steps):
    def step(state, action, rng):
        return (state + action + int(3 * rng.random())) % states, rng.random() + (action == state), False

    return isac.Simulator(
        lambda rng: int(states * rng.random()),
        step,
        Discrete(states),
        Discrete(actions),
        steps,
        compiled=True,
    )


def wide(width):
    def step(state, action, rng):
        return 0.9 * state + rng.standard_normal(width), state[0] * action, False

    space = Box(-np.inf, np.inf, (width,), np.float64)
    return isac.Simulator(lambda rng: rng.standard_normal(width), step, space, Discrete(2), 50, compiled=True)


CASES = {  # The problem, how many policies play, and how many episodes in all.
    "500,000 one-step episodes": (chain(10, 4, 1), 10, 500_000),
    "20 episodes of 100,000 steps": (chain(100, 4, 100_000), 4, 20),
    "200 numbers an observation": (wide(200), 10, 2000),
    "1,000 actions": (chain(100, 1000, 20), 10, 5000),
    "5,000 policies, queue": ("queue", 5000, 10_000),
    "2,000 policies, continuous actions": ("lqr", 2000, 10_000),
}


def timed(run, targets):
    began = time.process_time()
    run.evaluate(targets)
    return time.process_time() - began


def measure():
    rng = np.random.default_rng(0)
    for label, (problem, policies, episodes) in CASES.items():
        initial = Experiment.new({"problem": problem, "algorithm": "isac"}).task.policy.initial(0)
        behaviours = initial + 0.01 * rng.normal(size=(policies, len(initial)))
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            store = f"{folder}/isac.db"
            run = isac.collect(
                problem, parameters=behaviours, episodes=episodes, batch=episodes, store=store, workers=0
            )
            run.evaluate(behaviours[:1], window=2)
            one, four = timed(run, behaviours[:1]), timed(run, behaviours[:4])
            source = (
                f"{run.summary()['steps']:,} steps; {max(four - one, 0) / 3:.2f} s for each further policy"
            )
        yield Row(f"{label}: CPU seconds", one, source=source)
