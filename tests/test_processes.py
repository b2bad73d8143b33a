"""The command as a process: killed, interrupted, and watched from outside."""

import contextlib
import ipaddress
import json
import os
import signal
from pathlib import Path

import psutil
import pytest

import isac_dist as isac
from tests.postgres import PASSWORD
from tests.support import cli, cli_json, contents, iterations_done, launch, wait_until

RUN = ("run", "queue", "--initial", 60, "--batch", 20, "--window", 70, "--fresh", 0)


@pytest.mark.parametrize(
    ("store", "actors"),
    [("sqlite", 0), pytest.param("postgresql", 2, marks=pytest.mark.ray)],
    indirect=["store"],
)
def test_kills_and_resumes_end_as_an_unbroken_run(store, actors):
    start = (*RUN, "--name", "killed", "--iterations", 10**6)
    done = 0
    for words, workers in ((start, 0), (("resume", "killed"), actors), (("resume", "killed"), 0)):
        process = launch(*words, "--workers", workers, "--store", store)
        wait_until(lambda after=done + 4: iterations_done("killed", store) > after)
        process.kill()
        process.wait()
        assert isac.open_run("killed", store=store).status == "interrupted"
        done = iterations_done("killed", store)
    total = 20 * done + 110
    finished = cli_json("resume", "killed", "--episodes", total, "--workers", 0, "--store", store)
    whole = cli_json(*RUN, "--name", "whole", "--episodes", total, "--workers", 0)
    assert finished == whole | {"name": "killed"} and finished["status"] == "done"
    stored = contents("killed", store)
    assert stored == contents("whole") and len(stored["episodes"]) == total


@pytest.mark.ray
@pytest.mark.posix
def test_a_run_on_ray_is_quiet_refuses_a_rival_and_stops_at_ctrl_c(postgres):
    store = postgres.new_database()
    process = launch(*RUN, "--name", "a", "--iterations", 10**6, "--workers", 1, "--store", store, "--json")
    try:
        wait_until(lambda: iterations_done("a", store) > 2)
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        addresses, logs = set(), set()
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                addresses |= {end.ip for c in member.net_connections() for end in (c.laddr, c.raddr) if end}
                logs |= {Path(file.path).parent for file in member.open_files() if "/logs/" in file.path}
                if "dashboard" in " ".join(member.cmdline()):
                    assert Path(member.environ()["HOME"], "ray_bootstrap_config.yaml").exists()
        assert addresses and all(
            ipaddress.ip_address(a.removeprefix("::ffff:")).is_loopback for a in addresses
        )
        assert "is live" in cli("resume", "a", "--store", store, status=1).stderr
        os.killpg(process.pid, signal.SIGINT)
        printed, messages = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == 130 and "isac resume a --store postgresql://" in messages
    assert "Traceback" not in messages and json.loads(printed)["status"] == "interrupted"
    assert not [
        member for member in psutil.wait_procs(family, 20)[1] if member.status() != psutil.STATUS_ZOMBIE
    ]
    written = [
        path.read_text(errors="replace") for folder in logs for path in folder.iterdir() if path.is_file()
    ]
    rows = str(isac.sql("select * from runs", store=store).to_pylist())
    assert written and not any(PASSWORD in text for text in [printed, messages, rows, *written])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.posix
def test_a_signal_stops_a_run_in_one_process(number):
    process = launch(*RUN, "--name", "a b", "--iterations", 10**6, "--workers", 0)
    wait_until(lambda: iterations_done("a b"))
    process.send_signal(number)
    assert "isac resume 'a b'" in process.communicate(timeout=60)[1]
    assert process.returncode == 130 and isac.open_run("a b").status == "interrupted"
