"""No command that writes a file destroys one that is not its own kind of output."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import isac_dist as isac
from isac_dist.core import destinations
from isac_dist.policies.trained import TrainedPolicy
from isac_dist.storage.exchange import minari_out, spreadsheet


def save_policy(path):
    TrainedPolicy("tabular", isac.open_run("a").record().description, [0] * 4).save(path)


WRITERS = {
    "report": lambda path: isac.report("a", path),
    "policy": save_policy,
    "csv": lambda path: isac.export_run("a", path, format="csv", overwrite=True),
    "parquet": lambda path: isac.export_run("a", path, format="parquet", overwrite=True),
    "minari": lambda path: isac.export_run("a", path, format="minari", overwrite=True),
}
NOTE = destinations.Kind("a note", rb"note")


@pytest.fixture(autouse=True)
def run(in_empty_folder):
    log = {"episode": [0, 0], "t": [0, 1], "observation": [0, 1], "action": [1, 0], "reward": [1, 2]}
    return isac.import_run(log, name="a")


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("writer", WRITERS)
def test_what_is_not_a_commands_own_stays_as_it_is(writer):
    own = {"model.py": "def shop(): ...", "__init__.py": "", "settings.json": "{}", "index.html": "<html>"}
    for name, text in own.items():
        Path(name).write_text(text)
    disguised = []
    for suffix in (".csv", ".parquet", ".html", ".json"):
        disguised += [shutil.copy("isac.db", f"copy{suffix}")]
        for target in ("isac.db", "isac.db-wal", "isac.db-lock", "model.py"):
            if os.name == "posix":  # Windows makes links only for administrators.
                disguised += [Path(f"to-{target}{suffix}")]
                disguised[-1].symlink_to(target)
    before = everything()
    for path in [
        "isac.db",
        "isac.db-wal",
        "isac.db-shm",
        "isac.db-journal",
        "isac.db-lock",
        *own,
        *disguised,
    ]:
        with pytest.raises(isac.InputError):
            WRITERS[writer](path)
    assert everything() == before


@pytest.mark.parametrize("writer", WRITERS)
def test_a_command_replaces_its_own_output_under_any_name(writer):
    WRITERS[writer]("out")
    names = set(everything())
    WRITERS[writer]("out")
    assert set(everything()) == names
    for other in WRITERS.keys() - {writer}:
        with pytest.raises(isac.InputError, match="is not a"):
            WRITERS[other]("out")


def test_an_export_spares_the_files_beside_it():
    Path("out.csv.json").write_text('{"mine": 1}')
    with pytest.raises(isac.InputError, match=r"out\.csv\.json exists"):
        isac.export_run("a", "out.csv", overwrite=True)
    assert Path("out.csv.json").read_text() == '{"mine": 1}' and not Path("out.csv").exists()
    isac.export_run("a", "set")
    isac.export_run("a", "set/data/copy.db")
    isac.export_run("a", "set", overwrite=True)
    assert len(isac.runs(store="set/data/copy.db")) == 1


@pytest.mark.parametrize("path", ["old.csv", "old-v0", "new.csv", "new-v0"])
def test_a_full_disk_leaves_the_old_files_whole(path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    isac.export_run("a", "old.csv")
    isac.export_run("a", "old-v0")
    before = everything()
    monkeypatch.setattr(spreadsheet, "write_csv", fail)
    monkeypatch.setattr(minari_out, "_put_episode", fail)
    with pytest.raises(isac.IsacError, match="No space left"):
        isac.export_run("a", path, overwrite=True)
    assert everything() == before


@pytest.mark.posix
def test_a_replaced_file_keeps_its_links_and_permissions():
    Path("real").write_text("note 1")
    Path("real").chmod(0o600)
    Path("link").symlink_to("real")
    destinations.write_text(Path("link"), "note 2", NOTE)
    assert Path("link").is_symlink() and Path("real").read_text() == "note 2"
    assert stat.S_IMODE(Path("real").stat().st_mode) == 0o600


@pytest.mark.posix
def test_a_pipe_is_written_and_not_replaced():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        destinations.write_text(Path("pipe"), "note", NOTE)
        assert pipe.read() == "note" and Path("pipe").is_fifo()


def test_reproduce_looks_before_it_works():
    Path("figures").mkdir()
    shutil.copy("isac.db", "figures/td-4-quick.png")
    with pytest.raises(isac.InputError, match="is a store"):
        isac.reproduce("td", quick=True, workers=0, progress=lambda *_: pytest.fail("it began"))


@pytest.mark.parametrize("path", ["one-byte", "__init__.py", "isac.db-wal", "isac.db-lock", "my", "other"])
def test_a_store_is_not_made_over_something_else(path):
    Path("one-byte").write_text("7")  # SQLite takes such a file for an empty one.
    Path("__init__.py").touch()
    Path("my-journal").write_text("Dear diary")
    shutil.copy("isac.db", "other-wal")
    with pytest.raises(isac.InputError, match="choose another path"):
        isac.export_run("a", path, format="store")


def test_judging_a_store_leaves_this_process_its_locks(run):
    """Without them, the next process to close the store would delete the log that this one still writes."""
    other = "import sqlite3; c = sqlite3.connect('isac.db'); c.execute('pragma schema_version'); c.close()"
    with run.reader() as reader:
        reader.record()
        destinations.require_free_for_store(Path("isac.db"))
        for path in ("isac.db", "isac.db-shm"):
            with pytest.raises(isac.InputError):
                destinations.require_replaceable(Path(path), NOTE)
        subprocess.run([sys.executable, "-c", other], check=True)
        assert Path("isac.db-wal").exists()


def test_a_store_is_made_where_a_killed_one_was_removed(run):
    with run.reader() as reader:
        reader.database.write(lambda connection: connection.exec_driver_sql("UPDATE runs SET epoch = 2"))
        for suffix in ("-wal", "-shm"):
            shutil.copy(f"isac.db{suffix}", f"gone.db{suffix}")
    Path("gone.db-lock").touch()
    assert isac.export_run("a", "gone.db")["steps"] == 2
