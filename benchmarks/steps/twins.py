"""Three of Gymnasium's classic problems as compiled simulators, so that judging a policy is cheap.

`require_faithful` compares each with the original.
"""

import math

import gymnasium
import numpy as np

from isac_dist.problems.simulator import Simulator


def _cartpole_reset(rng):
    return rng.uniform(-0.05, 0.05, 4)


def _cartpole_step(state, action, rng):
    _, speed, angle, spin = state
    push = ((10.0 if action else -10.0) + 0.05 * spin**2 * math.sin(angle)) / 1.1
    turning = (9.8 * math.sin(angle) - math.cos(angle) * push) / (0.5 * (4 / 3 - math.cos(angle) ** 2 / 11))
    rates = np.array([speed, push - 0.05 * turning * math.cos(angle) / 1.1, spin, turning])
    state = state + 0.02 * rates
    return state, 1.0, abs(state[0]) > 2.4 or abs(state[2]) > math.pi / 15


def _acrobot_reset(rng):
    return rng.uniform(-0.1, 0.1, 4)


def _acrobot_rates(state, torque):
    a, b, spin_a, spin_b = state
    inertia, coupling = 3.5 + math.cos(b), 1.25 + 0.5 * math.cos(b)
    lower = 4.9 * math.sin(a + b)
    upper = -(0.5 * spin_b + spin_a) * spin_b * math.sin(b) + 14.7 * math.sin(a) + lower
    turning = torque + coupling / inertia * upper - 0.5 * spin_a**2 * math.sin(b) - lower
    turning /= 1.25 - coupling**2 / inertia
    return np.array([spin_a, spin_b, -(coupling * turning + upper) / inertia, turning])


def _acrobot_step(state, action, rng):
    k1 = _acrobot_rates(state, action - 1.0)
    k2 = _acrobot_rates(state + 0.1 * k1, action - 1.0)
    k3 = _acrobot_rates(state + 0.1 * k2, action - 1.0)
    state = state + 0.2 / 6 * (k1 + 2 * k2 + 2 * k3 + _acrobot_rates(state + 0.2 * k3, action - 1.0))
    state[2] = min(max(state[2], -4 * math.pi), 4 * math.pi)
    state[3] = min(max(state[3], -9 * math.pi), 9 * math.pi)
    up = -math.cos(state[0]) - math.cos(state[0] + state[1]) > 1
    return state, 0.0 if up else -1.0, up


def _acrobot_observe(s):
    return np.array([math.cos(s[0]), math.sin(s[0]), math.cos(s[1]), math.sin(s[1]), s[2], s[3]])


def _pendulum_reset(rng):
    return np.array([rng.uniform(-math.pi, math.pi), rng.uniform(-1, 1)])


def _pendulum_step(state, action, rng):
    torque, angle = min(max(action[0], -2.0), 2.0), (state[0] + math.pi) % (2 * math.pi) - math.pi
    spin = min(max(state[1] + 0.05 * (15 * math.sin(angle) + 3 * torque), -8.0), 8.0)
    return np.array([angle + 0.05 * spin, spin]), -(angle**2 + 0.1 * state[1] ** 2 + 0.001 * torque**2), False


def _pendulum_observe(state):
    return np.array([math.cos(state[0]), math.sin(state[0]), state[1]])


FUNCTIONS = {
    "CartPole-v1": (_cartpole_reset, _cartpole_step, lambda state: state),
    "Acrobot-v1": (_acrobot_reset, _acrobot_step, _acrobot_observe),
    "Pendulum-v1": (_pendulum_reset, _pendulum_step, _pendulum_observe),
}


def twin(name):
    env, (reset, step, observe) = gymnasium.make(name), FUNCTIONS[name]
    return Simulator(
        reset,
        step,
        env.observation_space,
        env.action_space,
        env.spec.max_episode_steps,
        observe,
        compiled=True,
    )


def require_faithful(name):
    env, (_, step, observe) = gymnasium.make(name), FUNCTIONS[name]
    env.reset(seed=0)
    for _ in range(1000):
        action = env.action_space.sample()
        state, reward, ended = step(np.array(env.unwrapped.state, float), action, None)
        seen, true_reward, terminated, truncated, _ = env.step(action)
        np.testing.assert_allclose(
            [*observe(state), reward, ended], [*seen, true_reward, terminated], atol=1e-4
        )
        if terminated or truncated:
            env.reset()
