"""Users' simulators and policies: how they are named, what is stored of them, and edits between resumes."""

import logging
import runpy
import textwrap
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import isac_dist as isac
from tests.support import cli, cli_json, contents, setting

EXAMPLES = Path(__file__).parents[1] / "examples"
QUICK = {"algorithm": "isac", "batch": 10, "iterations": 2, "starts": 5, "workers": 0}

WALK = """
    import gymnasium, numpy as np
    from constants import PRICE

    class Walk(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), float)
        action_space = gymnasium.spaces.Discrete(2)

        def __init__(self, length=6):
            self.length, self.x = length, np.zeros(1)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.x[:], self.t = 0, 0
            return self.x, {}

        def step(self, action):
            print("chatter")
            self.x += action - 0.5 + self.np_random.normal()
            self.t += 1
            return self.x, -PRICE * self.x[0], self.t == self.length, False, {}
"""
POLICY = """
    import math, isac_dist
    def chance(parameters, seen):
        return 1 / (1 + math.exp(-parameters[0] - 1.0 * parameters[1] * seen[0]))
    def sample(parameters, seen, rng):
        return int(rng.random() < chance(parameters, seen))
    def log_prob(parameters, seen, action):
        return math.log(chance(parameters, seen) if action else 1 - chance(parameters, seen))
    policy = isac_dist.CustomPolicy(sample, log_prob, [0.0, 0.1])
"""


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(textwrap.dedent(text), "utf-8")


def edit(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.fixture
def walk():
    write("model/queue.py", WALK)  # Named as a module of Python's own is.
    write("model/constants.py", "PRICE = 2.0")
    write("model/rule.py", POLICY)
    return "model/queue.py:Walk"


def test_a_file_with_arguments_and_a_reused_observation_array(walk, monkeypatch):
    printed = cli_json(
        "run", walk, "--arg", "length=3", "--algorithm", "is", "--iterations", 1, "--fresh", 0, "--workers", 0
    )
    steps = isac.sql("select observation[1] a, next_observation[1] b, reward, t from steps").to_pydict()
    assert len(steps["a"]) == printed["history"][0]["steps"] == 60
    assert steps["a"][::3] == [0] * 20 and steps["reward"] == [-2 * x for x in steps["b"]]
    monkeypatch.chdir("model")
    assert len(isac.resume(printed["name"], store="../isac.db", iterations=2, workers=0).history()) == 2


def test_every_way_to_name_a_simulator_gives_the_same_run(walk, monkeypatch):
    isac.optimize(walk, name="file", **QUICK)
    write("model/registering.py", WALK + "\n    gymnasium.register('Walk-v7', Walk)")
    monkeypatch.syspath_prepend("model")
    made = runpy.run_path("model/queue.py")["Walk"]
    for i, problem in enumerate(["model/queue.py", "registering:Walk", "registering:Walk-v7", made, made()]):
        isac.optimize(problem, name=str(i), **QUICK)
        assert contents(str(i)) == contents("file")
    with pytest.raises(isac.InputError, match="pass it again"):
        isac.resume("4", iterations=3, workers=0)
    assert len(isac.resume("4", problem=made(), iterations=3, workers=0).history()) == 3


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("constants", "2.0", "2.01", "simulator has changed: after step 0 of episode .* the reward was"),
        ("queue", "action - 0.5", "action - 0.6", "simulator has changed"),
        ("queue", "length=6", "length=7", "terminated was 1, and is now 0"),
        ("queue", "Discrete(2)", "Discrete(3)", "action space has changed"),
        ("rule", "1.0 *", "1.1 *", "policy has changed"),
    ],
)
def test_resume_refuses_changed_code(walk, file, old, new, reason):
    run = isac.optimize(walk, policy="model/rule.py:policy", fresh=0, **QUICK)
    edit(f"model/{file}.py", old, new)
    with pytest.raises(isac.InputError, match=reason):
        isac.resume(run.name, iterations=3, workers=0)
    assert run.status == "done" and len(run.episodes()) == 20


def test_resume_accepts_harmless_edits_a_moved_file_and_an_order(walk):
    run = isac.optimize(walk, **QUICK)
    edit("model/queue.py", "action - 0.5", "action - 0.5 + 1e-6")
    Path("model").rename("moved")
    isac.resume(run.name, problem="moved/queue.py:Walk", iterations=3, workers=0)
    edit("moved/constants.py", "2.0", "3.0")
    isac.resume(run.name, problem="moved/queue.py:Walk", iterations=4, workers=0, allow_changes=True)
    assert len(run.history()) == 4


