"""Hidden state, and rewards that are hard to find."""

import numpy as np
from scipy import stats

from benchmarks.suite.finite import tabulate


def corridor(length):
    """Sutton and Barto's Example 13.1. All cells look alike, and the second swaps left and right."""

    def move(state, right, _):
        cell = state[0] + np.where((right == 1) != (state[0] == 1), 1, -1)
        return (cell,), -1.0, cell == length

    return tabulate(
        move, sizes=(length,), actions=2, odds=[1], start=(0,), observe=lambda cell: (0 * cell,), steps=200
    )


def inspection(noise, repair):
    """A machine's wear, from 0 to 3, is hidden. Only today's noisy reading of it, from 0 to 6, is seen."""
    readings = stats.norm.pdf(np.arange(7), 2 * np.arange(4)[:, None], noise)
    readings /= readings.sum(axis=1, keepdims=True)
    worsens, reading = np.divmod(np.arange(14), 7)

    def worn(state, repairs):
        return np.minimum(state[0] * (1 - repairs) + worsens, 3)

    def odds(state, repairs):
        return np.where(worsens, 0.12, 0.88) * readings[worn(state, repairs), reading]

    def move(state, repairs, _):
        output = np.array([100, 90, 60, 10])[state[0]]
        return (worn(state, repairs), reading), np.where(repairs, -repair, output), False

    return tabulate(
        move,
        sizes=(4, 7),
        actions=2,
        odds=odds,
        start=readings * (np.arange(4) == 0)[:, None],
        observe=lambda wear, seen: (seen,),
        steps=80,
    )


def key_and_door(key_row, door_column, slip):
    """On a 7 × 7 floor, fetch the key from the right wall, and take it to the door in the bottom one."""
    down = np.array([0, 1, 0, -1])
    right = np.array([1, 0, -1, 0])

    def move(state, _, heading):
        row = np.clip(state[0] + down[heading], 0, 6)
        column = np.clip(state[1] + right[heading], 0, 6)
        has_key = state[2] | ((row == key_row) & (column == 6))
        leaves = (has_key == 1) & (row == 6) & (column == door_column)
        return (row, column, has_key), 1.0 * leaves, leaves

    return tabulate(
        move,
        sizes=(7, 7, 2),
        actions=4,
        odds=lambda state, action: (1 - slip) * (action == np.arange(4)) + slip / 4,
        start=(0, 0, 0),
        observe=lambda row, column, has_key: (14 * row + 2 * column + has_key,),
        steps=50,
    )


def recipe(tastes):
    """Three ingredients to choose from, four times. The 81 dishes have nothing in common."""
    worths = np.random.default_rng(tastes).gamma(4, size=81)

    def move(state, ingredient, _):
        stage, so_far = state[0] + 1, (3 * state[1] + ingredient) % 81
        return (stage, so_far), worths[so_far] * (stage == 4), stage == 4

    return tabulate(
        move,
        sizes=(4, 27),
        actions=3,
        odds=[1],
        start=(0, 0),
        observe=lambda stage, so_far: (1.0 * stage, so_far),
        steps=4,
    )
