"""Stable-Baselines3's PPO, sb3-contrib's ARS and noisyopt's SPSA: steps until a policy is good enough.

    tune PROBLEM...   tries each peer's settings on a few seeds, runs the best on more, and updates steps.json
    rates             prints PPO's steps a second on each problem
    collect           prints its steps a second on CartPole-v1 while it only collects

Peers are judged by their greedy policies. One is cut off once it has taken more steps than the best so far.
"""

import contextlib
import itertools
import json
import sys
import time
from pathlib import Path

import gymnasium
import noisyopt
import numpy as np
import torch
from sb3_contrib import ARS
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from benchmarks.steps import judges
from isac_dist.core.errors import IsacError
from isac_dist.problems import inventory
from isac_dist.rollout.player import Player

RESULTS = Path(__file__).with_name("steps.json")
START = np.array(inventory.smooth_reorder.initial)
FIRST_CAP, LEAST_CAP = 100_000, 15_000


class Finished(Exception):
    pass


class Watch:
    """Judges whenever the steps have grown by 5%, and ends the run when it is good enough or cut off."""

    def __init__(self, name, cap):
        self.name, self.cap, self.due, self.result, self.best = name, cap, 0, np.inf, -np.inf

    def see(self, steps, value):
        if steps > self.cap:
            raise Finished
        if steps >= self.due:
            self.due, self.best = 1.05 * steps, max(self.best, value())
            if self.best >= judges.goal(self.name):
                self.result = steps
                raise Finished


def spsa(name, seed, watch, episodes, a, c):
    """On the product's own families. Continuous actions get no noise, and discrete ones are greedy."""
    problem, policy = judges.setting(name)
    player, start, steps = Player(problem, policy, seed), policy.initial(seed), 0
    noise = problem.action_space.width if problem.action_space.count is None else 0
    sharpness = 1000 if name in ("Acrobot-v1", "FrozenLake-v1") else 1
    unit = abs(judges.goal(name))

    def full(x):
        return np.concatenate([start[: policy.fixed], sharpness * x, np.full(noise, -20.0)])

    def cost(x, seed=0):
        nonlocal steps
        played = player.play(full(x), range(seed * episodes, (seed + 1) * episodes))
        steps += played.steps
        mean = played.returns().mean()
        return np.log(-mean) if name == "lqr" else -mean / unit  # Unstable gains cost without bound.

    def value(x):
        if name in judges.WITHIN:
            return judges.exact_value(name, full(x))
        return judges.greedy_value(name, judges.greedy_actor(name, full(x)))

    np.random.seed(seed)
    first = start[policy.fixed : policy.size - noise].copy()
    noisyopt.minimizeSPSA(
        cost, first, niter=1000, a=a, c=c, callback=lambda x: watch.see(steps, lambda: value(x))
    )


class Reorder(ActorCriticPolicy):
    """The smooth (s,S) policy, whose two parameters are in units of 100."""

    def _build(self, schedule):
        self.levels = torch.nn.Parameter(torch.zeros(2))
        super()._build(schedule)

    def extract_features(self, seen, *rest):
        self.stock = 50 * seen
        return super().extract_features(seen, *rest)

    def _get_action_dist_from_latent(self, _):
        point, level = torch.tensor(START).float() + 100 * self.levels
        edges = torch.sigmoid((torch.arange(1.5, inventory.HIGHEST) - level) / inventory.LEVEL_WIDTH)
        shares = torch.diff(edges, prepend=torch.zeros(1), append=torch.ones(1))
        ordering = torch.sigmoid((point + 0.5 - self.stock) / inventory.REORDER_WIDTH)
        return self.action_dist.proba_distribution(
            torch.log(torch.hstack([1 - ordering, ordering * shares]) + 1e-12)
        )


