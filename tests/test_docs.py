"""Runs the examples in the README and docs/: each page's blocks in order, in one empty folder.

A block fenced as `sh`, `python` or `sql` is run. One with `file=NAME` after its language is saved under
that name instead. `console` marks commands that need what a test lacks, such as a cluster.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import isac_dist as isac

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def runnable(page):
    return [
        block for block in BLOCK.findall(page.read_text()) if block[1] or block[0] in ("sh", "python", "sql")
    ]


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_examples_run(page):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, name, text in runnable(page):
        if name:
            Path(name).write_text(text)
        elif language == "sql":
            assert isac.sql(text).num_rows, text
        else:
            command = ["bash", "-euc", text] if language == "sh" else [sys.executable, "-c", text]
            done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
            assert done.returncode == 0, f"{text}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
