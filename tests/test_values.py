"""One policy, one value: from episodes that the policy was not fitted to, with an interval that covers."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from gymnasium import Env
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import isac_dist as isac
from isac_dist.offpolicy.value.background import rare_variance
from tests.support import cli, cli_json

KEYS = ("value", "stderr", "interval", "reliable", "reason")


def optimize(problem, **options):
    return isac.optimize(problem, workers=0, **options)


def covers(answer, truth):
    return answer["interval"][0] <= truth <= answer["interval"][1]


def one_step(reward, contexts=1, actions=2):
    def step(context, action, rng):
        return context, reward(context, action, rng), True

    return isac.Simulator(
        lambda rng: int(rng.integers(contexts)), step, Discrete(contexts), Discrete(actions)
    )


def test_the_demo_prints_one_value_which_is_that_of_evaluate():
    printed = cli("run", "queue", "--initial", 60, "--name", "demo", "--workers", 0).stdout
    assert [line.split()[0] for line in printed.splitlines() if "±" in line] == ["value", "gain"]
    assert "unreliable" not in printed
    run = isac.open_run("demo")
    summary, (answer,) = run.summary(), run.evaluate()
    value = summary["value"]
    assert cli_json("show", "demo")["value"] == value and covers(value, summary["exact"])
    assert np.ptp(value["interval"]) / 2 < 0.05 * abs(summary["exact"])
    for key in KEYS:
        assert answer[key] == pytest.approx(value[key]) == summary["fresh"][key]
    assert summary["estimate"] == summary["fresh"]["estimate"] == value["value"]
    # The plain mean of the returns would be off by hundreds, in the curve as in the value.
    assert all(abs(row["estimate"] - summary["exact"]) < 100 for row in run.history()[-5:])
    assert not any(row["reliable"] for row in run.history() if row["episodes"] < 20)


def test_a_run_with_no_episode_to_spare_gives_no_number():
    run = optimize("queue", iterations=3, fresh=0)
    value = run.summary()["value"]
    assert value["value"] is None and not value["reliable"] and "--fresh" in value["reason"]
    (answer,) = run.evaluate(fresh=60)
    assert not answer["reliable"]
    assert answer["fresh"]["reliable"] and covers(answer["fresh"], run.summary()["exact"])


@pytest.mark.parametrize("episodes", [20, 400])
def test_a_rare_loss_is_covered_or_the_value_is_not_reliable(episodes):
    """Half of the checks meet no loss at all."""
    lottery = one_step(lambda context, action, rng: -99.0 if rng.random() < 0.02 else 1.0)
    options = {"algorithm": "is", "batch": episodes, "episodes": episodes, "fresh": 30}
    values = [optimize(lottery, seed=seed, **options).summary()["value"] for seed in range(10)]
    lucky = [value for value in values if value["value"] == pytest.approx(1)]
    assert len(lucky) >= 2 and all(covers(value, -1) or not value["reliable"] for value in lucky)
    assert all(value["reliable"] for value in values) == (episodes == 400)


@given(st.integers(0, 2**32))
def test_exceptions_are_told_from_policies_that_spread_more(seed):
    totals = np.random.default_rng(seed).uniform(-1, 1, 600) * np.geomspace(1, 100, 600)
    assert rare_variance(totals) < 0.1 * totals.var()
    totals[::50] = 5000
    assert rare_variance(totals) == pytest.approx(5000**2 / 50, rel=0.05)


def test_a_gaussians_value_is_of_the_policy_handed_over():
    def step(state, action, rng):
        return state, -((action[0] - 0.5) ** 2), True

    unbounded = Box(-np.inf, np.inf, (1,), np.float64)
    run = optimize(
        isac.Simulator(lambda rng: 0, step, Discrete(1), unbounded), policy="gaussian", episodes=200
    )
    mean, log_deviation = run.parameters[:-1].sum(), run.parameters[-1]
    truth = -((mean - 0.5) ** 2) - math.exp(2 * log_deviation)
    played = run.episodes(iteration=len(run.history()))["total_reward"].to_numpy().mean()
    assert covers(run.summary()["value"], truth) and not covers(run.summary()["value"], played)


@pytest.fixture(scope="module")
def memorised(tmp_path_factory):
    """Every reward is a coin's toss, so a table can only learn its episodes' luck."""
    coins = one_step(lambda context, action, rng: float(rng.random() < 0.5), contexts=1500, actions=4)
    store = tmp_path_factory.mktemp("memorised") / "isac.db"
    return optimize(
        coins, algorithm="is", step_size=10_000, batch=1000, window=2000, iterations=2, store=store
    )


def test_a_table_is_not_judged_on_the_luck_that_it_learned(memorised):
    nudged = memorised.parameters + 1e-3
    assert memorised.evaluate(nudged)[0]["interval"][0] > 0.55, "the stored episodes do flatter it"
    printed = [float(f"{number:.6g}") for number in memorised.parameters]
    first = memorised.history()[0]["parameters"]
    for answer in (memorised.summary()["value"], *memorised.evaluate([memorised.parameters, printed, first])):
        assert answer["reliable"] and covers(answer, 0.5)
    assert all(covers(row, 0.5) for row in memorised.history())


def test_nor_on_that_of_a_run_that_it_began_from_or_that_shares_its_seed(memorised):
    here = {"store": memorised.location.path, "workers": 0}
    coins = memorised.objects["problem"]
    heir = isac.optimize(coins, algorithm="is", initial=memorised.parameters, iterations=5, seed=1, **here)
    twin = isac.collect(coins, episodes=2000, **here)
    for runs in ([heir, memorised], [memorised, twin]):
        (answer,) = isac.evaluate(runs)
        assert covers(answer, 0.5) and answer["episodes"] < 1000


def test_no_overlap_gives_no_number():
    run = isac.collect(one_step(lambda context, action, rng: rng.random()), parameters=[0, -1e4], workers=0)
    (answer,) = run.evaluate([-1e4, 0])
    assert (answer["value"], answer["interval"], answer["ess"]) == (None, [None, None], 0)
    assert "never could" in answer["reason"] and not any(map(str.isdigit, answer["reason"].split(",")[0]))
    assert "no: " in cli("evaluate", run.name, "--parameters=-1e4,0").stdout


class Shop(Env):
    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self, demand):
        self.demand, self.sold = demand, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.sold += (sold := int(self.np_random.poisson(self.demand)))
        return 0, float(sold), True, False, {}


def selling(demand):
    return one_step(lambda context, action, rng: float(rng.poisson(demand)))


@pytest.mark.parametrize("make", [Shop, selling, lambda demand: lambda: Shop(demand)])
def test_runs_of_objects_that_differ_are_not_pooled(make):
    used = make(20)
    for seed, shop in enumerate((used, used, make(20), make(40))):
        isac.collect(shop, name=f"r{seed}", seed=seed, episodes=30, workers=0)
    assert isac.evaluate(["r0", "r1", "r2"])[0]["episodes"] == 90
    with pytest.raises(isac.InputError, match=r"not runs of one problem.*demand"):
        isac.evaluate(["r0", "r3"])
    assert isac.evaluate(["r0", "r3"], allow_changes=True)[0]["episodes"] == 60


def test_runs_whose_code_differs_only_in_a_slice_are_not_pooled():
    for name, step in {
        "a": lambda x, a, rng: rng.random(9)[:2].sum(),
        "b": lambda x, a, rng: rng.random(9)[:3].sum(),
    }.items():
        isac.collect(one_step(step), name=name, seed=ord(name), episodes=30, workers=0)
    with pytest.raises(isac.InputError, match="not runs of one problem"):
        isac.evaluate(["a", "b"])


MODEL = """
from gymnasium.spaces import Discrete
observation_space, action_space, max_steps = Discrete(1), Discrete(2), 1
DEMAND, UNUSED = {}, {}
def reset(rng): return 0
def step(state, action, rng): return 0, float(rng.poisson(DEMAND)), True
"""


def test_nor_are_runs_of_a_file_from_before_and_after_an_edit():
    for seed, constants in enumerate([(20, 0), (20, 1), (40, 1)]):
        Path("shop.py").write_text(MODEL.format(*constants))
        isac.collect("shop.py", name=f"r{seed}", seed=seed, episodes=30, workers=0)
    assert isac.evaluate(["r0", "r1"])[0]["reliable"]
    with pytest.raises(isac.InputError, match="DEMAND"):
        isac.evaluate(["r1", "r2"])


def log(observation, action, reward, prob, **options):
    rows = len(action)
    ends = {"episode": np.arange(rows), "t": np.zeros(rows, int), "terminated": np.ones(rows, bool)}
    columns = {"observation": observation, "action": action, "reward": reward, "prob": prob}
    return isac.import_run(pa.table(ends | columns), name="log", **options)


@pytest.mark.parametrize("kind", ["one policy", "rounded", "drifting"])
def test_a_log_with_full_support_is_reliable(kind):
    rng, rows = np.random.default_rng(0), 10_000
    contexts = rng.integers(400, size=rows)
    chances = 0.02 + 0.8 * rng.dirichlet(np.full(10, 2), rows)
    chances = chances if kind == "drifting" else chances[contexts]
    actions = (chances.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
    logged = chances[np.arange(rows), actions].round(2 if kind == "rounded" else 15)
    run = log(contexts, actions, actions + rng.random(rows), logged)
    (answer,) = run.evaluate(np.tile(np.arange(10) / 5, 400), policy="tabular")
    truth = 0.5 + np.average(range(10), weights=np.exp(np.arange(10) / 5))
    assert answer["reliable"] and answer["value"] == pytest.approx(truth, abs=0.1)


def test_a_drifting_log_that_lacks_an_action_is_not():
    rng, rows = np.random.default_rng(0), 10_000
    chances = 0.05 + 0.55 * rng.dirichlet(np.full(9, 2), rows)
    actions = (chances.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
    problem = one_step(None, contexts=400, actions=10)
    run = log(
        rng.integers(400, size=rows),
        actions,
        rng.random(rows),
        chances[np.arange(rows), actions],
        problem=problem,
    )
    assert not run.evaluate(policy="tabular")[0]["reliable"]


@pytest.mark.parametrize("by_context", [False, True])
@pytest.mark.parametrize("honest", [False, True])
def test_probabilities_that_contradict_the_actions_are_named(by_context, honest):
    rng, rows = np.random.default_rng(0), 2000
    contexts, usual = rng.integers(2, size=rows), rng.random(rows) < 0.9
    actions = (usual ^ (contexts * by_context > 0)).astype(int)
    run = log(
        contexts,
        actions,
        usual + rng.random(rows),
        np.where(usual, 0.9, 0.1) if honest else np.full(rows, 0.5),
    )
    (answer,) = run.evaluate(policy="tabular")
    assert covers(answer, 1) and answer["reliable"] if honest else "contradict" in answer["reason"]


@pytest.mark.parametrize(("deviation", "slope"), [(0.1, 0), (0.282, 3), (1.0, 0)])
@pytest.mark.parametrize("honest", [False, True])
def test_so_are_densities(deviation, slope, honest):
    """At a deviation of 0.282 the wrong ratios still average one."""
    rng, rows = np.random.default_rng(0), 3000
    seen, noise = rng.normal(size=rows), deviation * rng.normal(size=rows)
    densities = stats.norm.pdf(noise, scale=deviation) if honest else np.ones(rows)
    run = log(seen, slope * seen + noise, noise**2, densities)
    unbounded = Box(-np.inf, np.inf, (1,), np.float64)
    problem = isac.Simulator(lambda rng: 0.0, lambda *_: (0.0, 0.0, True), unbounded, unbounded)
    (answer,) = run.evaluate([slope, 0, math.log(deviation)], policy="gaussian", problem=problem)
    assert covers(answer, deviation**2) and answer["reliable"] if honest else "contradict" in answer["reason"]


def test_a_log_takes_the_spaces_of_a_simulator_whose_top_state_it_never_reached():
    isac.collect("queue", parameters=[30], episodes=40, name="q", workers=0)
    short = "episode in (select episode from steps group by 1 having max(observation) < 80)"
    columns = "episode, t, observation, action, reward, exp(log_prob) prob"
    run = isac.import_run(isac.sql(f"select {columns} from steps where {short}"), name="log")
    for policy, parameters in (("threshold", [30]), ("tabular", np.zeros(202))):
        assert (
            run.evaluate(parameters, policy=policy, problem="queue", fresh=30)[0]["fresh"]["episodes"] == 30
        )
    assert isac.evaluate(["log", "q"], [30], policy="threshold")[0]["episodes"] > 40
    with pytest.raises(isac.InputError, match="outside the observation space"):
        run.evaluate(policy="tabular", problem="FrozenLake-v1", fresh=1)
