"""Ray only places the work."""

import pytest

import isac_dist as isac
from tests.support import contents

pytestmark = pytest.mark.usefixtures("shared_ray")


@pytest.mark.parametrize(("problem", "workers"), [("queue", 3), ("CartPole-v1", 2)])
def test_actors_give_the_same_run_as_one_process(store, problem, workers):
    options = {"algorithm": "isac", "iterations": 8, "batch": 30, "window": 100, "seed": 5}
    isac.optimize(problem, name="alone", workers=0, **options)
    isac.optimize(problem, name="spread", workers=workers, store=store, **options)
    assert contents("spread", store) == contents("alone")
