"""Every later version must open, query and resume the stores in tests/stores, which are never rewritten."""

import hashlib
import json
import shutil
from pathlib import Path

import psycopg
import pytest

import isac_dist as isac

STORES = Path(__file__).with_name("stores")
QUERIES = {
    "runs": "name, status",
    "policies": "run, policy, parameters",
    "iterations": "run, iteration, episodes, steps, estimate, ess",
    "episodes": "run, episode, iteration, policy, length, total_reward, terminated, truncated",
    "steps": "run, episode, t, observation, action, reward, next_observation, log_prob",
}


def digest(store):
    """For each run and table, the count and the hash of the columns that users rely on."""
    found = {}
    for name in sorted(run["name"] for run in isac.runs(store=store)):
        for table, columns in QUERIES.items():
            if table in ("episodes", "steps") and name == "rule":
                columns += ", metrics" + ", scenario" * (table == "episodes")
            query = f"select {columns} from {table} where {columns.split(',')[0]} = '{name}' order by all"
            rows = isac.sql(query, store=store).to_pylist()
            found[f"{name}: {table}"] = (
                f"{len(rows)} {hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]}"
            )
    return found


@pytest.mark.parametrize("revision", sorted(path.stem for path in STORES.glob("*.json")))
def test_a_released_store_opens_whole_and_resumes(store, revision):
    if "://" in store:
        with psycopg.connect(store) as connection:
            connection.execute((STORES / f"{revision}.sql").read_text())
    else:
        shutil.copy(STORES / f"{revision}.db", store)
    assert digest(store) == json.loads((STORES / f"{revision}.json").read_text())
    for name in [run["name"] for run in isac.runs(store=store) if run["name"] != "log"]:
        before = isac.open_run(name, store=store).history()
        is_users = name in ("flaky", "rule", "box", "joint")
        after = isac.resume(name, store=store, iterations=5, workers=0, trust=is_users).history()
        assert after[:3] == before and len(after) == 5 and after[-1]["steps"] > before[-1]["steps"]
    (answer,) = isac.evaluate("log", [0] * 4, policy="tabular", estimator="is", store=store)
    assert answer["value"] == pytest.approx((2 * 0.5 + 1 * 0) / 2)
