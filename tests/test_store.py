"""The store's guarantees, on SQLite and on PostgreSQL."""

import collections
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np
import psutil
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import example, given
from hypothesis import strategies as st

import isac_dist as isac
from isac_dist.core import literals
from isac_dist.core.batches import Batch, Plan
from isac_dist.core.errors import OwnershipError
from isac_dist.storage.store import codec, liveness, schema
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location, _network_file_system
from isac_dist.storage.store.ownership import LeaseHolder, create_run, take_over
from isac_dist.storage.store.reader import RunReader
from isac_dist.storage.store.records import Iteration
from isac_dist.storage.store.writer import RunWriter
from tests.support import assert_same_episodes, setting

BARE = {"problem": "queue", "algorithm": "isac", "options": {}, "budget": {}, "description": {}}


@pytest.fixture(scope="module")
def episodes():
    return setting("queue")[1].play(np.array([30.0]), range(60))


@pytest.fixture
def database(store):
    with Database(Location.of(store), create=True) as opened:
        yield opened


@pytest.fixture
def writer(database):
    return RunWriter(database, create_run(database, "a", BARE, {}, [Plan(60, np.array([[30.0]]))]))


def test_migrations_build_the_declared_schema(database):
    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        return context.get_current_revision(), compare_metadata(context, schema.metadata)

    assert database.read(differences) == (schema.REVISION, [])


def test_overlapping_concurrent_writes_store_each_episode_once(database, writer, episodes):
    rng = np.random.default_rng(0)
    spans = [sorted(rng.choice(61, 2, replace=False)) for _ in range(40)] + [(0, 60)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda span: writer.add_episodes(episodes.part(*span), 1), spans))
    reader = RunReader(database, "a")
    assert_same_episodes(reader.episodes(range(60)), episodes)
    assert_same_episodes(reader.episodes(range(17, 43)), episodes.part(17, 43))
    assert database.rows(sa.select(sa.func.sum(schema.chunks.c.episodes)))[0][0] == 60
    lengths = database.rows(sa.select(schema.episodes.c.length).order_by(schema.episodes.c.episode))
    assert [length for (length,) in lengths] == episodes.lengths.tolist()


def test_missing_episodes_are_found(database, writer, episodes):
    writer.add_episodes(episodes.part(5, 10), 1)
    writer.add_episodes(episodes.part(20, 30), 1)
    reader = RunReader(database, "a")
    assert reader.missing(range(7, 40)) == [range(10, 20), range(30, 40)]
    with pytest.raises(isac.IsacError, match="lacks"):
        reader.episodes(range(7, 25))


def test_a_repeated_commit_changes_nothing_and_state_keeps_every_bit(database, writer):
    row = Iteration(1, 60, 99, -1.0, 0.5, -2.0, 0.0, 60.0, 0.1, None, None, False, {}, [1e-300, -0.0, 1e300])
    state = {"odd": np.array([np.nan, -0.0, np.inf]), "large": np.array(2**63, np.uint64)}
    for _ in range(2):
        assert writer.commit(row, state, Plan(5, np.array([[0.1]]))) == Batch(2, 60, 5, 1, 1)
    reader = RunReader(database, "a")
    assert repr(reader.history()) == repr([row])
    assert {k: v.tobytes() for k, v in reader.arrays("state").items()} == {
        k: v.tobytes() for k, v in state.items()
    }


def test_a_live_owner_is_not_displaced(database, writer):
    holder = LeaseHolder(database, writer.lease)
    with pytest.raises(OwnershipError, match="is live"):
        take_over(database, "a", {})
    holder.release("done", None, {})
    assert take_over(database, "a", {}).epoch == 2


def test_a_silent_owner_is_displaced_and_fenced_out(database, writer, episodes, monkeypatch):
    monkeypatch.setattr(liveness, "STALE_SECONDS", 0.3)
    successor = RunWriter(database, take_over(database, "a", {}))
    with pytest.raises(OwnershipError):
        writer.add_episodes(episodes, 1)
    LeaseHolder(database, writer.lease).release("failed", "too late", {})
    reader = RunReader(database, "a")
    assert reader.missing(range(60)) == [range(60)] and reader.record().message is None
    successor.add_episodes(episodes, 1)
    assert reader.missing(range(60)) == []


