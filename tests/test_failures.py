"""Episodes that fail: by default they stop the run, and --on-failure goes on past them."""

import contextlib
import itertools

import pytest

import isac_dist as isac
from isac_dist.core.episodes import ATTEMPT_STRIDE
from isac_dist.core.streams import Streams
from isac_dist.storage.exchange import arrival
from isac_dist.storage.store import failures, schema
from isac_dist.storage.store.database import Database
from isac_dist.storage.store.location import Location
from isac_dist.storage.store.records import Failure
from tests.flaky import Flaky, fails
from tests.support import contents

FLAKY = {"problem": "tests.flaky:Flaky", "algorithm": "is", "batch": 10, "fresh": 0, "workers": 0}


def seed_of(episode, attempt=0):
    return Streams(0).reset_seed(episode + attempt * ATTEMPT_STRIDE)


def doomed_attempts(episodes, share):
    """Each (episode, attempt) that fails before the episode's first success."""
    return [
        (episode, attempt)
        for episode in range(episodes)
        for attempt in itertools.takewhile(
            lambda a, e=episode: fails(seed_of(e, a), share), itertools.count()
        )
    ]


def failed(name, store=None):
    query = f"select * exclude run from failures where run = '{name}' order by episode, attempt"
    return [Failure(**row) for row in isac.sql(query, store=store).to_pylist()]


def counts(run):
    with run.reader() as reader:
        return failures.counts(reader)


def test_a_failure_stops_the_run_is_stored_and_names_the_ways_on(store):
    [(first, _), *_] = doomed_attempts(100, 0.05)
    with pytest.raises(
        isac.IsacError, match=f"episode {first} failed.*--on-failure skip.*--on-failure REWARD"
    ):
        isac.optimize(name="a", arg={"share": 0.05}, episodes=100, store=store, **FLAKY)
    (failure,) = failed("a", store)
    assert failure == Failure(first, 0, "stopped", failure.cause, seed_of(first), 2)
    assert "ZeroDivisionError" in failure.cause
    run = isac.resume("a", on_failure="skip", workers=0, store=store)
    assert len(run.episodes()) == 100 and counts(run) == (len(doomed_attempts(100, 0.05)), 0, 0)


def test_a_skipped_episode_is_played_again_on_another_seed():
    shown = []
    run = isac.optimize(
        name="a", arg={"share": 0.4}, episodes=40, on_failure="skip", progress=shown.append, **FLAKY
    )
    expected = doomed_attempts(40, 0.4)
    assert [(row.episode, row.attempt) for row in failed("a")] == expected and shown[-1].failures == len(
        expected
    )
    assert run.episodes()["episode"].to_pylist() == list(range(40)) and run.summary()["repeatable"]
    episode, attempt = expected[-1]
    steps = isac.sql(f"select action, reward from steps where episode = {episode} order by t").to_pylist()
    env = Flaky()
    env.reset(seed=seed_of(episode, attempt + 1))
    assert [step["reward"] for step in steps] == [env.step(step["action"])[1] for step in steps]


@pytest.mark.parametrize("reward", [-50, 0])
def test_a_reward_ends_the_episode_at_the_step_that_failed(reward):
    run = isac.optimize(name="a", arg={"share": 0.2}, episodes=40, on_failure=reward, **FLAKY)
    doomed = [episode for episode in range(40) if fails(seed_of(episode), 0.2)]
    short = [row for row in run.episodes().to_pylist() if row["length"] < 4]
    assert [row["episode"] for row in short] == [row.episode for row in failed("a")] == doomed
    assert all(row["terminated"] and row["length"] == 3 for row in short)
    assert [row["total_reward"] for row in short] == pytest.approx([2.1 + reward] * len(doomed), abs=0.2)
    assert counts(run) == (0, len(doomed), 0) and run.summary()["repeatable"]


