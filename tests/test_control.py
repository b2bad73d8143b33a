"""Watching and stopping a run from outside."""

import threading

import isac_dist as isac
from isac_dist.cli.commands.reading import show
from isac_dist.core.errors import Interrupted
from tests.support import cli_json, iterations_done, wait_until


def test_watching_lasts_until_a_stop_from_elsewhere(store, capsys):
    ends = []

    def work():
        try:
            isac.optimize("queue", name="a", algorithm="is", iterations=10**6, workers=0, store=store)
        except Interrupted as interruption:
            ends.append(interruption.name)

    owner = threading.Thread(target=work, daemon=True)
    owner.start()
    wait_until(lambda: iterations_done("a", store))
    watcher = threading.Thread(target=show, args=["a"], kwargs={"watch": True, "store": store}, daemon=True)
    watcher.start()
    wait_until(lambda: "a: iteration" in capsys.readouterr().err)
    assert watcher.is_alive() and isac.stop("a", store=store).status == "interrupted"
    owner.join(30)
    watcher.join(30)
    assert ends == ["a"] and not watcher.is_alive()
    more = iterations_done("a", store) + 2
    assert len(isac.resume("a", iterations=more, workers=0, store=store).history()) == more


def test_stopping_a_finished_run_changes_nothing():
    isac.optimize("queue", name="a", algorithm="is", iterations=1, workers=0)
    assert cli_json("stop", "a")["status"] == "done"