def test_an_upgrade_that_changes_random_numbers_is_no_reason_to_refuse(walk, monkeypatch):
    run = isac.optimize(walk, **QUICK)
    monkeypatch.setattr(np.random, "PCG64", np.random.PCG64DXSM)
    with pytest.raises(isac.InputError, match="has changed"):
        isac.resume(run.name, iterations=3, workers=0)
    monkeypatch.setattr("importlib.metadata.version", lambda name: "99")
    assert len(isac.resume(run.name, iterations=3, workers=0).history()) == 3


def test_a_simulator_that_cannot_be_seeded_works_and_says_so(walk, caplog):
    edit("model/queue.py", "self.np_random", "np.random")
    with caplog.at_level(logging.WARNING):
        run = isac.optimize(walk, **QUICK)
    assert "not repeatable" in caplog.text and "not repeatable" in cli("show", run.name).stdout
    assert len(isac.resume(run.name, iterations=3, workers=0).history()) == 3
    edit("model/constants.py", "2.0", "3.0")
    edit("model/queue.py", "length=6", "length=7")
    with pytest.raises(isac.InputError, match="cannot be seeded"):
        isac.resume(run.name, iterations=4, workers=0)


@pytest.mark.parametrize(
    ("file", "old", "new", "check", "detail"),
    [
        ("queue", "-np.inf, np.inf", "-1, 1", "spaces", "outside its bounds"),
        ("queue", "self.np_random", "np.random", "seeding", "same seed differs"),
        ("queue", "self.t == self.length", "False", "episodes", "had not ended"),
        ("constants", "2.0", "float('inf')", "episodes", "the reward at step 0 is"),
        ("queue", "return self.x, {}", "return self.x", "episodes", "unpack"),
        ("rule", "else 1 -", "else 1.2 -", "probabilities", "sum to 1.2"),
        ("rule", "rng.random() <", "rng.random() ** 2 <", "sampling", "but log_prob says"),
        ("rule", "0.1])", "0.1], lambda p, s, a: [a - chance(p, s), 0.0])", "gradient", "along parameter 1"),
    ],
)
def test_check_names_what_is_wrong(walk, monkeypatch, file, old, new, check, detail):
    monkeypatch.setattr("isac_dist.rollout.record.MAX_EPISODE_STEPS", 50)
    edit(f"model/{file}.py", old, new)
    failed = [finding for finding in isac.check(walk, policy="model/rule.py:policy") if not finding.passed]
    assert failed[0].check == check and detail in failed[0].detail


def test_checks_exit_status(walk):
    assert "FAILED" not in cli("check", walk).stdout
    edit("model/queue.py", "self.np_random", "np.random")
    assert "FAILED" in cli("check", walk, status=1).stdout


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ("gone.py:Walk", "no file"),
        ("model/queue.py:Wlak", "Did you mean 'Walk'"),
        ("broken.py:x", r"ZeroDivisionError.*broken.py, line 1"),
        ("Pong-v5", "write module:id, as in my_package:Pong-v5"),
        ("json:2048-v0", "importing json registers no '2048-v0'"),
        ("nowhere:x", "No module named"),
        ("model/constants.py:PRICE", "lacks reset"),
    ],
)
def test_bad_references(walk, problem, message):
    write("broken.py", "1 / 0")
    with pytest.raises(isac.InputError, match=message):
        isac.optimize(problem, **QUICK)


class Structured(gymnasium.Env):
    observation_space = spaces.Dict(
        flags=spaces.MultiBinary(2), place=spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1)])
    )
    action_space = spaces.MultiDiscrete([2, 3])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.seen(), {"action_mask": (np.ones(2), np.array([1, 0, 1]))}

    def step(self, action):
        assert action in self.action_space and action[1] != 1
        return self.seen(), action[0], False, False, {"action_mask": [1, 1, 1, 0, 1]}

    def seen(self):
        return {"place": (2, self.np_random.random(1, np.float32)), "flags": np.array([0, 1])}


def test_structured_spaces_with_masks_and_an_added_time_limit():
    run = isac.optimize(Structured, arg={"max_episode_steps": 4}, **QUICK | {"iterations": 12})
    row = isac.sql("from steps limit 1").to_pylist()[0]
    assert row["observation"][:3] == [0, 1, 2] and row["log_prob"] == pytest.approx(np.log(1 / 4))
    assert run.policy.act(
        Structured().reset(seed=0)[0], greedy=True, action_mask=[1, 1, 0, 0, 1]
    ).tolist() == [1, 2]


