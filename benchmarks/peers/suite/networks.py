"""Stable-Baselines3's SAC, DQN and PPO, with two layers of 64."""

from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback


class _Judging(BaseCallback):
    def __init__(self, arena):
        super().__init__()
        self._arena = arena

    def _on_step(self):
        self._arena.judge(lambda seen: self.model.predict(seen, deterministic=True)[0])
        return True


def _learn(kind, arena, seed, gamma, **settings):
    gamma = 1.0 if arena.always_ends else gamma
    shape = {"net_arch": [64, 64]}
    model = kind("MlpPolicy", arena, seed=seed, gamma=gamma, policy_kwargs=shape, device="cpu", **settings)
    model.learn(10**9, _Judging(arena))


def sac(arena, seed, **settings):
    _learn(SAC, arena, seed, gradient_steps=4, batch_size=128, tau=0.01, buffer_size=10**5, **settings)


def dqn(arena, seed, exploration, **settings):
    fixed = {"train_freq": 1, "gradient_steps": 2, "target_update_interval": 25, "buffer_size": 10**5}
    chances = {"exploration_initial_eps": exploration, "exploration_final_eps": exploration}
    _learn(DQN, arena, seed, **fixed, **chances, **settings)


def ppo(arena, seed, **settings):
    _learn(PPO, arena, seed, **settings)
