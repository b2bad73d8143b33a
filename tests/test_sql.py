"""`isac.sql`, and the filters on a run's episodes."""

import csv
import datetime
import json
import sys
from pathlib import Path

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import isac_dist as isac
from isac_dist.api.queries import episode_steps, sql_batches
from isac_dist.cli.commands import reading
from isac_dist.storage.store import codec, tables


def test_steps_agree_with_episodes_and_with_themselves(store):
    isac.optimize("queue", name="q", algorithm="isac", store=store, iterations=2, fresh=0, workers=0)
    mismatches = """
        select count(*) n from episodes full join
            (select episode, count(*) steps, sum(reward) total from steps group by all) using (episode)
        where (length, total_reward) is distinct from (steps, total)
        union all
        select count(*) from steps a join steps b on a.episode = b.episode and a.t + 1 = b.t
        where a.next_observation != b.observation or a.reward != -a.observation - 35 * a.action
    """
    assert isac.sql(mismatches, store=store)["n"].to_pylist() == [0, 0]
    assert len(isac.sql("from steps where next_observation = 0", store=store)) == 200
    assert isac.sql("select parameters from policies where policy = 0", store=store)[0].to_pylist() == [[0.0]]


def test_vectors_are_lists():
    isac.optimize("CartPole-v1", algorithm="is", iterations=1, workers=0)
    row = isac.sql("from steps limit 1").to_pylist()[0]
    assert len(row["observation"]) == len(row["next_observation"]) == 4 and row["action"] in (0, 1)


@pytest.mark.parametrize(
    "query",
    [
        "delete from runs",
        "select 1; select 2",
        "copy runs to 'out.csv'",
        "from read_csv('own.csv')",
        "from 'own.csv'",
        "from read_text('own.csv')",
        "from glob('*')",
        "from sqlite_scan('isac.db', 'runs')",
        "attach 'isac.db'",
        "set enable_external_access = true",
        "select cast(run as int) from steps",
        "create table t as pivot episodes on run",
        "copy (pivot episodes on run) to 'out.csv'",
        "pivot episodes on run; copy runs to 'out.csv'",
        "pivot read_csv('own.csv') on a",
        "selec",
        "",
    ],
)
def test_a_query_can_only_read_the_tables(query):
    Path("own.csv").write_text("a\n1\n")
    isac.optimize("queue", algorithm="is", iterations=1, workers=0)
    with pytest.raises(isac.InputError):
        isac.sql(query)
    assert len(isac.runs()) == 1 and not Path("out.csv").exists()


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """Each has 60 episodes in chunks of 10. Also a plain DuckDB that holds the whole tables."""
    store = tmp_path_factory.mktemp("two") / "two.db"
    for seed, name in enumerate("ab"):
        options = {"algorithm": "isac", "batch": 10, "episodes": 60, "fresh": 0, "initial": 30, "workers": 0}
        isac.optimize("queue", name=name, store=store, seed=seed, **options)
    with duckdb.connect() as plain:
        for table in ("steps", "episodes", "iterations"):
            plain.register(table, isac.sql(f"from {table}", store=store))
        yield store, plain


@pytest.fixture
def decoded(monkeypatch):
    """The first episode of each chunk that has been unpacked."""
    decode, firsts = codec.decode_episodes, []

    def counting(data):
        chunk = decode(data)
        firsts.append(int(chunk.numbers[0]))
        return chunk

    monkeypatch.setattr(codec, "decode_episodes", counting)
    return firsts


@pytest.mark.parametrize(
    ("query", "episodes_read"),
    [
        ("from steps where run = 'a' and episode = 33", [33]),
        ("from steps s where 33 = S.Episode and t < 5", [33, 33]),
        ("from steps where run in ('b', 'c') and episode in (1, 59)", [1, 59]),
        ("from (from steps where run = 'a' and episode between 51 and 51)", [51]),
        ("from steps join episodes e using (run, episode) where e.run = 'a' and e.episode > 58", [59]),
        ("from steps s join episodes e on s.run = e.run where e.run = 'none'", []),
    ],
)
def test_a_query_reads_only_its_chunks(two_runs, decoded, query, episodes_read):
    store, plain = two_runs
    assert len(isac.sql(query, store=store)) == len(plain.sql(query).fetchall())
    assert len(decoded) == len(episodes_read)
    assert all(0 <= episode - first < 10 for first, episode in zip(decoded, episodes_read, strict=True))


