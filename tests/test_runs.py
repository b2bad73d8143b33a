"""Runs in one process, through the Python API."""

import threading
import time

import gymnasium
import numpy as np
import pytest

import isac_dist as isac
from tests.support import contents, wait_until

QUEUE = {"algorithm": "isac", "initial": 60, "fresh": 0, "workers": 0}


class Scripted(gymnasium.Env):
    """One state and a reward of 1. `on_reset` sees how many resets came before, and may set the reward."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    on_reset = None

    def __init__(self, **arguments):
        Scripted.arguments, self.seeds = arguments, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds += [seed] * (seed not in self.seeds)
        self.reward = (Scripted.on_reset and Scripted.on_reset(self.seeds.index(seed))) or 1.0
        return 0, {}

    def step(self, action):
        return 0, self.reward, False, False, {}


gymnasium.register("Scripted-v0", Scripted, max_episode_steps=5)
gymnasium.register("Endless-v0", Scripted)


def test_the_papers_run_on_the_queue_nears_the_optimum():
    run = isac.optimize("queue", iterations=200, **QUEUE)
    paper = {"batch": 100, "window": 10_000, "step_size": 0.05, "lambda_": 1, "features": "powers:3"}
    assert paper.items() <= run.options.items()
    assert 27.3 < run.parameters[0] < 45.7  # Within 1% of the best cost.
    last = run.history()[-1]
    assert (last["iteration"], last["episodes"]) == (200, 20_000)
    assert last["steps"] == sum(run.episodes()["length"].to_pylist())
    assert last["interval"][0] < last["estimate"] < last["interval"][1] and 100 < last["ess"] <= 10_000


def test_is_takes_the_step_of_equation_9():
    run = isac.optimize("queue", **QUEUE | {"algorithm": "is"}, iterations=1)
    score = "-0.1 * (action - 1 / (1 + exp(-0.1 * (observation - 60))))"
    query = f"select avg(g) g from (select sum(reward) * sum({score}) g from steps group by episode)"
    assert run.parameters[0] == pytest.approx(60 + 0.05 * isac.sql(query)["g"][0].as_py())


def test_isac_learns_cartpole():
    run = isac.optimize("CartPole-v1", algorithm="isac", iterations=35, fresh=0, workers=0)
    returns = run.episodes()["total_reward"].to_numpy()
    assert returns[-60:].mean() > 3 * returns[:20].mean()


@pytest.mark.parametrize("problem", ["queue", "CartPole-v1"])
def test_resuming_changes_nothing_whatever_the_budgets(store, problem):
    options = {"algorithm": "isac", "batch": 10, "window": 45, "fresh": 0, "workers": 0}
    isac.optimize(problem, name="whole", iterations=20, **options)
    run = isac.optimize(problem, name="parts", store=store, episodes=4, **options)
    for budget in (
        {"episodes": 27},
        {"episodes": 29},
        {"episodes": 5},
        {"iterations": 10},
        {"iterations": 20},
    ):
        isac.resume("parts", store=store, workers=0, **budget)
        if budget == {"episodes": 27}:
            assert len(run.episodes()) == run.history()[-1]["episodes"] == 27
    assert contents("parts", store) == contents("whole")


def test_resuming_reads_the_window_only(monkeypatch):
    from isac_dist.storage.store import codec

    isac.optimize("queue", name="a", iterations=30, batch=10, window=50, **QUEUE)
    decode, read = codec.decode_episodes, []
    monkeypatch.setattr(codec, "decode_episodes", lambda data: read.append(decode(data)) or read[-1])
    isac.resume("a", iterations=33, workers=0)
    replayed, learned = range(250, 300), range(260, 330)
    assert [number for part in read for number in part.numbers] == [*replayed, *learned]


def test_options_keep_their_values_and_types(store):
    arguments = {"pair": (1, 2.0), "count": 2**70, "tiny": 1e-300, "nothing": None, "text": "1"}
    options = {"arg": arguments, "seed": 2**63 + 1, "step_size": 1e-300}
    run = isac.optimize("Scripted-v0", algorithm="is", store=store, iterations=1, workers=0, **options)
    for iterations in (2, 3):
        Scripted.arguments = None
        isac.resume(run.name, store=store, iterations=iterations, workers=0)
        assert repr(Scripted.arguments) == repr(arguments)
        assert repr({key: run.options[key] for key in options}) == repr(options)


def test_budgets_of_steps_and_seconds():
    steps = [row["steps"] for row in isac.optimize("queue", max_steps=50_000, **QUEUE).history()]
    assert steps[-2] < 50_000 <= steps[-1]
    run = isac.optimize("queue", max_seconds=0.5, **QUEUE)
    before = run.history()
    assert run.status == "done" and isac.resume(run.name, workers=0).history() == before


@pytest.mark.parametrize("algorithm", ["isac", "is"])
def test_the_time_limit_ends_the_sum(algorithm):
    run = isac.optimize("Scripted-v0", algorithm=algorithm, gamma=0.9, iterations=1, workers=0)
    assert run.history()[0]["estimate"] == pytest.approx(4.0951)
    assert run.episodes().select(["terminated", "truncated"]).to_pylist()[0] == {
        "terminated": False,
        "truncated": True,
    }


def test_a_critic_that_cannot_fit_is_called_unreliable():
    run = isac.optimize(
        "Scripted-v0", algorithm="isac", features="one-hot", batch=300, iterations=1, workers=0
    )
    assert "critic" in run.history()[0]["doubt"]


def test_finished_episodes_reach_the_store_while_the_next_one_is_slow(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(Scripted, "on_reset", lambda number: number == 7 and release.wait(60))
    isac.optimize("queue", iterations=1, **QUEUE)
    options = {"name": "slow", "algorithm": "is", "fresh": 0, "iterations": 1, "workers": 0}
    worker = threading.Thread(target=isac.optimize, args=["Scripted-v0"], kwargs=options)
    worker.start()
    try:
        wait_until(lambda: len(isac.sql("select * from episodes where run = 'slow'")) == 7, 30)
    finally:
        release.set()
        worker.join()
    assert isac.open_run("slow").episodes()["episode"].to_pylist() == list(range(20))


@pytest.mark.parametrize(
    ("fault", "timeout", "cause"),
    [
        (lambda: 1 / 0, 60, r"ZeroDivisionError.*test_runs.py, line"),
        (lambda: np.nan, 60, "the reward at step 0 is nan"),
        (lambda: time.sleep(600), 3, "did not return within 3 s"),
    ],
)
def test_a_failing_episode_stops_the_run_and_is_named(monkeypatch, fault, timeout, cause):
    monkeypatch.setattr(Scripted, "on_reset", lambda number: number == 27 and fault())
    with pytest.raises(isac.IsacError, match=f"episode 27 failed: .*{cause}.*reset.seed=.*isac resume bad"):
        isac.optimize(
            "Scripted-v0", name="bad", algorithm="is", fresh=0, iterations=3, workers=0, step_timeout=timeout
        )
    run = isac.open_run("bad")
    assert run.status == "failed" and run.episodes()["episode"].to_pylist() == list(range(27))
    monkeypatch.setattr(Scripted, "on_reset", None)
    assert len(isac.resume("bad", workers=0).episodes()) == 60


def test_an_episode_that_never_ends_is_named(monkeypatch):
    monkeypatch.setattr("isac_dist.rollout.record.MAX_EPISODE_STEPS", 3000)
    with pytest.raises(isac.IsacError, match="episode 0 failed: it had not ended after 3,000 steps"):
        isac.optimize("Endless-v0", workers=0)


def test_a_taken_name_is_never_overwritten(store):
    before = isac.optimize("queue", name="it's; --", store=store, iterations=2, **QUEUE).history()
    with pytest.raises(isac.InputError, match="isac resume"):
        isac.optimize("queue", name="it's; --", store=store, iterations=1, **QUEUE)
    assert isac.open_run("it's; --", store=store).history() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"problem": "cartpole-v1"}, "Did you mean 'CartPole-v1'"),
        ({"windw": 5}, "Did you mean 'window'"),
        ({"algorithm": "issac"}, "Did you mean 'isac'"),
        ({"policy": "treshold"}, "Did you mean 'threshold'"),
        ({"features": "powers:x"}, "cannot take 'x'"),
        ({"features": "time"}, "time limit"),
        ({"initial": "1,2"}, "has 2 numbers, but the policy takes 1"),
        ({"initial": "nan"}, "finite"),
        ({"initial": "gone.npy"}, "cannot read gone.npy"),
        ({"batch": 0}, "batch cannot be '0'"),
        ({"batch": 50, "window": 10}, "cannot hold"),
        ({"lambda_": 2}, "lambda cannot be '2'"),
        ({"arg": {"size": 3}}, "size"),
        ({"arg": ["capacity"]}, "KEY=VALUE"),
        ({"store": "no/such/folder.db"}, "does not exist"),
    ],
)
def test_bad_options_are_named_and_leave_nothing(options, message, tmp_path):
    with pytest.raises(isac.InputError, match=message):
        isac.optimize(**{"problem": "queue", **QUEUE, **options})
    assert not list(tmp_path.iterdir())


def test_a_runs_policy():
    run = isac.optimize("queue", iterations=3, **QUEUE)
    assert run.policy_at(0).probabilities([60, 70])[:, 1] == pytest.approx([0.5, 1 / (1 + np.exp(-1))])
    assert run.policy_at(2).parameters.tolist() == run.history()[1]["parameters"]
    assert [run.policy.act(length, greedy=True) for length in (5, 95)] == [0, 1]
    policy, rng = run.policy_at(0), np.random.default_rng(0)
    assert np.mean([policy.act(70, rng=rng) for _ in range(1000)]) == pytest.approx(0.731, abs=0.05)
    with pytest.raises(isac.InputError, match="outside"):
        policy.act(101)
