"""`evaluate` beside SCOPE-RL on 10,000 queue episodes of 100 random policies: values, and a sweep's time."""

import tempfile

import numpy as np
from threadpoolctl import threadpool_limits

import isac_dist as isac
from benchmarks.common import Row, ask_peer, median_seconds, peer_python
from isac_dist.experiment import Experiment

THETA = 50.0


def ask_scope_rl(run, folder):
    """It is handed its arrays ready made, and an exact Q, at no cost in time."""
    with run.reader() as reader:
        episodes = reader.episodes(range(run.summary()["episodes"]))
    experiment = Experiment.new({"problem": "queue"})
    target = experiment.task.policy.table(np.array([THETA]))

    def padded(column, filler):
        table = np.full((len(episodes), episodes.lengths.max()), filler)
        table[np.repeat(np.arange(len(episodes)), episodes.lengths), episodes.times] = column
        return table

    np.savez(
        f"{folder}/data.npz",
        states=padded(episodes.observations[:, 0], len(target)),
        actions=padded(episodes.actions[:, 0], 0),
        rewards=padded(episodes.rewards, 0.0),
        probabilities=padded(np.exp(episodes.log_probs), 1.0),
        target=target,
        values=experiment.problem.exact.action_values(target),
    )
    python = peer_python("scope-rl", "torch==2.13.0", "scope-rl==0.2.1")
    return ask_peer(python, "scope_rl_estimators", f"{folder}/data.npz")


def measure():
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        behaviours = np.random.default_rng(0).uniform(0, 100, 100)
        run = isac.collect(
            "queue", parameters=behaviours, episodes=10_000, store=f"{folder}/isac.db", workers=0
        )
        theirs = ask_scope_rl(run, folder)
        for name in ("is", "wis", "pdis", "wpdis"):
            ours, other = (
                run.evaluate([THETA], estimator=name, ratios="own")[0]["value"],
                theirs["values"][name],
            )
            source = f"{ours:.6f} against {other:.6f}"
            yield Row(
                f"{name}: relative difference from SCOPE-RL",
                abs(ours / other - 1),
                at_most=1e-8,
                source=source,
            )
        sweep = median_seconds(lambda: run.evaluate(np.linspace(0, 100, 100)), 3)
        source = f"{sweep:.2f} s, with reading and fitting, against {100 * theirs['seconds']:.1f} s"
        yield Row(
            "100 policies: times faster than SCOPE-RL's best",
            100 * theirs["seconds"] / sweep,
            10,
            source=source,
        )