COMPARISONS = st.builds(
    "{}.episode {} {}".format,
    st.sampled_from("se"),
    st.sampled_from(["=", "<", ">=", "!="]),
    st.integers(-1, 61),
) | st.sampled_from(["s.run = 'a'", "e.run = 'b'", "20 >= s.episode", "s.run is null", "e.episode = 7.0"])
CONDITIONS = st.recursive(
    COMPARISONS,
    lambda x: st.builds("({} {} {})".format, x, st.sampled_from(["and", "or", "and not"]), x),
    max_leaves=4,
)
JOINS = [
    "steps s join episodes e using (run, episode)",
    "episodes e left join steps s on s.run = e.run and s.episode = e.episode + 30",
    "steps s full join episodes e using (episode)",
    "episodes e asof join steps s on s.run = e.run and e.episode > s.episode",
    "episodes e, (from steps where t = 0) s",
]


@settings(max_examples=40)
@given(st.sampled_from(JOINS), CONDITIONS)
def test_reading_less_never_changes_an_answer(two_runs, join, condition):
    store, plain = two_runs
    query = f"select count(*), sum(s.episode)::int, sum(e.length)::bigint from {join} where {condition}"
    assert tuple(isac.sql(query, store=store).to_pylist()[0].values()) == plain.sql(query).fetchall()[0]


@pytest.mark.parametrize(
    "query",
    [
        "from episodes anti join steps using (episode) where run = 'a' and episode = 3",
        "from episodes e where run = 'a' and exists (from steps s where e.episode = 3 and s.run = 'b')",
        "from steps s(episode, run) where episode = 'a' and run = 3",
        "from steps where episode = 3 union all from query_table('steps')",
        "from steps where episode = 3 union all from steps where run = 'b'",
    ],
)
def test_a_condition_narrows_only_its_own_table(two_runs, query):
    store, plain = two_runs
    assert len(isac.sql(query, store=store)) == len(plain.sql(query).fetchall())


def test_a_query_on_one_run_has_its_types():
    for problem in ("queue", "lqr"):
        isac.collect(problem, name=problem, episodes=1, workers=0)
    [row] = isac.sql(
        "select action + 0 a from steps where run = 'queue' and observation >= 0 limit 1"
    ).to_pylist()
    assert type(row["a"]) is int
    assert all(isinstance(row["observation"], list) for row in isac.sql("from steps where t = 0").to_pylist())


def test_a_query_sees_one_moment_while_the_run_goes_on(store, monkeypatch):
    isac.optimize("queue", name="q", algorithm="isac", store=store, iterations=1, fresh=0, workers=0)
    stream = tables.runs_table

    def after_more_is_written(runs):
        isac.resume("q", store=store, iterations=2, workers=0)
        return stream(runs)

    query = "select (select count(*) from episodes), (select count(distinct episode) from steps)"
    with monkeypatch.context() as patch:
        patch.setattr(tables, "runs_table", after_more_is_written)
        assert list(isac.sql(query, store=store).to_pylist()[0].values()) == [100, 100]
    assert list(isac.sql(query, store=store).to_pylist()[0].values()) == [200, 200]


def test_an_answer_can_be_left_unread(store):
    isac.collect("queue", episodes=2000, store=store, workers=0)
    with sql_batches("from steps, range(1000)", store=store) as batches:
        assert len(next(batches))


