"""The default learner's steps until its policy is good enough, against the best tuned peer: 20 seeds.

It writes benchmarks/steps/auto.json and docs/auto.png. The peers' counts are in benchmarks/peers/steps.json.
"""

import json
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.common import ROOT, Row
from benchmarks.steps import judges, product, results, twins

SEEDS = range(3000, 3020)  # The learner's constants were chosen on others.
CAPS = {
    "queue": 150_000,
    "CartPole-v1": 50_000,
    "FrozenLake-v1": 50_000,
    "inventory": 10_000,
    "lqr": 50_000,
    "Acrobot-v1": 20_000,
    "Pendulum-v1": 25_000,
}
STAYING = ("queue", "CartPole-v1")
WITHOUT_REUSE = ("queue", "CartPole-v1", "FrozenLake-v1", "inventory")


def trial(name, seed, reuse):
    """Steps until it first is good enough; until it is and stays so; until its greedy form first is."""
    first = stays = greedy = np.inf
    goal = judges.goal(name)
    for point in product.points(name, seed, reuse):
        if point.steps > CAPS[name]:
            break
        good = product.value(name, point.parameters) >= goal
        first, stays = (min(first, point.steps), min(stays, point.steps)) if good else (first, np.inf)
        if name in judges.GOALS and greedy == np.inf and product.greedy_value(name, point.parameters) >= goal:
            greedy = point.steps
        if good and (name not in STAYING or (name != "queue" and not reuse)):
            break
    return first, stays, greedy


def run_all():
    jobs = [(name, True) for name in CAPS] + [(name, False) for name in WITHOUT_REUSE]
    found = {}
    with ProcessPoolExecutor(2) as pool:
        for name, reuse in jobs:
            trials = np.array(list(pool.map(trial, [name] * len(SEEDS), SEEDS, [reuse] * len(SEEDS)))).T
            counts = [[None if np.isinf(x) else int(x) for x in column] for column in trials]
            found[name if reuse else f"{name} without reuse"] = dict(
                zip(("first", "stays", "greedy"), counts, strict=True)
            )
            print(name, reuse, np.median(trials, axis=1), np.isinf(trials).sum(axis=1), file=sys.stderr)
    results.AUTO.write_text(json.dumps(found) + "\n")


def draw():
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 5.2), layout="constrained")
    for axes, (label, (name, kind)) in zip(
        figure.subplots(2, 4, sharey=True).flat, results.ROWS.items(), strict=True
    ):
        curves = {
            "auto": results.ours(name, kind),
            "auto, no reuse": results.ours(f"{name} without reuse", kind),
        }
        for learner, steps in (curves | results.peer_steps(label)).items():
            colour = ["auto", "auto, no reuse", "spsa", "ars", "ppo"].index(learner)
            if len(steps) == 1:
                axes.axvline(steps[0], color=f"C{colour}", linestyle=":", label=f"{learner} (median)")
            elif len(steps):
                shares = np.arange(len(steps) + 1) / len(steps)
                axes.step(
                    [100, *np.sort(np.minimum(steps, 1e7))],
                    shares,
                    where="post",
                    color=f"C{colour}",
                    label=learner,
                )
        axes.set(title=label, xscale="log", xlim=(200, 1.5e5), xlabel="simulator steps")
        axes.legend(fontsize=7, loc="lower right" if name == "inventory" else "upper left")
    figure.supylabel("share of seeds that are good enough")
    figure.savefig(ROOT / "docs/auto.png", dpi=80)


def rows():
    for label, (name, kind) in results.ROWS.items():
        steps, (peer, theirs) = results.ours(name, kind), results.best_peer(label)
        source = f"{peer} {theirs:,.0f}; {np.isfinite(steps).sum()} of {len(steps)} by {CAPS[name]:,}"
        if len(alone := results.ours(f"{name} without reuse", kind)):
            source += f"; without reuse {np.median(alone):,.0f}"
        yield Row(
            f"{label}: median steps",
            np.median(steps),
            at_most=results.TARGETS.get(label, theirs / 2),
            source=source,
        )
    yield Row("queue: seeds there by 150,000", np.isfinite(results.ours("queue", "stays")).sum(), 19)
    yield Row(
        "CartPole-v1: seeds that stay by 50,000", np.isfinite(results.ours("CartPole-v1", "stays")).sum(), 20
    )
    for name in ("FrozenLake-v1", "Acrobot-v1", "Pendulum-v1"):
        yield Row(f"{name}, stochastic: median steps", np.median(results.ours(name, "first")))


def measure():
    for name in twins.FUNCTIONS:
        twins.require_faithful(name)
    run_all()
    draw()
    return rows()