class LevelsAsActions(gymnasium.Wrapper):
    """For ARS, whose linear policy on a constant observation is then the pair (s,S)."""

    observation_space, action_space = gymnasium.spaces.Box(1, 1), gymnasium.spaces.Box(-100, 100, (2,))

    def reset(self, **options):
        self.stock, info = self.env.reset(**options)
        return np.ones(1, np.float32), info

    def step(self, levels):
        self.stock, *rest = self.env.step(
            inventory.smooth_reorder.sample(START + levels, self.stock, self.np_random)
        )
        return np.ones(1, np.float32), *rest


def environment(name, peer):
    if name in judges.GOALS:
        return gymnasium.make(name)
    env = judges.setting(name)[0].functions.env()
    if name == "lqr":
        return gymnasium.wrappers.TransformAction(env, lambda u: u, gymnasium.spaces.Box(-100, 100, (2,)))
    if peer == "ars":
        return LevelsAsActions(env)
    scaled = gymnasium.spaces.Box(-2, 2, (1,))
    return gymnasium.wrappers.TransformObservation(env, lambda stock: np.float32([stock / 50]), scaled)


def model_value(name, model, env):
    def act(seen):
        return model.predict(env.normalize_obs(seen), deterministic=True)[0]

    if name == "lqr":
        bias, *columns = act(np.vstack([np.zeros(4), np.eye(4)]))
        return judges.exact_value(name, [*np.column_stack([*(columns - bias), bias]).ravel(), -20, -20])
    if name == "inventory":
        moved = (
            100 * model.policy.levels.detach().numpy() if isinstance(model, PPO) else act(np.ones((1, 1)))[0]
        )
        return judges.exact_value(name, START + moved)
    return judges.greedy_value(name, act)


class Judging(BaseCallback):
    def __init__(self, name, watch, env):
        super().__init__()
        self.see = lambda: watch.see(self.model.num_timesteps, lambda: model_value(name, self.model, env))

    def _on_rollout_start(self):
        self.see()

    def _on_step(self):
        return True


def make_ppo(name, seed, copies=1, **settings):
    env = VecNormalize(
        DummyVecEnv([lambda: environment(name, "ppo")] * copies),
        norm_obs=name == "Acrobot-v1",
        norm_reward=name in judges.WITHIN,
    )
    shape = {"net_arch": {"pi": [], "vf": [64, 64]}} if name in judges.WITHIN else {}
    return PPO(
        Reorder if name == "inventory" else "MlpPolicy", env, seed=seed, policy_kwargs=shape, **settings
    ), env


def ppo(name, seed, watch, **settings):
    model, env = make_ppo(name, seed, **settings)
    model.learn(10**7, Judging(name, watch, env))


def ars(name, seed, watch, **settings):
    env = VecNormalize(
        DummyVecEnv([lambda: environment(name, "ars")]), norm_obs=name == "Acrobot-v1", norm_reward=False
    )
    network = {"zero_policy": False, "policy_kwargs": {"net_arch": [16]}} if name == "Pendulum-v1" else {}
    model = ARS("MlpPolicy" if network else "LinearPolicy", env, seed=seed, **network, **settings)
    update = model._do_one_update

    def judged_update(*arguments):
        update(*arguments)
        watch.see(model.num_timesteps, lambda: model_value(name, model, env))

    model._do_one_update = judged_update
    model.learn(10**7)


def grid(**choices):
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def ppo_grid(rates, **shared):
    return grid(learning_rate=rates, **{key: [value] for key, value in shared.items()})


def ars_grid(*scales, n_delta):
    return [{"n_delta": n_delta, "learning_rate": rate, "delta_std": spread} for rate, spread in scales]


