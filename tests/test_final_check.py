"""The default check of the final policy: small beside the run, repeatable, and within its seconds."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import isac_dist as isac
from isac_dist.actors.loop.final_check import FinalCheck, round_size
from isac_dist.storage.store.ownership import LeaseHolder
from tests.models import DIAL
from tests.support import contents

HERE = {"algorithm": "is", "workers": 0}


class Metered(gymnasium.Env):
    """Episodes of 20 steps, each of which adds a second to a clock of its own."""

    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(2)
    seconds = 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        Metered.seconds += 1
        return 0, self.np_random.normal(action), self.steps == 20, False, {}


def steps_of(run):
    """Those that were learned from, and those of the check."""
    rows = run.episodes().to_pylist()
    checked = sum(row["length"] for row in rows if row["iteration"] is None)
    return sum(row["length"] for row in rows) - checked, checked


@pytest.mark.parametrize(("episodes", "checked"), [(4, 0), (5, 1), (104, 20), (6000, 1000)])
def test_it_plays_as_many_episodes_as_fit_in_a_fifth(episodes, checked):
    run = isac.optimize(Metered, episodes=episodes, batch=1000, **HERE)
    assert steps_of(run) == (20 * episodes, 20 * checked)


@pytest.mark.parametrize("problem", ["queue", "CartPole-v1", "FrozenLake-v1"])
def test_episodes_of_any_length_stay_within_the_fifth(problem):
    learned, checked = steps_of(isac.optimize(problem, episodes=600, **HERE))
    assert learned / 20 < checked <= learned / 5


@given(st.integers(0, 10**5), st.lists(st.integers(1, 50), min_size=1), st.integers(50, 500))
def test_a_first_round_of_several_fits_even_if_all_reach_the_time_limit(steps, learned, limit):
    size = round_size(steps, np.array(learned), np.empty(0, int), limit)
    assert size <= 1 or size * limit <= steps


def test_a_wide_run_plays_its_result_and_its_baseline_in_one_round(monkeypatch):
    rounds = []
    whole = FinalCheck.rounds
    monkeypatch.setattr(FinalCheck, "rounds", lambda check: (rounds.append(r) or r for r in whole(check)))
    isac.optimize(**DIAL, width=16, episodes=200, workers=0)
    assert [[len(part.numbers) for part in parts] for parts in rounds] == [[20, 20]]


def test_an_interrupted_check_goes_on_to_the_same_episodes():
    def interrupt(progress):
        if progress.doing == "playing the final check" and progress.episodes > 402:
            raise KeyboardInterrupt

    whole = isac.optimize("queue", name="whole", episodes=400, **HERE)
    with pytest.raises(KeyboardInterrupt):
        isac.optimize("queue", name="cut", episodes=400, progress=interrupt, **HERE)
    assert 400 < len(isac.open_run("cut").episodes()) < len(whole.episodes())
    isac.resume("cut", workers=0)
    assert contents("cut") == contents("whole")


@pytest.fixture
def metered_time(monkeypatch):
    monkeypatch.setattr(Metered, "seconds", 0.0)
    monkeypatch.setattr(LeaseHolder, "seconds", property(lambda _: Metered.seconds))
    monkeypatch.setattr("time.perf_counter", lambda: Metered.seconds)


@pytest.mark.usefixtures("metered_time")
@pytest.mark.parametrize("seconds", [530, 1210, 2000])
def test_the_whole_run_fits_in_its_seconds(seconds):
    learned, checked = steps_of(isac.optimize(Metered, max_seconds=seconds, batch=4, **HERE))
    assert Metered.seconds <= seconds
    assert 0.7 * seconds < learned <= seconds * 5 / 6 and checked > seconds / 10


@pytest.mark.usefixtures("metered_time")
def test_a_check_whose_size_is_given_is_played_whole():
    run = isac.optimize(Metered, max_seconds=200, batch=4, fresh=30, **HERE)
    assert steps_of(run)[1] == 30 * 20
