"""The gridworld of Precup, Sutton and Dasgupta, "Off-Policy Temporal-Difference Learning with Function
Approximation" (section 5): from the centre to one of four corners, two worth 1 and two worth −1."""

import numpy as np
from gymnasium.spaces import Discrete

from isac_dist.core.arrays import Array
from isac_dist.problems.exact import TabularModel
from isac_dist.problems.simulator import Simulator

SIDE = 11
CENTRE = SIDE * SIDE // 2
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))  # up, down, left, right
TARGET = (0.1, 0.4, 0.25, 0.25)
BEHAVIOUR = (0.4, 0.1, 0.25, 0.25)
FIRST_ACTION = (0.0, 0.0, 0.5, 0.5)
MAX_STEPS = 1000


def stripes(observation: int) -> Array:
    """Overlapping vertical stripes, three columns wide."""
    column = observation % SIDE
    return np.isin(np.arange(SIDE + 2), (column, column + 1, column + 2)).astype(float)


def gridworld(slip: float = 0.0) -> Simulator:
    """The observation is 11·row + column. With probability `slip`, a move goes in a random direction."""
    if not 0 <= slip <= 1:
        raise ValueError("slip must be from 0 to 1")

    def reset(rng: np.random.Generator) -> int:
        return CENTRE

    def step(cell: int, action: int, rng: np.random.Generator) -> tuple[int, float, bool]:
        if slip > 0 and rng.random() < slip:
            action = int(4 * rng.random())
        return _move(cell, action)

    cells = SIDE * SIDE
    transitions = np.zeros((cells, 4, cells))
    rewards = np.zeros((cells, 4))
    for cell, direction in np.ndindex(cells, 4):
        arrival, reward, ended = _move(cell, direction)
        chance = slip / 4 + (1 - slip) * np.eye(4)[direction]  # That each action moves this way.
        transitions[cell, :, arrival] += chance * (not ended)
        rewards[cell] += chance * reward
    starts = np.eye(cells)[CENTRE]
    target, behaviour = (np.tile(np.log(probabilities), cells) for probabilities in (TARGET, BEHAVIOUR))
    paper = {"target": target, "behaviour": [behaviour], "features": f"{__name__}:stripes", "batch": 1000}
    return Simulator(
        reset,
        step,
        observation_space=Discrete(cells),
        action_space=Discrete(4),
        max_steps=MAX_STEPS,
        starts=starts,
        first_action=FIRST_ACTION,
        defaults={"td": paper, "collect": {"behaviour": [behaviour]}},
        exact=TabularModel(transitions, rewards, starts, horizon=MAX_STEPS),
        compiled=True,
    )


def _move(cell: int, direction: int) -> tuple[int, float, bool]:
    row = min(max(cell // SIDE + MOVES[direction][0], 0), SIDE - 1)
    column = min(max(cell % SIDE + MOVES[direction][1], 0), SIDE - 1)
    corner = row % (SIDE - 1) == 0 and column % (SIDE - 1) == 0
    return row * SIDE + column, (1.0 if row == column else -1.0) if corner else 0.0, corner


def td_limit(lambda_: float, slip: float = 0.0) -> Array:
    """The weights that TD(λ) reaches from zero for the target: 13 stripes for each action in turn."""
    model = gridworld(slip).exact
    assert isinstance(model, TabularModel)
    moves = (model.transitions[..., None] * np.array(TARGET)).reshape(model.rewards.size, -1)
    starts = np.outer(model.starts, FIRST_ACTION).ravel()
    features = np.array([np.kron(np.eye(4)[a], stripes(cell)) for cell, a in np.ndindex(SIDE * SIDE, 4)])
    identity = np.eye(len(moves))
    weighted = (
        features.T * np.linalg.solve(identity - moves.T, starts) @ np.linalg.inv(identity - lambda_ * moves)
    )
    system = weighted @ (identity - moves) @ features, weighted @ model.rewards.ravel()
    return np.asarray(np.linalg.lstsq(*system, 1e-10)[0])


def td_error(weights: Array, limit: Array) -> Array:
    """The paper's measure: the RMS distance from the limit, along the last axis. Infinite once diverged."""
    with np.errstate(over="ignore"):
        errors = np.sqrt(np.mean((weights - limit) ** 2, axis=-1))
    return np.where(np.isnan(errors), np.inf, errors)
