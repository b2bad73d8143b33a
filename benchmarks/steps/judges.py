"""When a policy counts as good enough, the same for the product and for its peers."""

import functools

import gymnasium
import numpy as np

from benchmarks.steps.twins import FUNCTIONS, twin
from isac_dist.core.compiling import compile_function
from isac_dist.policies.catalogue import make_policy
from isac_dist.problems.exact import TabularModel
from isac_dist.problems.loading import load_problem

GOALS = {"CartPole-v1": 475, "FrozenLake-v1": 0.70, "Acrobot-v1": -100, "Pendulum-v1": -200}
WITHIN = {"queue": 0.001, "inventory": 0.01, "lqr": 0.01}
POLICIES = {
    "queue": "threshold",
    "inventory": "isac_dist.problems.inventory:smooth_reorder",
    "lqr": "gaussian",
    "FrozenLake-v1": "tabular",
    "CartPole-v1": "softmax",
    "Acrobot-v1": "softmax",
    "Pendulum-v1": "network",
}


@functools.cache
def setting(name):
    """The problem, compiled where it has a twin, and its family of policies."""
    problem = load_problem(twin(name) if name in FUNCTIONS else name, {})
    spaces = {key: getattr(problem, key).description for key in ("observation_space", "action_space")}
    return problem, make_policy(POLICIES[name], spaces)


@functools.cache
def goal(name):
    if name in GOALS:
        return GOALS[name]
    problem, policy = setting(name)
    return problem.exact.best(policy).value * (1 + WITHIN[name])


def exact_value(name, parameters):
    problem, policy = setting(name)
    with np.errstate(all="ignore"):
        return np.nan_to_num(problem.exact.value(policy, np.array(parameters, float)), nan=-np.inf)


@functools.cache
def _lake():
    transitions, rewards = np.zeros((16, 4, 16)), np.zeros((16, 4))
    for state, actions in gymnasium.make("FrozenLake-v1").unwrapped.P.items():
        for action, outcomes in actions.items():
            for chance, arrival, reward, ended in outcomes:
                transitions[state, action, arrival] += chance * (not ended)
                rewards[state, action] += chance * reward
    return TabularModel(transitions, rewards, np.eye(16)[0], 100)


def lake_value(probabilities):
    return _lake().state_values(probabilities, steps=100)[0]


@functools.cache
def _stepper(name):
    _, step, observe = FUNCTIONS[name]

    def advance(states, actions, seen, totals, alive):
        for i in range(len(states)):
            if alive[i]:
                states[i], reward, ended = step(states[i], actions[i], None)
                seen[i], alive[i] = observe(states[i]), not ended
                totals[i] += reward

    return compile_function(advance)


def mean_return(name, act, episodes=100):
    """Of `act(observations) -> actions`, over episodes that no learner has seen."""
    (reset, _, observe), rng = FUNCTIONS[name], np.random.default_rng(2**40)
    states = np.array([reset(rng) for _ in range(episodes)])
    seen = np.array([observe(state) for state in states], np.float32)
    totals, alive = np.zeros(episodes), np.ones(episodes, bool)
    for _ in range(setting(name)[0].time_limit):
        _stepper(name)(states, np.ascontiguousarray(act(seen)), seen, totals, alive)
        if not alive.any():
            break
    return totals.mean()


def greedy_value(name, act):
    if name == "FrozenLake-v1":
        return lake_value(np.eye(4)[act(np.arange(16))])
    return mean_return(name, act)


def greedy_actor(name, parameters):
    policy = setting(name)[1]

    def act(seen):
        actions = policy.greedy(parameters, seen.reshape(len(seen), -1), np.empty((len(seen), 0), bool))
        return actions[:, 0] if policy.action_space.scalar else actions

    return act
