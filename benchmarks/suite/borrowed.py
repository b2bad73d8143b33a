"""Other people's environments. A learner gets them as they are; only the judges are ours."""

import dataclasses
from collections.abc import Callable

import gymnasium
import mo_gymnasium
import numpy as np

from benchmarks.suite.finite import Finite
from benchmarks.suite.sampled import Sampled, box


@dataclasses.dataclass(kw_only=True)
class _Modelled(Finite):
    make: Callable

    def simulator(self):
        return self.make()


def taxi():
    """Gymnasium's. Its own threshold of 8 lies above the optimum, so it is judged as the others are."""
    env = gymnasium.make("Taxi-v4").unwrapped
    states = range(len(env.P))
    outcomes = np.array([list(env.P[state].values()) for state in states], float)
    chances, following, rewards, ended = np.moveaxis(outcomes, -1, 0)
    return _Modelled(
        following=np.where(ended, len(states), following).astype(int),
        rewards=rewards,
        chances=chances,
        starts=env.initial_state_distrib,
        observations=np.array(states)[:, None],
        steps=200,
        allowed=np.array([env.action_mask(state) for state in states], bool),
        make=lambda: gymnasium.make("Taxi-v4"),
    )


class _MountainCar(Sampled):
    """Its own threshold decides. The optimum is not known, so regret is against the goal's whole reward."""

    NAME = "MountainCarContinuous-v0"
    optimum = 100.0

    def simulator(self):
        return gymnasium.make(self.NAME)

    def is_there(self, value):
        return value >= gymnasium.spec(self.NAME).reward_threshold


def mountain_car():
    """Gymnasium's. The judge drives 100 cars at once, by the equations in its documentation."""

    def reset(count, rng):
        return np.column_stack([rng.uniform(-0.6, -0.4, count), np.zeros(count)])

    def move(states, forces, rng):
        position, speed = states.T
        speed = np.clip(speed + 0.0015 * forces[:, 0] - 0.0025 * np.cos(3 * position), -0.07, 0.07)
        position = np.clip(position + speed, -1.2, 0.6)
        speed = np.where(position == -1.2, np.maximum(speed, 0), speed)
        arrived = (position >= 0.45) & (speed >= 0)
        return np.column_stack([position, speed]), 100 * arrived - 0.1 * forces[:, 0] ** 2, arrived

    def swing(states):
        return np.where(states[:, 1:] < 0, -0.5, 0.5)

    return _MountainCar(reset, move, swing, box([-1], [1]), 999, 100)


def deep_sea_treasure(fuel):
    """MO-Gymnasium's. Richer treasures lie further off, and a step costs `fuel`."""
    return _explored("deep-sea-treasure-v0", [1.0, fuel], 100)


def fruit_tree(tastes):
    """MO-Gymnasium's. Six choices lead to one of 64 fruits, whose six nutrients are weighed by `tastes`."""
    return _explored("fruit-tree-v0", np.random.default_rng(tastes).dirichlet(np.ones(6)), 6)


def _explored(name, weights, steps):
    """A deterministic environment's tables, from trying each action in each state."""

    def make():
        env = mo_gymnasium.make(name, max_episode_steps=steps)
        return mo_gymnasium.wrappers.LinearReward(env, np.array(weights))

    env = make()
    places = {tuple(env.reset(seed=0)[0]): 0}
    paths = [[]]  # The actions that lead to each place. It grows as places are found.
    following = []
    rewards = []
    for path in paths:
        for action in range(env.action_space.n):
            env.reset()
            observation, reward, ended, _, _ = [env.step(taken) for taken in (*path, action)][-1]
            if not ended and tuple(observation) not in places:
                places[tuple(observation)] = len(paths)
                paths.append([*path, action])
            following.append(None if ended else places[tuple(observation)])
            rewards.append(reward)
    shape = len(paths), -1, 1
    return _Modelled(
        following=np.reshape([len(paths) if place is None else place for place in following], shape),
        rewards=np.reshape(rewards, shape),
        chances=np.ones(len(rewards)).reshape(shape),
        starts=np.eye(len(paths))[0],
        observations=np.array(list(places), float),
        steps=steps,
        make=make,
    )