@given(st.integers(1, 50), st.integers(1, 50), st.data())
def test_a_batch_shares_its_episodes_evenly(size, policies, data):
    batch = Batch(1, 7, size, 3, min(policies, size))
    owner = {episode: policy for policy, share in batch.shares(batch.numbers) for episode in share}
    counts = collections.Counter(owner.values())
    assert list(owner) == list(batch.numbers) and list(counts) == list(range(3, 3 + batch.policies))
    assert max(counts.values()) - min(counts.values()) <= 1
    rest = batch.numbers[data.draw(st.integers(0, size)) :]
    assert all(owner[episode] == policy for policy, share in batch.shares(rest) for episode in share)


@pytest.mark.parametrize("problem", ["CartPole-v1", "Taxi-v4"])
def test_chunks_keep_values_and_types(problem):
    experiment, player = setting(problem)
    episodes = player.play(experiment.task.policy.initial(0), range(4))
    data = codec.encode_episodes(episodes)
    assert_same_episodes(codec.decode_episodes(data), episodes)
    with pytest.raises(isac.IsacError, match="damaged"):
        codec.decode_episodes(data[: len(data) // 2])


@example([1.0, -0.0])
@given(st.lists(st.floats() | st.integers(-40_000, 40_000).map(float), min_size=1, max_size=3))
def test_chunks_keep_every_bit_of_a_reward(episodes, rewards):
    changed = replace(episodes, rewards=np.resize(rewards, episodes.steps))
    assert (
        codec.decode_episodes(codec.encode_episodes(changed)).rewards.tobytes() == changed.rewards.tobytes()
    )


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text()


@given(
    st.recursive(
        LEAVES, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.integers() | st.text(), x)
    )
)
def test_arguments_keep_their_types(value):
    assert repr(literals.from_json(literals.to_json(value))) == repr(value)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:20_000])


def run_sql(statement):
    def change(path):
        with sqlite3.connect(path) as connection:
            connection.execute(statement)
        connection.close()

    return change


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (cut_short, "malformed"),
        (lambda path: path.write_text("episode,reward\n" * 99), "not a database"),
        (run_sql("update isac_version set version_num = '9999'"), "newer"),
        (run_sql("drop table isac_version"), "another program"),
    ],
)
def test_an_unusable_file_is_refused_and_left_untouched(spoil, message):
    isac.optimize("queue", algorithm="isac", iterations=2, workers=0)
    path = Path("isac.db")
    spoil(path)
    before = path.read_bytes()
    for attempt in (isac.runs, lambda: isac.optimize("queue", iterations=1, workers=0)):
        with pytest.raises(isac.InputError, match=message):
            attempt()
    assert path.read_bytes() == before


def test_a_windows_share_is_told_from_a_drive(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    assert _network_file_system(PureWindowsPath("//office/models/isac.db")) == r"\\office\models"
    assert _network_file_system(PureWindowsPath("C:/models/isac.db")) is None


@pytest.mark.posix
def test_a_network_mount_is_refused(tmp_path, monkeypatch):
    mounts = psutil.disk_partitions(all=True)
    remote = mounts[0]._replace(mountpoint=str(tmp_path.resolve()), fstype="nfs4")
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: [*mounts, remote])
    with pytest.raises(isac.InputError, match="network mount"):
        isac.optimize("queue", iterations=1, workers=0)
    assert not list(tmp_path.iterdir())


def test_a_reader_with_an_open_transaction_does_not_stop_a_run():
    run = isac.optimize("queue", algorithm="isac", iterations=1, fresh=0, workers=0)
    reader = sqlite3.connect("isac.db", isolation_level=None)
    reader.execute("begin")
    count = "select count(*) from episodes"
    assert reader.execute(count).fetchone() == (100,)
    assert len(isac.resume(run.name, iterations=5, workers=0).episodes()) == 500
    assert reader.execute(count).fetchone() == (100,)
    reader.close()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://isac:sesame@127.0.0.1:{port}/postgres",
        "postgresql://isac@127.0.0.1:{port}/postgres?password=sesame",
        "postgresql://isac:open@sesame@127.0.0.1:{port}/postgres",
        "postgresql://isac:sesame@127.0.0.1:port/postgres",
        "mysql://isac:sesame@127.0.0.1/x",
        "host=127.0.0.1 password=sesame",
    ],
)
def test_errors_show_no_password(postgres, url):
    with pytest.raises(isac.InputError) as caught:
        isac.runs(store=url.format(port=postgres.port))
    assert "sesame" not in str(caught.value) and caught.value.__cause__ is None
