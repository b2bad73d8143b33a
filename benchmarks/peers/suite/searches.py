"""Black-box searches over linear policies. The points that are compared share their random numbers."""

import cma
import noisyopt
import numpy as np


class _Linear:
    def __init__(self, arena, seed, episodes):
        self._arena = arena
        self._first_seed = 10**6 * seed
        self._episodes = episodes
        outputs = arena.action_space.n if arena.is_discrete else arena.action_space.shape[0]
        self._shape = arena.observation_space.shape[0] + 1, outputs
        self.start = np.zeros(np.prod(self._shape))

    def policy(self, point):
        weights = np.reshape(point, self._shape)

        def act(seen):
            outputs = seen @ weights[1:] + weights[0]
            return outputs.argmax(axis=-1) if self._arena.is_discrete else outputs

        return act

    def cost(self, point, seed):
        """In deviations of a sum of independent rewards, so that one gain suits episodes of any length."""
        act = self.policy(point)
        total = 0.0
        for episode in range(seed * self._episodes, (seed + 1) * self._episodes):
            seen, _ = self._arena.reset(seed=self._first_seed + episode)
            terminated = truncated = False
            while not (terminated or truncated):
                seen, reward, terminated, truncated, _ = self._arena.step(act(seen))
                total -= reward
        return total / self._episodes / np.sqrt(self._arena.steps / self._arena.episodes)


def cma_es(arena, seed, episodes, deviation):
    """Hansen's own implementation."""
    linear = _Linear(arena, seed, episodes)
    search = cma.CMAEvolutionStrategy(linear.start, deviation, {"seed": seed + 1, "verbose": -9})
    for generation in range(10**6):
        points = search.ask()
        search.tell(points, [linear.cost(point, generation) for point in points])
        arena.judge(linear.policy(search.mean.copy()))


def spsa(arena, seed, episodes, a, c):
    linear = _Linear(arena, seed, episodes)
    np.random.seed(seed)

    def cost(point, seed=0):
        return linear.cost(point, seed)

    def judge(point):
        arena.judge(linear.policy(point.copy()))

    noisyopt.minimizeSPSA(cost, linear.start, niter=1000, a=a, c=c, callback=judge)


def ars(arena, seed, directions, rate, deviation):
    """Augmented random search (Mania, Guy and Recht, 2018), from the better half of its directions."""
    linear = _Linear(arena, seed, 1)
    rng = np.random.default_rng(seed)
    point = linear.start
    for turn in range(10**6):
        ways = rng.normal(size=(directions, len(point)))
        costs = np.array(
            [
                [linear.cost(point + sign * deviation * way, turn * directions + i) for sign in (1, -1)]
                for i, way in enumerate(ways)
            ]
        )
        best = np.argsort(costs.min(axis=1))[: directions // 2]
        point = point - rate * (costs[best] @ [1, -1]) @ ways[best] / len(best) / (costs[best].std() or 1)
        arena.judge(linear.policy(point))
