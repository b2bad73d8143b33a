"""Steps a second of RLlib's runners on the sleeping queue: sampling alone, with no learning and no store."""

import json
import logging
import sys
import time

import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from benchmarks.peers.slow_queue import SlowQueue


def rates(runners, rounds):
    """With 100 whole episodes a round, and with as many steps in RLlib's default fragments of episodes."""
    config = PPOConfig().environment("slow-queue").env_runners(num_env_runners=runners)
    config = config.rl_module(model_config={"fcnet_hiddens": [8]})
    group = EnvRunnerGroup(env_creator=lambda _: SlowQueue(0.001), config=config, local_env_runner=False)

    def rate(**share):
        def steps(runner):
            return sum(map(len, runner.sample(**share)))

        began = time.perf_counter()
        total = sum(sum(group.foreach_env_runner(steps, local_env_runner=False)) for _ in range(rounds))
        return total / (time.perf_counter() - began)

    group.foreach_env_runner(lambda runner: len(runner.sample(num_timesteps=10)), local_env_runner=False)
    found = {
        "fragments": rate(num_timesteps=11_450 // runners),
        "episodes": rate(num_episodes=100 // runners),
    }
    group.stop()
    return found


if __name__ == "__main__":
    runners = int(sys.argv[1])
    ray.init(
        address="local",
        num_cpus=runners,
        include_dashboard=False,
        logging_level=logging.ERROR,
        log_to_driver=False,
    )
    ray.tune.register_env("slow-queue", lambda _: SlowQueue(0.001))
    print(json.dumps({"one": rates(1, 1), "many": rates(runners, 6)}))