@pytest.mark.parametrize(
    "query",
    [
        "pivot episodes on run using count(*) group by iteration order by iteration desc",
        "from (pivot steps on action using sum(reward) group by run) where run = 'a'; -- é;",
        "with e as (from episodes where 'é;' > '') pivot e on run group by policy order by 1",
    ],
)
def test_a_pivot_finds_its_own_columns(two_runs, query):
    store, plain = two_runs
    assert isac.sql(query, store=store).to_pylist() == plain.sql(query).to_arrow_table().to_pylist() != []


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("'infinity'::date", "infinity"),
        ("'-infinity'::timestamptz", "-infinity"),
        ("'12345-01-02'::date", "12345-01-02"),
        ("'2024-01-02 03:04:05.123456789'::timestamp_ns", "2024-01-02T03:04:05.123456789"),
        ("'24:00:00'::time", "24:00:00"),
        ("interval 9999999 hours", "9999999:00:00"),
        (f"{2**127 - 1}::hugeint", 2**127 - 1),
        (f"{2**128 - 1}::uhugeint", str(2**128 - 1)),
        (f"'{10**50}'::bignum", str(10**50)),
        ("'101'::bit", "101"),
        ("1.5", 1.5),
        ("'é\"'", 'é"'),
        ("{'a b': ['infinity'::date], 'n': [1.5]}", {"a b": ["infinity"], "n": [1.5]}),
        ("map {'infinity'::date: 1}", [["infinity", 1]]),
        ("('infinity'::date, 1)", "(infinity, 1)"),
        ("union_value(d := 'infinity'::date)", "infinity"),
    ],
)
def test_every_value_prints_in_every_form(two_runs, expression, value, capfd):
    def printed(**form):
        reading.sql(f"select {expression} as x, 1 as x", two_runs[0], **form)
        sys.stdout.flush()
        return capfd.readouterr().out

    assert json.loads(printed(as_json=True)) == [{"x": value, "x_1": 1}]
    [header, [in_csv, _]] = csv.reader(printed(as_csv=True).splitlines())
    assert header == ["x", "x"]
    assert (in_csv.removeprefix("'") if isinstance(value, str) else json.loads(in_csv)) == value
    assert ("infinity" if isinstance(value, list | dict) else str(value)) in printed()


def test_python_gets_dates_as_dates_and_no_number_wrapped_round(two_runs):
    query = f"select '2024-01-02'::date d, {2**128 - 1}::uhugeint n, i from range(3) r(i) order by i desc"
    assert isac.sql(query, store=two_runs[0]).to_pylist() == [
        {"d": datetime.date(2024, 1, 2), "n": str(2**128 - 1), "i": i} for i in (2, 1, 0)
    ]


@pytest.mark.parametrize("huge", [2**63, 10**22, 10**400])
def test_a_huge_number_is_only_a_large_one(store, huge):
    run = isac.collect("queue", name="a", episodes=3, store=store, workers=0)
    for option in ("max_reward", "max_length", "last", "limit"):
        assert len(run.episodes(**{option: huge})) == 3
    for option in ("min_reward", "min_length", "iteration", "policy"):
        assert len(run.episodes(**{option: huge})) == 0
    assert len(run.episodes(policy=f"0-{huge}", iteration=range(huge))) == 3
    assert len(isac.sql(f"from episodes where episode < {huge}", store=store)) == 3
    assert isac.prune("a", keep=huge, store=store)["episodes"] == 0
    with pytest.raises(isac.InputError, match="has no episode"):
        episode_steps(run, huge)


def test_a_query_may_hold_a_number_of_any_length(two_runs):
    query = f"from episodes where episode::bignum < 9 and episode < {'9' * 5000}"
    assert len(isac.sql(query, store=two_runs[0])) == 18


def test_episodes_are_filtered_and_sorted(store):
    run = isac.optimize("queue", algorithm="isac", store=store, batch=10, iterations=5, fresh=0, workers=0)
    rows = run.episodes().to_pylist()

    def picked(**filters):
        return run.episodes(**filters)["episode"].to_pylist()

    assert picked(iteration=2) == picked(policy=1) == list(range(10, 20))
    assert picked(iteration="4-9") == picked(iteration=range(4, 6)) == picked(last=20) == list(range(30, 50))
    assert picked(iteration=0) == picked(iteration=7) == picked(limit=0) == []
    long = [row for row in rows if row["length"] >= 3 and row["total_reward"] <= -100]
    best = sorted(long[-8:], key=lambda row: -row["total_reward"])[:5]
    filters = {
        "min_length": 3,
        "max_reward": -100,
        "last": 8,
        "sort": "reward",
        "descending": True,
        "limit": 5,
    }
    assert len(best) == 5 and picked(**filters) == [row["episode"] for row in best]
    assert sum(episode_steps(run, 7)["reward"].to_pylist()) == rows[7]["total_reward"]
    for bad in ({"sort": "rewad"}, {"iteration": "x"}, {"limit": -1}, {"min_reward": float("nan")}):
        with pytest.raises(isac.InputError):
            run.episodes(**bad)
