"""A counted model with optimism: MBIE-EB (Strehl and Littman, 2008). It plans again within episodes."""

import numpy as np
from scipy import sparse

_SWEEPS = 25  # Each plan starts from the last one's values.


def counted(arena, seed, bonus, gamma):
    rng = np.random.default_rng(seed)
    actions = arena.action_space.n
    gamma = 0.999 if arena.always_ends else gamma
    places = {}
    steps = []  # The pair, the reward, the next state, and whether there is one.

    def place(seen):
        return places.setdefault(seen.tobytes(), len(places))

    def planned(values, optimism):
        """Q, which for an untried action is the highest of all if there is optimism, and else the lowest."""
        pairs, rewards, following, continues = map(np.array, zip(*steps, strict=True))
        size = len(places) * actions
        tries = np.bincount(pairs, minlength=size)
        paid = np.bincount(pairs, rewards, size) / tries.clip(1) + optimism / np.sqrt(tries.clip(1))
        moves = sparse.csr_array((gamma * continues / tries[pairs], (pairs, following)), (size, len(places)))
        values = np.pad(values, (0, len(places) - len(values)))
        for _ in range(_SWEEPS if optimism else 8 * _SWEEPS):
            known = paid + moves @ values
            untried = known[tries > 0].max() + optimism if optimism else known[tries > 0].min() - 1e-6
            table = np.where(tries > 0, known, untried).reshape(-1, actions)
            values = table.max(axis=1)
        return table

    def greedy(observations):
        table = planned(np.zeros(0), 0.0)
        found = [places.get(seen.tobytes()) for seen in observations]
        return np.array([rng.integers(actions) if at is None else table[at].argmax() for at in found])

    table = np.zeros((0, actions))
    due = 0
    state = place(arena.reset(seed=seed)[0])
    while True:
        row = table[state] if state < len(table) else np.zeros(actions)
        action = rng.choice(np.flatnonzero(row == row.max()))
        seen, reward, terminated, truncated, _ = arena.step(action)
        steps.append((state * actions + action, reward, place(seen), not terminated))
        state = place(arena.reset()[0] if terminated or truncated else seen)
        if len(steps) >= due:
            due = 1.01 * len(steps)
            table = planned(table.max(axis=1), bonus)
        arena.judge(greedy)