SETTINGS = {
    "inventory": {
        "spsa": grid(episodes=[1, 2], a=[300, 1000, 3000], c=[2, 5]),
        "ars": ars_grid((1, 3), (3, 3), (3, 8), n_delta=2),
        "ppo": ppo_grid([1e-3, 3e-3], n_steps=200, batch_size=100, gamma=0.9),
    },
    "lqr": {
        "spsa": grid(episodes=[1, 2], a=[0.3, 1, 3], c=[0.05, 0.2]),
        "ars": ars_grid((0.1, 0.3), (0.2, 0.4), n_delta=4),
        "ppo": ppo_grid([3e-3, 1e-2], n_steps=500, batch_size=100, gamma=0.9),
    },
    "FrozenLake-v1": {
        "ppo": ppo_grid([3e-4, 1e-3, 3e-3], n_steps=512, batch_size=128),
        "spsa": grid(episodes=[10, 30], a=[1, 10], c=[1]),
        "ars": ars_grid((0.3, 1), (1, 1), n_delta=16),
    },
    "Acrobot-v1": {
        "spsa": grid(episodes=[1], a=[0.3, 3], c=[0.3, 1]),
        "ars": ars_grid((0.02, 0.05), (0.05, 0.05), n_delta=2),
        "ppo": ppo_grid([1e-3, 3e-3], n_steps=1024, batch_size=128, gae_lambda=0.94),
    },
    "Pendulum-v1": {
        "ppo": ppo_grid([1e-3, 3e-3], n_steps=256, copies=4, gamma=0.9, use_sde=True, sde_sample_freq=4),
        "spsa": grid(episodes=[1, 4], a=[0.03, 0.3], c=[0.1]),
        "ars": ars_grid((0.02, 0.1), n_delta=8),
    },
}
RATE_ONLY = {
    "queue": {"n_steps": 2048},
    "CartPole-v1": {"copies": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 20, "learning_rate": 1e-3},
}


def trial(peer, name, seed, cap, settings):
    watch = Watch(name, cap)
    with contextlib.suppress(Finished, IsacError), np.errstate(all="ignore"):
        {"spsa": spsa, "ars": ars, "ppo": ppo}[peer](name, seed, watch, **settings)
    return watch.result, -watch.best


def tune(name):
    found, best = {}, FIRST_CAP
    for peer, choices in SETTINGS[name].items():
        cap, (few, many) = max(best, LEAST_CAP), (5, 20) if peer == "spsa" else (2, 7)
        scores = []
        for settings in choices:
            trials = [trial(peer, name, 100 + seed, cap, settings) for seed in range(few)]
            scores.append(tuple(np.median(np.minimum(trials, [2 * cap, np.inf]), axis=0)))
            print(name, peer, settings, trials, file=sys.stderr, flush=True)
        settings = choices[scores.index(min(scores))]
        arrives = min(scores)[0] < 2 * cap
        steps = [trial(peer, name, seed, cap, settings)[0] for seed in range(many * arrives)]
        median = float(np.median(steps)) if steps else np.inf
        best = min(best, median)
        found[peer] = {"settings": settings, "cut_off": cap, "median": median if median <= cap else None}
        found[peer]["steps"] = [count if count <= cap else None for count in steps]
    return found


def ppo_rate(name):
    settings = RATE_ONLY.get(name) or json.loads(RESULTS.read_text())[name]["ppo"]["settings"]
    model, began = make_ppo(name, 0, **settings)[0], time.process_time()
    return model.learn(4000).num_timesteps / (time.process_time() - began)


def collection_rate(steps=8192):
    model = PPO("MlpPolicy", "CartPole-v1", n_steps=steps)
    _, callback = model._setup_learn(steps)
    began = time.perf_counter()
    model.collect_rollouts(model.env, callback, model.rollout_buffer, steps)
    return steps / (time.perf_counter() - began)


if __name__ == "__main__":
    torch.set_num_threads(1)
    if sys.argv[1] == "collect":
        print(collection_rate())
    if sys.argv[1] == "rates":
        print(json.dumps({name: ppo_rate(name) for name in judges.POLICIES}))
    for problem in sys.argv[2:]:
        result = {problem: tune(problem)}
        RESULTS.write_text(
            json.dumps((json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | result, indent=1)
        )
        print(json.dumps(result), flush=True)
