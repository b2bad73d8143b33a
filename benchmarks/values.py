"""How often the `value` of a default run holds the exact value of the policy that the run hands over.

Each problem is run with ISAC_RUNS seeds, 100 by default: once until it stops by itself, and once on a small
budget. The large table takes minutes to stop by itself, and does so for a tenth of the seeds.
The exact values come from models written here, apart from the simulators.
"""

import math
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from gymnasium.spaces import Box, Discrete
from scipy import sparse, stats

import isac_dist as isac
from benchmarks.common import Row

RUNS = int(os.environ.get("ISAC_RUNS", 100))
BEST_QUEUE_COST = 3561.365


def tabular_value(policy, moves, rewards, starts, steps):
    """`moves` has a matrix for each action, whose rows lack the chance of ending."""
    chances = policy.probabilities(np.arange(len(starts)))
    values = np.zeros(len(starts))
    for _ in range(steps):
        values = sum(chances[:, a] * (rewards[:, a] + move @ values) for a, move in enumerate(moves))
    return float(starts @ values)


def wearing(levels):
    """Running wears a machine by one level half of the time; servicing makes it new."""
    running = (np.eye(levels) + np.eye(levels)[np.minimum(np.arange(levels) + 1, levels - 1)]) / 2
    return [running, np.eye(levels)[np.zeros(levels, int)]]


class Queue:
    simulator, budget = "queue", 20_000

    @staticmethod
    def options(seed):
        return {"initial": np.random.default_rng(seed).uniform(0, 100)}

    @staticmethod
    def exact(run):
        return run.summary()["exact"]


class Problem:
    @staticmethod
    def options(seed):
        return {}


def pump_step(wear, service, rng):
    cost = (6.0 if service else 1.0 * wear) + 500.0 * (rng.random() < 0.0015)
    return (0 if service else min(wear + (rng.random() < 0.5), 7)), -cost, False


class Pump(Problem):
    """Whatever is done, it floods in 3% of the episodes, for ten times their usual cost."""

    simulator = isac.Simulator(lambda rng: 0, pump_step, Discrete(8), Discrete(2), 20)
    budget = 3000

    @staticmethod
    def exact(run):
        costs = np.column_stack([np.arange(8.0), np.full(8, 6.0)]) + 500 * 0.0015
        return tabular_value(run.policy, wearing(8), -costs, np.eye(8)[0], 20)


def repair_step(wear, service, rng):
    cost = (6.0 if service else 1.0 * wear) * math.exp(1.5 * rng.standard_normal())
    return (0 if service else min(wear + (rng.random() < 0.5), 7)), -cost, False


class Repairs(Problem):
    """Each cost is lognormal: one in a hundred is over 30 times the median."""

    simulator = isac.Simulator(lambda rng: 0, repair_step, Discrete(8), Discrete(2), 10)
    budget = 2000

    @staticmethod
    def exact(run):
        costs = np.column_stack([np.arange(8.0), np.full(8, 6.0)]) * math.exp(1.5**2 / 2)
        return tabular_value(run.policy, wearing(8), -costs, np.eye(8)[0], 10)


def follow_reset(rng):
    return np.array([rng.uniform(-1.0, 1.0)])


def follow_step(x, action, rng):
    return np.array([rng.uniform(-1.0, 1.0)]), -((action[0] - 0.6 * x[0]) ** 2), False


class Follow(Problem):
    """The action, from −1 to 1, should be 0.6 times the observation."""

    unit = Box(-1.0, 1.0, (1,), np.float64)
    simulator = isac.Simulator(follow_reset, follow_step, unit, unit, 10)
    budget = 2000

    @staticmethod
    def exact(run):
        levels = (np.arange(2000) + 0.5) / 2000
        x, noise = 2 * levels[:, None] - 1, stats.norm.ppf(levels)
        means = run.policy.family.greedy(run.policy.parameters, x, np.empty((len(x), 0), bool))
        actions = np.clip(means + math.exp(run.parameters[-1]) * noise, -1, 1)
        return -10 * float(np.mean((actions - 0.6 * x) ** 2))


SIDE, SPACING, SLIP, MOVES = 68, 4, 0.2, ((0, 1), (1, 0), (0, -1), (-1, 0))


def maze_reset(rng):
    return int(SIDE * SIDE * rng.random())


def maze_step(cell, action, rng):
    down, right = MOVES[int(4 * rng.random()) if rng.random() < SLIP else action]
    row, column = (cell // SIDE + down) % SIDE, (cell % SIDE + right) % SIDE
    arrived = row % SPACING == 0 and column % SPACING == 0
    return row * SIDE + column, 1.0 * arrived, arrived


class Maze(Problem):
    """A table of 18,496 logits. One cell in 16 is a goal, worth 1, and there are six steps to reach one."""

    simulator = isac.Simulator(maze_reset, maze_step, Discrete(SIDE * SIDE), Discrete(4), 6)
    budget = 20_000

    @staticmethod
    def exact(run):
        cells = np.arange(SIDE * SIDE)
        goals = (cells // SIDE % SPACING == 0) & (cells % SPACING == 0)
        grid = cells.reshape(SIDE, SIDE)
        shifts = [
            sparse.eye_array(len(cells), format="csr")[np.roll(grid, np.negative(m), (0, 1)).ravel()]
            for m in MOVES
        ]
        slipping = [(1 - SLIP) * shift + SLIP / 4 * sum(shifts) for shift in shifts]
        rewards = np.column_stack([move @ goals for move in slipping])
        moves = [move @ sparse.diags_array(1.0 * ~goals) for move in slipping]
        return tabular_value(run.policy, moves, rewards, np.full(len(cells), 1 / len(cells)), 6)


PROBLEMS = {
    "the queue": Queue,
    "a rare large cost": Pump,
    "lognormal costs": Repairs,
    "bounded continuous actions": Follow,
    "a large table, sparse rewards": Maze,
}


def trial(label, seed, max_steps):
    """Whether the value is reliable and covers, its margin over the exact value, and the check's share."""
    problem = PROBLEMS[label]
    with tempfile.TemporaryDirectory() as folder:
        options = {"seed": seed, "max_steps": max_steps, "workers": 0, "store": f"{folder}/isac.db"}
        run = isac.optimize(problem.simulator, **options, **problem.options(seed))
        summary, exact = run.summary(), problem.exact(run)
    value = summary["value"]
    low, high = np.array(value["interval"], float)
    return (
        value["reliable"],
        low <= exact <= high,
        (high - low) / 2 / abs(exact),
        value["steps"] / summary["steps"],
    )


def measure():
    with tempfile.TemporaryDirectory() as folder:
        low, high = isac.optimize("queue", initial=60, store=f"{folder}/isac.db").summary()["value"][
            "interval"
        ]
    yield Row("the demo: margin over the cost", (high - low) / 2 / BEST_QUEUE_COST, at_most=0.05)
    with ProcessPoolExecutor() as pool:
        for label, problem in PROBLEMS.items():
            for budget in (None, problem.budget):
                runs = RUNS // 10 if problem is Maze and not budget else RUNS
                trials = pool.map(trial, [label] * runs, range(runs), [budget] * runs)
                reliable, covers, margins, shares = map(np.array, zip(*trials, strict=True))
                name = f"{label}, {f'{budget:,} steps' if budget else 'no budget'}"
                seen = f"{runs} runs; median margin {np.nanmedian(margins):.1%}; check ≤ {shares.max():.1%}"
                yield Row(
                    f"{name}: share called reliable", reliable.mean(), None if budget else 0.8, source=seen
                )
                yield Row(f"{name}: coverage of those", covers[reliable].mean(), 0.9)
