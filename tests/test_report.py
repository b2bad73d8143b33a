"""What a report holds, for each kind of run."""

import base64
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from matplotlib.figure import Figure

import isac_dist as isac
from isac_dist.reporting.facts import gather
from isac_dist.reporting.plots import PLOTS, Style
from isac_dist.storage.store import schema
from tests.support import cli_json


def optimize(name="demo", problem="queue", **options):
    return isac.optimize(problem, name=name, workers=0, **{"algorithm": "isac", "iterations": 3, **options})


def figures(path):
    """Each title, with the picture's source if there is a picture, and the caption."""
    pattern = r'<h2>([^<]*)</h2>(?:<img [^>]*base64,([^"]*)">)?.*?<figcaption>(.*?)</figcaption>'
    found = re.findall(pattern, path.read_text(encoding="utf-8"))
    return {title: (base64.b64decode(image).decode(), caption) for title, image, caption in found}


def drawn(run, title):
    axes = Figure().add_subplot()
    with run.reader() as reader:
        data = gather(reader)
    next(plot for plot in PLOTS if plot.title == title).draw(axes, data, Style("red", 0, 1, True))
    return axes


def test_the_plots_show_the_stored_numbers_as_costs():
    run = optimize(initial=[60])
    profile = {"offsets": [-2, 0, 2], "values": [-9, -7, None], "direction": [-1.0], "centre": 40.0}
    details = {"old_share": 0.25, "profile": profile, "read_seconds": 0.0, "update_seconds": 0.001}
    with run.reader() as reader:
        reader.database.write(lambda c: c.execute(sa.update(schema.iterations).values(details=details)))
    history, pictures = run.history(), figures(isac.report(run))
    assert len(pictures) == 9 and all("<svg" in image and len(text) > 50 for image, text in pictures.values())
    expected = {
        "Learning curve": [(row["steps"], -row["estimate"]) for row in history],
        "Parameters": [(0, 60), *((row["iteration"], *row["parameters"]) for row in history)],
        "Effective sample size": [(row["iteration"], row["ess"]) for row in history],
        "What old policies contribute": [(1, 25), (2, 25), (3, 25)],
        "The objective around the result": [(42, 9), (40, 7), (38, np.nan)],
    }
    for title, points in expected.items():
        np.testing.assert_allclose(drawn(run, title).lines[0].get_xydata(), points)
    lengths = drawn(run, "Episode lengths").lines[0].get_ydata()
    assert lengths.mean() == pytest.approx(history[-1]["steps"] / 300)
    assert drawn(run, "Where the time went").patches[2].get_width() == pytest.approx(0.003)


def test_runs_of_every_kind_are_compared_and_their_text_stays_text(store):
    name = '<script src="//x">$\\bad$'
    optimize(name, store=store, fresh=5)
    optimize("td", "gridworld", algorithm="td", batch=20, store=store)
    isac.collect("queue", name="fixed", episodes=1, workers=0, store=store)
    path = isac.report([name, "td", "fixed"], store=store)
    assert path.parent == Path() and "/" not in path.name
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(text := path.read_text(encoding="utf-8"))
    assert not {"script", "link", "a"} & {tag for tag, _ in tags} and "://" not in text
    assert all(attributes["src"].startswith("data:") for _, attributes in tags if "src" in attributes)
    pictures = figures(path)
    assert "Not drawn for fixed: its policies are fixed" in pictures["Parameters"][1]
    assert (
        "Not drawn for td" in pictures["The objective around the result"][1] and "Episode rewards" in pictures
    )


def test_a_live_run_is_reported_from_before_its_first_update():
    pages = {}

    def write(progress):
        if (started := progress.latest is not None) not in pages:
            pages[started] = isac.report("demo").read_text(encoding="utf-8")

    optimize(progress=write)
    assert all("still going" in page for page in pages.values())
    assert "no update yet" in pages[False] and "no update yet" not in pages[True]


def test_other_files_are_not_overwritten():
    optimize(iterations=1)
    Path("demo.html").write_text("mine")
    for path, message in (
        (None, "not a report"),
        ("demo.html", "not a report"),
        ("isac.db", "is a store"),
        ("no/folder.html", "cannot write"),
    ):
        with pytest.raises(isac.InputError, match=message):
            isac.report("demo", path)
    assert Path("demo.html").read_text() == "mine"
    assert cli_json("report", "demo", "--output", "new.html") == {"path": "new.html"}


def test_it_loads_no_simulator_and_stays_a_function():
    optimize(problem="CartPole-v1", iterations=1)
    script = (
        "import sys, isac_dist as isac; isac.report('demo'); from isac_dist import report; report('demo');"
        "print({'gymnasium', 'ray', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
