"""Continuous actions: bounded, of unlike ranges, many at once, or among inputs that do not matter."""

import numpy as np
from scipy import linalg

from benchmarks.suite.sampled import Sampled, box

IRRELEVANT = 30


def follow(slope):
    """The action, from −1 to 1, should be `slope` times the first of the inputs."""

    def inputs(count, rng):
        return rng.uniform(-1, 1, (count, 1 + IRRELEVANT))

    def best(states):
        return slope * states[:, :1]

    def move(states, actions, rng):
        return inputs(len(states), rng), -((actions - best(states))[:, 0] ** 2), False

    return Sampled(inputs, move, best, box([-1], [1]), 10)


def settings(layout):
    """One step: six settings of unlike ranges, a quadratic loss that couples them, and noise of 1."""
    space = box([150, 0.5, 0, 1000, 0.001, -20], [250, 4, 1, 9000, 0.02, 20])
    ranges = space.high - space.low
    drawn = np.random.default_rng(layout)
    ideal = space.low + ranges * drawn.uniform(0.15, 0.85, 6)
    coupling = drawn.uniform(4, 12, (6, 1)) * linalg.qr(drawn.normal(size=(6, 6)))[0]

    def move(states, actions, rng):
        loss = (((actions - ideal) / ranges @ coupling.T) ** 2).sum(axis=1)
        return states, rng.normal(-loss), True

    return Sampled(
        lambda count, rng: np.zeros((count, 1)),
        move,
        lambda states: np.tile(ideal, (len(states), 1)),
        space,
        1,
        4000,
    )


def dosing(per_kilogram, ageing):
    """One step: a dose of up to 600 mg, which should grow with weight and fall with age."""

    def patients(count, rng):
        weights = rng.lognormal(np.log(75), 0.2, count)
        return np.column_stack(
            [weights, rng.uniform(20, 90, count), rng.normal(100, 15, (count, IRRELEVANT))]
        )

    def best(states):
        return per_kilogram * states[:, :1] * np.exp(-ageing * (states[:, 1:2] - 20))

    def move(states, doses, rng):
        benefit = np.exp(-(((doses - best(states))[:, 0] / 100) ** 2))
        return states, rng.normal(benefit, 0.1), True

    return Sampled(patients, move, best, box([0], [600]), 1, 4000)


def heating(layout):
    """Ten rooms in a row, each with air supplied at 5 to 35 °C. Riccati's equation gives the optimum."""
    drawn = np.random.default_rng(layout)
    wanted = drawn.uniform(18, 23, 10)
    steady = drawn.uniform(14, 27, 10)  # The supply that holds each room at its wanted temperature.
    drift = 0.7 * np.eye(10) + 0.1 * (np.eye(10, k=1) + np.eye(10, k=-1))
    effect = np.diag(drawn.uniform(0.15, 0.35, 10))
    effort = 0.1
    to_go = linalg.solve_discrete_are(drift, effect, np.eye(10), effort * np.eye(10))
    gains = linalg.solve(effort * np.eye(10) + effect @ to_go @ effect, effect @ to_go @ drift)

    def move(rooms, supply, rng):
        errors = rng.normal((rooms - wanted) @ drift.T + (supply - steady) @ effect, 0.7)
        return wanted + errors, -(errors**2 + effort * (supply - steady) ** 2).sum(axis=1), False

    return Sampled(
        lambda count, rng: rng.normal(wanted, 1.5, (count, 10)),
        move,
        lambda rooms: steady - (rooms - wanted) @ gains.T,
        box([5] * 10, [35] * 10),
        24,
    )
