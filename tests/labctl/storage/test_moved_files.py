"""A run whose file or folder is renamed or deleted while it is written."""

import os
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

import labctl
from labctl import Column
from labctl.storage import recorder as recording
from labctl.storage.checkpoints import load_checkpoint
from labctl.storage.hdf5.create import Header
from labctl.storage.reader import load_bursts
from labctl.storage.recorder import Recorder

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="open files cannot move there")

FIRST = Path("out/a.h5")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "home"


@pytest.fixture
def recorder():
    with closing(Recorder(FIRST, Header("own", {"s": {"n": Column()}}, True))) as opened:
        opened.record("s", n=[1, 2])
        opened.note_burst(3, 10)
        opened.checkpoint({"procedure": {"n": 2}})
        yield opened


def names_beside(path):
    return sorted(each.name for each in path.parent.iterdir())


def into_the_wastebasket():
    Path("Trash/files").mkdir(parents=True)
    Path("out").rename("Trash/files/out")


def replace_the_folder():
    Path("out").rename("new")
    Path("out").mkdir()


def replace_the_file():
    Path("other").write_text("another file")
    Path("other").replace(FIRST)


@pytest.mark.parametrize(
    ("change", "place"),
    [
        (lambda: Path("out").rename("new"), "new/a.h5"),
        (replace_the_folder, "new/a.h5"),
        (lambda: FIRST.rename("out/b (deleted)"), "out/b (deleted)"),
        (lambda: os.renames(FIRST, "new/b.h5"), "new/b.h5"),
        (lambda: os.chdir("out"), "out/a.h5"),
        (lambda: shutil.rmtree("out"), "home/labctl-rescued/*_out/a.h5"),
        (FIRST.unlink, "home/labctl-rescued/*_out/a.h5"),
        (replace_the_file, "home/labctl-rescued/*_out/a.h5"),
        (into_the_wastebasket, "home/labctl-rescued/*_out/a.h5"),
    ],
)
def test_rows_lock_bursts_and_checkpoint_follow(recorder, tmp_path, change, place):
    with recorder._writing:  # a change of several steps is to be seen as one
        change()
    path = recorder.path
    assert [path] == list(tmp_path.glob(place))
    assert labctl.load(path).status == "running"
    assert load_checkpoint(path)["procedure"]["n"] == 2
    recorder.record("s", n=3)
    recorder.note_burst(4, 20)
    recorder.checkpoint({"procedure": {"n": 3}})
    recorder.conclude("finished", {}, {})
    recorder.close()
    run = labctl.load(recorder.path)
    assert (run.status, run.streams["s"]["n"].tolist()) == ("finished", [1, 2, 3])
    assert load_bursts(path).tolist() == [[3, 10], [4, 20]]
    assert load_checkpoint(path)["procedure"]["n"] == 3
    assert names_beside(path) == [path.name, f"{path.name}.checkpoint.npz"]
    assert str(path) in run.log or place == "out/a.h5"


def test_an_idle_run_is_saved_unasked_and_again(recorder, home, caplog):
    doomed = Path("out")
    for times in (1, 2):
        with recorder._writing:
            shutil.rmtree(doomed)
        for _ in range(2000):
            if len(caplog.messages) == times:
                break
            time.sleep(0.01)
        (saved,) = home.rglob("a.h5")
        assert caplog.messages[-1].endswith(str(saved))
        assert labctl.load(saved).streams["s"]["n"].tolist() == [1, 2]
        assert str(saved) in labctl.load(saved).log
        assert load_checkpoint(saved)["procedure"]["n"] == 2
        doomed = saved.parent


def test_a_plan_that_records_no_rows_stays_with_its_run(recorder):
    with closing(Recorder(Path("out/plan.h5"), Header("plan", {}, True))) as plan:
        Path("out").rename("new")
        assert plan.path.parent == recorder.path.parent == Path("new").absolute()
        with plan._writing, recorder._writing:
            shutil.rmtree("new")
        assert plan.path.parent == recorder.path.parent and plan.path.exists()


def test_a_folder_renamed_in_the_middle_of_a_checkpoint(recorder, monkeypatch):
    save = recording.save_checkpoint

    def rename_and_save(run, parts):
        if Path("out").exists():
            Path("out").rename("new")
        save(run, parts)

    monkeypatch.setattr(recording, "save_checkpoint", rename_and_save)
    recorder.checkpoint({"procedure": {"n": 3}})
    assert load_checkpoint(Path("new/a.h5"))["procedure"]["n"] == 3


def test_a_new_run_under_the_old_name_keeps_its_own_lock(recorder):
    Path("out").rename("new")
    with closing(Recorder(FIRST, Header("next", {}, True))):
        recorder.close()
        assert labctl.load(FIRST).status == "running"


def test_with_no_home_the_rows_go_to_the_temporary_folder_and_then_the_run_stops(home):
    home.touch()
    recorder = Recorder(FIRST, Header("own", {}, True))
    FIRST.unlink()
    assert recorder.path.is_relative_to(tempfile.gettempdir())
    with recorder._writing:
        shutil.rmtree("temporary")
        Path("temporary").touch()
    with pytest.raises(labctl.LabctlError, match="could not be saved elsewhere"):
        recorder.close()


@pytest.mark.parametrize("change", [lambda: Path("out").rename("new"), FIRST.unlink])
def test_the_analysis_and_the_printed_path_follow(cli, monkeypatch, change):
    conclude, changes = Recorder.conclude, [change]

    def change_and_conclude(*arguments):
        if changes:
            changes.pop()()
        conclude(*arguments)

    words = "run", "iv", "--bench", "sim:b1500:resistor", "--seed", 1, "--json", "--out"
    undisturbed = cli(*words, "b.h5").json
    monkeypatch.setattr(Recorder, "conclude", change_and_conclude)
    printed = cli(*words, FIRST).json
    assert (
        printed["summary"] == labctl.load(printed["file"]).summary == undisturbed["summary"] != {}
    )