def test_a_goal_on_the_last_allowed_step_is_a_termination():
    counter = isac.Simulator(
        lambda rng: 0, lambda s, a, rng: (s + 1, 1.0, s == 4), spaces.Discrete(6), spaces.Discrete(2), 5
    )
    run = isac.optimize(counter, gamma=0.9, lambda_=0, **QUICK)
    assert run.history()[0]["estimate"] == pytest.approx(4.0951) and all(
        run.episodes()["terminated"].to_pylist()
    )


def test_gaussian_log_probabilities_are_stored_exactly_and_weights_stay_finite():
    far = isac.Simulator(
        lambda rng: 12_000.0,
        lambda x, push, rng: (x + push[0], -abs(x - 12_000), False),
        spaces.Box(-np.inf, np.inf),
        spaces.Box(-1, 1),
        max_steps=2000,
    )
    run = isac.optimize(far, initial=[0, 0.9, 0], step_size=1e-9, **QUICK)
    with run.reader() as reader:
        episodes = reader.episodes(range(10))
    policy = setting(far, policy="gaussian")[0].task.policy
    assert 0.4 < (episodes.actions == 1).mean() < 0.52
    np.testing.assert_array_equal(
        policy.log_probs(np.array([0, 0.9, 0]), episodes.decisions), episodes.log_probs
    )
    assert all(np.isfinite([row["estimate"], row["ess"], *row["parameters"]]).all() for row in run.history())


def test_a_config_file(walk):
    np.save("model/start.npy", [0.0, 0.5])
    write(
        "model/run.toml",
        '\ufeffproblem = "queue.py:Walk"\r\npolicy = "rule.py:policy"\n'
        'Algorithm = "isac"\ninitial = "start.npy"\n'
        "lambda = 0.5\nmax-steps = 99\nbatch = 5\nworkers = 0\nname = 'mine'\n[arg]\nlength = 2\n",
    )
    assert cli_json("run", "--config", "model/run.toml", "--batch", 25)["history"][-1]["steps"] == 100
    assert {"batch": 25, "lambda_": 0.5, "initial": [0, 0.5]}.items() <= isac.open_run("mine").options.items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step-sise = 1", "'step_sise'. Did you mean 'step_size'"),
        ("algorithm = 'isc'", "Did you mean 'isac'"),
        ("batch = 'many'", "batch cannot be 'many'"),
        ("policy = 3", "policy"),
        ("batch = ", "not valid TOML"),
        ("seed = 1\nSeed = 2", "twice"),
    ],
)
def test_a_bad_config_file(text, message):
    write("run.toml", text)
    with pytest.raises(isac.InputError, match=message):
        isac.optimize("queue", config="run.toml", workers=0)


def test_the_examples():
    policy = f"{EXAMPLES}/custom_policy.py:soft_threshold"
    centre = {
        "problem": f"{EXAMPLES}/call_centre.py:centre",
        "policy": f"{EXAMPLES}/call_centre.py:overflow",
        "vary": ["limit=1..30", "agents=1..15"],
        "minimize": "2 * waited + 6 * passed_on + 2.5 * staffed",
    }
    assert all(finding.passed for finding in isac.check(**centre) + isac.check("queue", policy=policy))
    assert isac.optimize(**centre, episodes=4, workers=0).summary()["costs"]
    vary = ["degrees=700.0..1200.0", "fuel=gas,wood,electric"]
    kiln = isac.optimize(f"{EXAMPLES}/external.py:kiln", vary=vary, episodes=20, workers=0)
    assert kiln.best["degrees"] == pytest.approx(1000, abs=40)
    assert len(isac.optimize("queue", policy=policy, step_size=1e-5, **QUICK).parameters) == 2
    assert runpy.run_path(str(EXAMPLES / "walkthrough.py"))["run"].status == "done"


def test_annotations_may_name_what_is_imported_only_for_checking():
    model = WALK.replace("from constants import PRICE", "PRICE = 1").replace("seed=None", "seed: Seed = None")
    Path("typed.py").write_text(textwrap.dedent(model.replace("length=6", "length: Count = 6")))
    assert isac.optimize("typed.py:Walk", **QUICK).status == "done"
