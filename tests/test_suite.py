"""The judges of benchmarks/suite, against published values and against their own simulators."""

import dataclasses
import math

import numpy as np
import pytest

import isac_dist as isac

pytest.importorskip("mo_gymnasium", reason="the suite needs the extra `dev`")

from benchmarks.suite import borrowed, catalogue, dials, inventories, mazes, selling, trials
from benchmarks.suite.finite import Finite
from benchmarks.suite.judging import HandedOver

FAMILIES = {family.name: family for family in (*catalogue.FOR_TUNING, *catalogue.SET_ASIDE)}


def played(problem, act, steps):
    """The mean total of whole episodes of about this many steps in all, and its standard error."""
    env = problem.simulator()
    totals = []
    while steps > 0:
        observation, info = env.reset(seed=len(totals))
        totals.append(0.0)
        ended = cut = False
        while not (ended or cut):
            observation, reward, ended, cut, info = env.step(act(observation, info.get("action_mask")))
            totals[-1] += reward
            steps -= 1
    return np.mean(totals), np.std(totals) / math.sqrt(len(totals))


def best_rule(problem):
    if not isinstance(problem, Finite):
        return lambda observation, mask: problem.best(observation[None])[0]
    rng = np.random.default_rng(0)
    chances = dict(zip(map(tuple, problem.observations), problem.best_table.cumsum(axis=1), strict=True))

    def act(observation, mask):
        action = chances[tuple(np.atleast_1d(observation))].searchsorted(rng.random(), side="right")
        assert mask is None or mask[action]
        return action if problem.quantities is None else problem.quantities[action : action + 1]

    return act


@pytest.mark.parametrize("name", FAMILIES)
def test_the_best_policy_earns_in_the_simulator_what_the_judge_says(name):
    problem = FAMILIES[name].instance(1)
    judged = problem.optimum if isinstance(problem, Finite) else problem.value_of(problem.best)
    mean, error = played(problem, best_rule(problem), 10_000)
    assert problem.is_there(judged) and not problem.is_there(problem.at_random)
    assert abs(mean - judged) <= 4 * error + 0.002 * (judged - problem.at_random)


def test_optima_are_the_published_ones():
    stock = inventories.lost_sales(demand=5, penalty=4)
    later_periods = dataclasses.replace(stock, steps=200).value_of(stock.best_table) - stock.optimum
    assert later_periods / 100 == pytest.approx(-4.40, abs=0.01)  # Zipkin (2008).
    assert selling.put(price=36, volatility=0.2).optimum == pytest.approx(4.478, abs=0.005)
    assert borrowed.deep_sea_treasure(fuel=0.5).optimum == pytest.approx(23.7 - 0.5 * 19)


def test_the_best_policy_is_random_where_the_state_is_hidden():
    corridor = mazes.corridor(length=3)
    assert corridor.best_table[:, 1] == pytest.approx(2 - math.sqrt(2), abs=0.002)
    assert corridor.optimum == pytest.approx(-6 - 4 * math.sqrt(2), abs=1e-3)


def test_no_nearby_rule_beats_riccatis():
    rooms = dials.heating(layout=0)
    for shift, gain in ((0.3, 1), (-0.3, 1), (0, 0.8), (0, 1.2)):

        def rule(states, shift=shift, gain=gain):
            best = rooms.best(states)
            return best.mean(axis=0) + gain * (best - best.mean(axis=0)) + shift

        assert rooms.value_of(rule) < rooms.optimum


def test_a_seed_fixes_the_instance():
    first, again, other = (FAMILIES["engine"].instance(seed).optimum for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("name", ["servers", "newsvendor", "settings"])
def test_a_policy_is_judged_as_it_acts(name):
    problem = FAMILIES[name].instance(0)
    policy = isac.optimize(problem.simulator(), iterations=3, fresh=0, workers=0).policy
    rng = np.random.default_rng(0)
    mean, error = played(problem, lambda seen, mask: policy.act(seen, action_mask=mask, rng=rng), 10_000)
    assert abs(mean - problem.value(HandedOver(policy.family, policy.parameters))) < 5 * error


def test_a_trial_ends_at_the_regret_of_the_same_run():
    family = FAMILIES["engine"]
    problem = family.instance(0)
    run = isac.optimize(problem.simulator(), iterations=3, fresh=0, workers=0)
    regret = problem.regret(problem.value(HandedOver(run.policy.family, run.parameters)))
    assert trials.trial(family, 0, trials.Budget(run.history()[-1]["steps"], 10**6)).regret == regret
