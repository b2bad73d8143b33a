"""Runs the examples in the README and docs/: each page's blocks in order, in one empty folder.

A block fenced as `sh`, `python` or `sql` is run. One with `file=NAME` after its language is saved under
that name instead. `console` marks commands that need what a test lacks, such as a cluster.
"""

import pkgutil
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import isac_dist as isac
from isac_dist.cli import app
from tests.support import COMMAND

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def runnable(page):
    return [
        block
        for block in BLOCK.findall(page.read_text("utf-8"))
        if block[1] or block[0] in ("sh", "python", "sql")
    ]


def run(command, output=None):
    done = subprocess.run(command, capture_output=True, timeout=400)
    assert done.returncode == 0, f"{command}\n{done.stderr.decode(errors='replace')}"
    if output:
        Path(output).write_bytes(done.stdout)


def run_line(line):
    """In this process, which saves a second or two each. A line is one command, perhaps with `> FILE`."""
    program, *words = shlex.split(line, comments=True)
    assert program == "isac"
    if ">" in words:
        *words, _, output = words
        run([*COMMAND, *words], output)
    else:
        assert not app(words, standalone_mode=False), line


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(PAGES[0], marks=pytest.mark.ray, id="README.md-on-Ray"),
        *(pytest.param(page, id=page.name) for page in PAGES[1:] if runnable(page)),
    ],
)
def test_examples_run(page):
    for language, name, text in runnable(page):
        if name:
            Path(name).write_text(text, "utf-8")
        elif language == "sql":
            assert isac.sql(text).num_rows, text
        elif language == "python":
            run([sys.executable, "-c", text])
        else:
            for line in text.replace("\\\n", "").splitlines():
                if page == PAGES[0] and "--vary" in line:  # As newcomers type it, and with a Ray of its own.
                    run([*COMMAND, *shlex.split(line, comments=True)[1:]])
                else:
                    run_line(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_each_equation_names_a_function_that_exists():
    table = (ROOT / "docs/papers.md").read_text("utf-8").partition("## Equations and their functions")[2]
    names = re.findall(r"`(\w+(?:\.\w+)+)`", table)
    assert len(names) > 20 and all(callable(pkgutil.resolve_name(f"isac_dist.{name}")) for name in names)


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`([\w/]+/[\w.]*)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert len(paths) > 20
    assert [
        path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "isac_dist"))
    ] == []
