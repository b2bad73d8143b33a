"""One ISAC update on a full window of 10,000 episodes and 100 policies, against recomputing it in NumPy."""

import statistics

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import Row, median_seconds, player_for, seconds
from isac_dist.learners.catalogue import make_learner
from isac_dist.offpolicy.window import Window

PAPER = {"algorithm": "isac", "batch": 100, "window": 10_000, "step_size": 1e-3, "features": "powers:3"}


def recompute(episodes, policies, logit, slope):
    """The gradient at the last policy, for two actions and λ = 1, vectorised over steps."""
    starts, signs = episodes.offsets[:-1], 2.0 * episodes.actions[:, 0] - 1
    seen = episodes.observations.astype(float)
    log_p = np.stack([np.add.reduceat(-np.logaddexp(0, -signs * logit(seen, p)), starts) for p in policies])
    peak = log_p.max(axis=0)
    weights = np.exp(log_p[-1] - peak) / np.exp(log_p - peak).mean(axis=0)
    surprise = signs / (1 + np.exp(signs * logit(seen, policies[-1])))
    scores = np.add.reduceat(surprise[:, None] * slope(seen), starts)
    scaled = seen / np.abs(seen).max(axis=0)
    features = np.hstack([scaled, scaled * scaled, scaled * scaled * scaled])
    remaining = np.append(np.cumsum(episodes.rewards[::-1])[::-1], 0)
    to_go = remaining[:-1] - np.repeat(remaining[episodes.offsets[1:]], episodes.lengths)
    weighted = features * np.repeat(weights, episodes.lengths)[:, None]
    gram = weighted.T @ features
    solution = np.linalg.solve(gram, weighted.T @ to_go)
    left = np.linalg.solve(gram, features[starts].mean(axis=0))
    return np.add.reduceat((weighted @ left) * (to_go - features @ solution), starts) @ scores


def linear_logit(seen, parameters):
    difference = parameters[5:] - parameters[:5]
    return seen @ difference[:4] + difference[4]


def compare(label, problem, initial, logit, slope, target):
    task, player = player_for(problem, initial=initial, starts=0, **PAPER)
    learner, window = make_learner(task._replace(stated_starts=None)), Window(task.policy, 10_000)
    state, times = learner.init(), []
    for number in range(120):
        before = state["parameters"]
        new = player.play(before, range(100 * number, 100 * number + 100), number)

        def update(new=new, number=number):
            nonlocal state
            window.extend(new, {number: state["parameters"]})
            state, _ = learner.step(state, window)

        times.append(seconds(update))

    def plain():
        return recompute(window.episodes, list(window.parameters.values()), logit, slope)

    np.testing.assert_allclose(
        (state["parameters"] - before) / PAPER["step_size"], plain(), rtol=1e-4, atol=1e-6
    )
    ours, theirs = statistics.median(times[100:]), median_seconds(plain, 3)
    source = f"{ours * 1e3:.1f} ms against {theirs * 1e3:.0f} ms, {window.episodes.steps:,} steps"
    return Row(f"{label}: times faster than NumPy", theirs / ours, target, source=source)


def measure():
    def linear_slope(seen):
        inputs = np.column_stack([seen, np.ones(len(seen))])
        return np.hstack([-inputs, inputs])

    with threadpool_limits(1):
        yield compare(
            "queue, discrete",
            "queue",
            [36],
            lambda s, p: 0.1 * (s[:, 0] - p[0]),
            lambda s: np.array([-0.1]),
            50,
        )
        balancing = [0, 0, 0, 0, 0, 0, 0, 3, 2, 0]
        yield compare("CartPole, continuous", "CartPole-v1", balancing, linear_logit, linear_slope, 20)
