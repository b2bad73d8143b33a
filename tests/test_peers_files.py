"""Small files of the shape in which Minari and RLlib record Gymnasium's environments."""

import json
import math
from pathlib import Path
from statistics import NormalDist

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import isac_dist as isac

POLICY = NormalDist(0.2, 0.8)


def steps(name, column):
    return isac.sql(f"select {column} from steps where run = '{name}'")[0].to_pylist()


def record_minari(**infos):
    space = json.dumps({"type": "Discrete", "dtype": "int64", "start": 0, "n": 2})
    metadata = {"total_episodes": 1, "total_steps": 2, "observation_space": space, "action_space": space}
    Path("set/data").mkdir(parents=True)
    Path("set/data/metadata.json").write_text(json.dumps(metadata))
    arrays = {"observations": [0, 1, 0], "actions": [1, 0], "rewards": [0.0, 1.0]}
    arrays |= {"terminations": [False, True], "truncations": [False, False]}
    with h5py.File("set/data/main_data.hdf5", "w") as file:
        file.create_group("episode_0").update(arrays | {f"infos/{k}": v for k, v in infos.items()})


def test_a_transitions_probability_is_not_taken_for_the_actions(caplog):
    record_minari(prob=[1, 0.25, 0.5], state=[0, 0, 0], obs=[0, 0, 0])
    isac.import_run("set")
    assert steps("set", "log_prob") == [None, None] and "infos/prob is not used" in caplog.text
    isac.import_run("set", name="named", columns={"prob": "prob"})
    assert steps("named", "exp(log_prob)") == pytest.approx([0.25, 0.5])


def test_the_actions_probability_is_found_beside_the_transitions():
    record_minari(prob=[1, 1, 1], log_prob=[0, -1, -2])
    isac.import_run("set")
    assert steps("set", "log_prob") == [-1, -2]


def test_a_mask_that_is_only_advice_can_be_left_out():
    record_minari(action_mask=[[1, 0]] * 3)
    with pytest.raises(isac.InputError, match=r"step 0.*--column action_mask=$"):
        isac.import_run("set")
    isac.import_run("set", columns=["action_mask="])
    assert steps("set", "action") == [1, 0]


def rllib_rows(actions, episode="e", first=0):
    return [
        {
            "eps_id": episode,
            "agent_id": None,
            "obs": [t + 0.5, 0, 0],
            "actions": action if isinstance(action, int) else [action],
            "rewards": float(t),
            "new_obs": [t + 1.5, 0, 0],
            "terminateds": False,
            "truncateds": False,
            "action_dist_inputs": [POLICY.mean, math.log(POLICY.stdev)],
            "action_logp": math.log(POLICY.pdf(action)),
        }
        for t, action in enumerate(actions, first)
    ]


def record_rllib(rows, call=1, runner=1):
    """Two rows a file, as Ray Data splits a small write."""
    folder = Path(f"rllib/env/run-{runner:06}-{call:05}")
    folder.mkdir(parents=True)
    for block, start in enumerate(range(0, len(rows), 2)):
        pq.write_table(
            pa.Table.from_pylist(rows[start : start + 2]), folder / f"x{call}_{block:06}-0.parquet"
        )


@pytest.mark.parametrize("repeated", [True, False])
def test_rows_that_rllib_wrote_again_count_once(repeated):
    for runner in (1, 2):
        calls = [
            rllib_rows([0, 1, 1], f"{runner}a"),
            rllib_rows([0], f"{runner}a", 3),
            rllib_rows([1], f"{runner}b"),
        ]
        for i, rows in enumerate(calls):
            record_rllib(
                [row for call in calls[: i + 1] for row in call] if repeated else rows, i + 1, runner
            )
    found = isac.import_run("rllib").episodes().select(["log_id", "length"]).to_pydict()
    assert found == {"log_id": ["1a", "1b", "2a", "2b"], "length": [4, 1, 4, 1]}


def test_rows_that_rllib_lost_are_mentioned(caplog):
    record_rllib(rllib_rows([0, 1], "a"))
    record_rllib(rllib_rows([0, 1], "a", 2), call=2)
    isac.import_run("rllib", name="whole")
    assert "lost" not in caplog.text
    record_rllib(rllib_rows([0, 1], "b", 5), call=3)
    isac.import_run("rllib", name="holed")
    assert "00002 seem to be lost" in caplog.text


def test_like_steps_of_one_episode_are_all_kept():
    [row] = rllib_rows([0])
    record_rllib([row | {"new_obs": row["obs"]}] * 6)
    assert isac.import_run("rllib").summary()["steps"] == 6


def test_rllibs_actions_arrive_in_the_environments_units():
    record_rllib(rllib_rows([0.25, 1.5, -2.5]))
    for options in ({}, {"problem": "Pendulum-v1"}, {"normalize_actions": True}):
        with pytest.raises(isac.InputError, match=r"--normalize-actions and name .* --problem"):
            isac.import_run("rllib", **options)
    expected = {
        True: ([0.5, 2, -2], [POLICY.pdf(0.25) / 2, 1 - POLICY.cdf(1), POLICY.cdf(-1)]),
        False: ([0.25, 1.5, -2], [POLICY.pdf(0.25), POLICY.pdf(1.5), POLICY.cdf(-2)]),
    }
    for normalized, (actions, probs) in expected.items():
        isac.import_run("rllib", name=str(normalized), problem="Pendulum-v1", normalize_actions=normalized)
        assert steps(normalized, "action[1]") == actions
        np.testing.assert_allclose(steps(normalized, "exp(log_prob)"), probs)


def test_a_bound_whose_probability_is_unknown_is_refused():
    record_rllib([row | {"action_logp": -9.0} for row in rllib_rows([0.25, 1.5])])
    with pytest.raises(
        isac.InputError, match=r"row 2, column 'actions': it holds 1\.5, but it lies at a bound"
    ):
        isac.import_run("rllib", problem="Pendulum-v1", normalize_actions=True)


def test_a_recording_in_json_gets_the_same_care():
    for rows, message in (
        (rllib_rows([0.25]), "--normalize-actions"),
        ([row | {"obs": "BCJNGGhAgAWV"} for row in rllib_rows([0])], "pickled"),
    ):
        Path("log.json").write_text("\n".join(map(json.dumps, rows)))
        with pytest.raises(isac.InputError, match=message):
            isac.import_run("log.json")
