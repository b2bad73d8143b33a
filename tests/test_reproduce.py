"""`isac reproduce`, at sizes small enough for a test."""

import functools
import itertools
import math
from pathlib import Path

import numpy as np
import pytest

import isac_dist as isac
from isac_dist.actors.placement.parallel import parallel_map
from isac_dist.api import reproduce
from isac_dist.papers import isac_bases, isac_estimates, td_comparison
from isac_dist.papers.base import Claim, Measured
from isac_dist.papers.isac_search import Search
from isac_dist.papers.simulation import Simulation
from isac_dist.problems.gridworld import td_error, td_limit
from tests.support import cli, cli_json


def results(figure):
    return np.concatenate([job() for job in figure.jobs(0)])


@pytest.mark.parametrize(
    ("problem", "algorithm", "options"),
    [("queue", "isac", {"initial": 70}), ("gridworld", "td", {"batch": 50})],
)
def test_the_bench_learns_what_a_stored_run_does(problem, algorithm, options):
    run = isac.optimize(problem, algorithm=algorithm, seed=3, iterations=3, workers=0, **options)
    path = itertools.islice(Simulation(problem, algorithm, 3).learn(0, **options), 1, 4)
    assert [row["parameters"] for row in run.history()] == [parameters.tolist() for parameters in path]


def test_figure_1_estimates_the_true_cost_and_its_slope():
    found = results(isac_estimates.Estimates(sets=30, episodes=300))
    assert found.shape[0] == len(np.unique(found[:, 0, 0])) == 30
    at_70 = found[:, isac_estimates.THRESHOLDS == 70][:, 0]
    errors = at_70.mean(axis=0) - [3904.89, 3894.62, 3894.62, 15.433, 15.433]
    assert (np.abs(errors) < 4 * at_70.std(axis=0) / math.sqrt(30)).all()
    assert at_70[:, isac_estimates.NORMALISED].std() > 2 * at_70[:, isac_estimates.STATED].std()


def test_figure_3_has_the_known_limits():
    found = results(isac_bases.Bases())
    least = isac_bases.THRESHOLDS[found.argmin(axis=0)]
    np.testing.assert_allclose(least, [36.33, 42.03, 28.03, 34.62, 36.74], atol=0.13)
    np.testing.assert_allclose(
        found[isac_bases.THRESHOLDS == 50][0, [0, -1]], [3634.5718, 3618.0681], atol=1e-3
    )


@pytest.mark.parametrize(("algorithm", "method"), [(0, "paper"), (1, "naive")])
def test_figure_4_is_what_the_learner_does(algorithm, method):
    path = Simulation("gridworld", "td").learn(1000, method=method, step_size=2.0**-13, batch=100)
    expected = td_error(np.array(list(itertools.islice(path, 4, 14))), td_limit(0.9)).mean()
    assert results(td_comparison.StepSizes(runs=1, episodes=1300))[0, algorithm, 1] == pytest.approx(expected)


def test_a_claim_is_judged_by_its_value_or_its_whole_spread():
    measured = Measured.median(np.array([1, 2, 3, 4, np.inf]), "runs")
    assert measured[:3] == (3, 1, np.inf)
    verdicts = [Claim("", "", measured, *bounds).row()["holds"] for bounds in [(2, 3), (4, 9), (0, 2)]]
    assert verdicts == [True, False, False]
    assert not Claim("", "", measured, 2, whole_spread=True).row()["holds"]


def test_the_command_says_what_it_cut_and_draws_each_figure():
    printed = cli_json("reproduce", "td", "--quick", "--workers", 0, "--output", "a b/c")
    assert "Fig. 4: 6 runs instead of 50" in printed["cuts"]
    assert printed["figures"] == [str(Path(f"a b/c/td-{number}-quick.png")) for number in (3, 4)]
    assert all(Path(name).read_bytes().startswith(b"\x89PNG") for name in printed["figures"])
    assert {row["figure"] for row in printed["claims"]} == {3, 4}
    assert all(row["low"] <= row["value"] <= row["high"] for row in printed["claims"])


@pytest.mark.ray
def test_ray_gives_what_one_process_does(shared_ray, monkeypatch):
    figures = [isac_estimates.Estimates(sets=3, episodes=50), Search(starts=4, iterations=2)]
    monkeypatch.setitem(reproduce.PAPERS, "isac", figures)
    told = []
    here = isac.reproduce("isac", workers=0)
    assert isac.reproduce("isac", workers=2, progress=lambda *done: told.append(done)) == here
    assert told == [(done, 3) for done in range(4)] and not here.cuts
    with pytest.raises(ValueError, match="nonnegative input"):
        list(parallel_map([functools.partial(math.sqrt, -1)], 1))


def test_bad_input_is_refused_before_any_work():
    Path("taken").touch()
    assert "Did you mean 'isac'" in cli("reproduce", "isaac", status=2).stderr
    for options, message in [
        ({"output": "taken"}, "cannot write"),
        ({"workers": -1}, "workers"),
        ({"seed": -1}, "seed"),
    ]:
        with pytest.raises(isac.InputError, match=message):
            isac.reproduce("td", **options)