def test_a_failed_reset_has_no_action_to_blame_and_is_skipped():
    options = FLAKY | {"algorithm": "isac"}
    run = isac.optimize(arg={"share": 0.2, "at": -1}, episodes=30, on_failure=-50, **options)
    assert counts(run) == (len(doomed_attempts(30, 0.2)), 0, 0)
    assert set(run.episodes()["length"].to_pylist()) == {4}


@pytest.mark.parametrize("rule", ["skip", -5])
def test_failures_repeat_to_the_bit_and_the_rule_is_kept(store, rule):
    def interrupt(_):
        if next(calls) % 7 == 6:
            raise KeyboardInterrupt

    calls = itertools.count()
    options = FLAKY | {"arg": {"share": 0.3}, "episodes": 40, "on_failure": rule, "fresh": None}
    isac.optimize(name="whole", **options)
    with pytest.raises(KeyboardInterrupt):
        isac.optimize(name="parts", store=store, progress=interrupt, **options)
    while isac.open_run("parts", store=store).status != "done":
        with contextlib.suppress(KeyboardInterrupt):
            isac.resume("parts", store=store, workers=0, progress=interrupt)
    assert contents("parts", store) == contents("whole") and failed("parts", store) == failed("whole")


@pytest.mark.parametrize("rule", ["skip", -5])
def test_a_run_in_which_everything_fails_stops(rule):
    with pytest.raises(isac.IsacError, match=r"ZeroDivisionError.*Nearly every episode fails"):
        isac.optimize(name="a", arg={"share": 1}, episodes=1000, on_failure=rule, **FLAKY)
    assert len(failed("a")) == 20 and counts(isac.open_run("a")).stopped == 1


def test_a_timeout_is_a_failure_and_is_kept_until_it_is_given_anew():
    [(first, _), (second, _), *_] = doomed_attempts(40, 0.08)
    options = FLAKY | {"name": "a", "arg": {"share": 0.08, "how": "sleep"}, "episodes": second + 1}
    with pytest.raises(isac.IsacError, match=rf"episode {first} failed.*within 0.3 s \(flaky.py"):
        isac.optimize(step_timeout=0.3, **options)
    with pytest.raises(isac.IsacError, match=r"within 0.3 s"):
        isac.resume("a", workers=0)
    isac.resume("a", workers=0, step_timeout=0.4, on_failure=-1)
    assert [(row.handling, row.step, "within 0.4 s" in row.cause) for row in failed("a")] == [
        ("ended", 2, True)
    ] * 2


def test_failures_are_copied_and_deleted_with_their_run(store, monkeypatch):
    monkeypatch.setitem(
        arrival._ROWS_AT_ONCE, "failures", 1
    )  # So that pages end between an episode's attempts.
    isac.optimize(name="a", arg={"share": 0.5}, episodes=20, on_failure="skip", **FLAKY)
    with isac.open_run("a").reader() as reader, Database(Location.of(store), create=True) as target:
        arrival.copy_run(reader, target, "b")
        assert failed("b", store) == failed("a") and max(row.attempt for row in failed("a")) > 0
        isac.delete("b", store=store)
        assert not target.rows(schema.failures.select())


def test_any_text_can_be_a_cause(store, monkeypatch, caplog):
    caplog.set_level("ERROR")  # pytest could not pass the warning on.

    def fail(*_):
        raise ValueError("a\0b\udc80" + "x" * 20_000)

    monkeypatch.setattr(Flaky, "step", fail)
    with pytest.raises(isac.IsacError, match="episode 0 failed"):
        isac.optimize(name="a", store=store, episodes=5, **FLAKY)
    assert failed("a", store)[0].cause.startswith(r"ValueError: a\0b\udc80xxx")


def test_totals_count_episodes_that_no_update_has_used():
    [(first, _), *_] = [pair for pair in doomed_attempts(100, 0.02) if pair[0] % 10]
    with pytest.raises(isac.IsacError):
        isac.optimize(name="a", arg={"share": 0.02}, episodes=100, **FLAKY)
    with isac.open_run("a").reader() as reader:
        assert reader.spent() == (first, 4 * first)
